"""Reads the manual's pages, and follows them as a user would."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

from ehrprep.cli import app as ehrprep_app
from toobert.cli import app as toobert_app

PROJECT = Path(__file__).parents[1]
DOCS = PROJECT / "docs"
APPS = {"ehrprep": ehrprep_app, "toobert": toobert_app}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    file: str | None  # where the sentence before it ends with "`NAME`:"

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines() if not self.language else []
        return [line for line in lines if line.split(" ")[0] in APPS]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCED.finditer(text):
        named = re.search(r"`([^`]+)`:\n\n\Z", text[: found.start()])
        yield Block(found[1], found[2], named and named[1])


def typed(line, added):
    """Runs a command in this process, and gives what it printed.

    `added` has more options for a line that contains its key. Of an option given twice, the last counts.
    """
    more = " ".join(options for part, options in added.items() if part in line)
    program, *arguments = shlex.split(line, comments=True) + shlex.split(more)
    result = CliRunner().invoke(APPS[program], arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.output


def follow(steps, added):
    """Saves the files, runs the commands, and checks the output that is shown."""
    printed = ""
    for block in steps:
        if block.language == "yaml":
            Path(block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "text":
            assert " ".join(block.text.split()) in " ".join(printed.split()), printed
        elif block.language == "csv":
            assert Path(block.file).read_text(encoding="utf-8-sig") == block.text
        elif block.language == "python":
            exec(block.text, {})
        for line in block.commands:
            printed = typed(line, added)


def missing_outputs(page):
    named = re.findall(r"`((?:demo|cohorts|runs)/[^`\s]+)`", page.read_text(encoding="utf-8"))
    assert named
    return [name for name in named if not Path(name).exists()]

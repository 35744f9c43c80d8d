import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from ehrprep import load_task
from ehrprep.cli import app as ehrprep_app
from toobert.cli import app as toobert_app

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
APPS = {"ehrprep": ehrprep_app, "toobert": toobert_app}


def blocks(page, language=""):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language]


def commands(page):
    lines = [line for text in blocks(page) for line in text.splitlines() if "[" not in line]
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("ehrprep ", "toobert "))]


def test_every_command_in_the_docs_parses():
    written = [command for page in PAGES for command in commands(page)]
    assert len(written) > 20
    for program, *arguments in written:
        command = typer.main.get_command(APPS[program])
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(program, arguments)


def test_every_link_and_task_file_in_the_docs_holds(tmp_path):
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    for text in blocks(PROJECT / "docs" / "tasks.md", "yaml"):
        (tmp_path / "task.yaml").write_text(text, encoding="utf-8")
        assert load_task(tmp_path / "task.yaml").outcome.codes


@pytest.mark.filterwarnings("ignore")
def test_the_tutorial(open_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = open_data / "uci-diabetes-130" / "diabetic_data.csv.gz"
    subprocess.run([sys.executable, PROJECT / "examples" / "uci_diabetes.py", table, "uci"], check=True)
    quick = {"table": ["--models", "logistic_regression,rvs", "--epochs", "1", "--finetune-epochs", "1"]}
    for program, *arguments in commands(PROJECT / "docs" / "tutorial.md"):
        if program == "ehrprep" or arguments[1] in quick:
            result = CliRunner().invoke(
                APPS[program], arguments + quick.get(arguments[1], []), catch_exceptions=False
            )
            assert result.exit_code == 0
    manifest = json.loads(Path("cohorts/uci/manifest.json").read_bytes())
    assert [step["remaining"] for step in manifest["attrition"][:2]] == [71_518, 16_773]
    assert Path("experiments/uci-table/predictions.parquet").is_file()

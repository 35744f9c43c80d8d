"""The manual's commands parse, its links and task files hold, and its generated tables are up to date."""

import re
import runpy
import shlex

import pytest
import typer
import yaml

from ehrprep import load_task
from ehrprep.sources.settings import Settings as SourceSettings
from tests.manual import APPS, DOCS, FENCED, PROJECT, blocks
from toobert import resolve_settings

PAGES = [PROJECT / "README.md", *sorted(DOCS.glob("*.md"))]
TABLES = runpy.run_path(str(DOCS / "write_tables.py"))


def test_every_command_parses():
    lines = [line for page in PAGES for block in blocks(page) for line in block.commands]
    written = [shlex.split(line, comments=True) for line in lines if not re.search(r"\[|--version", line)]
    assert len(written) > 20
    for program, *arguments in written:
        command = typer.main.get_command(APPS[program])
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(program, arguments)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_holds_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_file_that_is_shown_is_valid(tmp_path):
    shown = [block for page in PAGES for block in blocks(page) if block.language in ("yaml", "toml")]
    assert len(shown) > 10
    for block in shown:
        (path := tmp_path / f"shown.{block.language}").write_text(block.text, encoding="utf-8")
        if block.language == "toml":
            resolve_settings(file=path)
        elif "outcome" in (content := yaml.safe_load(block.text)):
            load_task(path)
        else:
            SourceSettings.model_validate(content)
    for path in (PROJECT / "examples").glob("*.yaml"):
        assert load_task(path).horizon


@pytest.mark.parametrize("page", TABLES["PAGES"], ids=lambda page: page.stem)
def test_generated_tables_equal_their_models(page):
    text = page.read_text(encoding="utf-8")
    assert TABLES["GENERATED"].search(text)
    assert text == TABLES["up_to_date"](page), "Run python docs/write_tables.py"


def test_every_key_of_a_source_file_is_explained():
    page = (DOCS / "sources.md").read_text(encoding="utf-8")
    assert [key for key in SourceSettings.model_fields if f"`{key}`" not in page] == []

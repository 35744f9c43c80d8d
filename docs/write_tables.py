"""Writes the manual's reference tables from the models that define them. Run it after changing one."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ehrcommon.tasks.horizon import Horizon, IndexTable
from ehrcommon.tasks.phenotypes import Phenotype
from ehrcommon.tasks.task import Covariates, Outcome, Rule, Task
from ehrprep.quality.checks import CHECKS
from toobert.settings import resolve_settings

PAGES = [Path(__file__).with_name(name) for name in ("task-fields.md", "settings.md", "checks.md")]
TASK_MODELS: list[type[BaseModel]] = [Task, Outcome, Horizon, IndexTable, Phenotype, Rule, Covariates]
GENERATED = re.compile(r"(<!-- write_tables.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def written(value: Any) -> str:
    return "" if value in (None, "", [], {}) else "`" + json.dumps(value).replace('"', "") + "`"


def meaning(model: type[BaseModel], name: str) -> str:
    return model.model_fields[name].description or ""


def task_fields(model: type[BaseModel]) -> str:
    rows = (
        [
            f"`{field.alias or name}`",
            meaning(model, name),
            "" if field.is_required() else written(field.default),
            f"`{field.examples[0]}`" if field.examples else "",
        ]
        for name, field in model.model_fields.items()
    )
    return table(["Field", "Meaning", "Default", "Example"], rows)


def settings(default: BaseModel, paper: BaseModel, title: str) -> Iterator[str]:
    sections = {name: value for name, value in default if isinstance(value, BaseModel)}
    rows = (
        [f"`{name}`", meaning(type(default), name), written(value), written(getattr(paper, name))]
        for name, value in default
        if name not in sections
    )
    yield f"## {title}\n\n" + table(["Setting", "Meaning", "Default", "`--preset paper`"], rows)
    for name, section in sections.items():
        yield from settings(section, getattr(paper, name), f"`[{name}]`")


def checks(scope: str) -> str:
    rows = (
        [
            f"`{check.name}`",
            check.description,
            check.category,
            f"{100 * check.threshold:g}%",
            "locked" if check.locked else check.severity,
        ]
        for check in CHECKS.values()
        if check.scope == scope
    )
    return table(["Check", "What it counts", "Category", "Limit", "Severity"], rows)


def up_to_date(page: Path) -> str:
    tables = {model.__name__: task_fields(model) for model in TASK_MODELS}
    tables["Settings"] = "\n\n".join(settings(resolve_settings(), resolve_settings("paper"), "Top level"))
    tables |= {scope: checks(scope) for scope in ("cohort", "source")}
    text = page.read_text(encoding="utf-8")
    return GENERATED.sub(lambda found: f"{found[1]}\n{tables[found[2]]}\n\n{found[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(up_to_date(page), encoding="utf-8")

"""The built-in checks of `checks.yaml`, and the Great Expectations suite that holds their thresholds."""

import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_file

SUITE_FILE = "expectations.json"
Expectation = dict[str, Any]


@dataclass(frozen=True)
class Check:
    name: str
    category: str
    scope: str
    severity: str
    description: str
    advice: str
    threshold: float = 0
    locked: bool = False
    counted_by: str | None = None

    def expectation(self) -> Expectation:
        return {
            "type": "expect_column_max_to_be_between",
            "kwargs": {"column": self.name, "max_value": self.threshold},
            "severity": self.severity,
            "description": self.description,
            "meta": {"locked": True} if self.locked else {},
        }


_CATALOGUE = yaml.safe_load(files(__package__).joinpath("checks.yaml").read_text(encoding="utf-8"))
CHECKS = {name: Check(name, **fields) for name, fields in _CATALOGUE.items()}


def frame_of(expectation: Expectation) -> str:
    return str(expectation["meta"].get("frame", "shares"))


def check_of(expectation: Expectation) -> Check | None:
    """The built-in check whose share an expectation tests, if any."""
    return CHECKS.get(str(expectation["kwargs"].get("column"))) if frame_of(expectation) == "shares" else None


def write_suite(cohort: Path) -> None:
    suite = {
        "name": "ehrprep",
        "notes": "Edit freely, then run ehrprep validate. Changes to locked checks are ignored.",
        "expectations": [check.expectation() for check in CHECKS.values()],
    }
    with replacing_file(cohort / SUITE_FILE) as draft:
        draft.write_text(json.dumps(suite, indent=2) + "\n", encoding="utf-8")


def read_suite(cohort: Path) -> list[Expectation]:
    """The locked checks as they were shipped, then the rest of the saved suite or of the default one."""
    path = cohort / SUITE_FILE
    if not path.exists():
        return [check.expectation() for check in CHECKS.values()]
    try:
        saved = [
            {**entry, "kwargs": {**entry["kwargs"]}, "meta": {**(entry.get("meta") or {})}}
            for entry in json.loads(path.read_bytes())["expectations"]
        ]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON at line {error.lineno}: {error.msg}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} needs a list of expectations, each with a type and kwargs.") from error
    locked = [check.expectation() for check in CHECKS.values() if check.locked]
    return locked + [entry for entry in saved if not ((check := check_of(entry)) and check.locked)]

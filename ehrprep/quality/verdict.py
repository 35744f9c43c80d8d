"""The report's opening: the checks as they may be published, and what needs attention."""

from typing import Any

from ehrcommon.disclosure import Disclosure
from ehrprep.quality.audit import findings
from ehrprep.quality.manifest import Manifest
from ehrprep.quality.population import counted_share
from ehrprep.quality.validation import Result, Validation

_HEADLINES = {
    "pass": "Passed, with nothing that needs attention",
    "warning": "Passed, with points that need attention",
    "failure": "Failed: do not use this cohort",
}


def published_check(result: Result, disclosure: Disclosure) -> dict[str, Any]:
    shown = {
        "name": result.name,
        "description": result.description,
        "category": result.category,
        "scope": result.scope,
        "severity": result.severity,
        "status": "withheld" if _status_betrays_count(result, disclosure) else result.status,
        "threshold": result.threshold,
        "advice": result.advice,
        "error": result.error,
    }
    if result.numerator is None or result.denominator is None:
        return shown
    share = counted_share(result.numerator, result.denominator, disclosure)
    return (
        shown
        | share
        | {"count": disclosure.count(result.numerator), "of": disclosure.count(result.denominator)}
    )


def _status_betrays_count(result: Result, disclosure: Disclosure) -> bool:
    """A hidden count among 150 rows that passes a limit of 1% can only be 1."""
    if result.stops or not result.numerator or disclosure.count(result.numerator) is not None:
        return False
    return 1 <= (result.threshold or 0) * (result.denominator or 0) < disclosure.hide_up_to


def verdict(
    manifest: Manifest, validation: Validation, checks: list[dict[str, Any]], audited: dict[str, Any] | None
) -> dict[str, Any]:
    def about(status: str) -> list[str]:
        return [_sentence(check) for check in checks if check["status"] == status]

    attention = about("failure") + about("error") + (findings(audited) if audited else []) + about("warning")
    if audited is None and validation.passed and not manifest.is_scoring:
        attention.append("There are too few cases or controls outside the test split for a leakage audit.")
    if withheld := [check["description"] for check in checks if check["status"] == "withheld"]:
        attention.append(
            f"Too few rows stand behind these checks to publish their result: {'; '.join(withheld)}. "
            "Run ehrprep validate to see them."
        )
    status = "failure" if not validation.passed else "warning" if attention else "pass"
    return {"status": status, "headline": _HEADLINES[status], "attention": attention}


def _sentence(check: dict[str, Any]) -> str:
    if check["error"]:
        return f"The check “{check['description']}” could not run: {check['error']}."
    found = f": {check['count']:,} of {check['of']:,} ({check['share']:.1%})" if check.get("share") else ""
    return f"{check['description']}{found}. {check['advice']}"

"""The report's opening: the checks as they may be published, and what needs attention."""

from typing import Any

from ehrcommon.disclosure import Disclosure
from ehrcommon.manifest import Manifest
from ehrcommon.tasks.wording import first_few
from ehrprep.quality.audit import findings
from ehrprep.quality.population import counted_share, group_names
from ehrprep.quality.validation import Result, Validation

_CODES_NAMED = 5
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

    attention = about("failure") + about("error") + _about_the_design(manifest)
    attention += (findings(audited, group_names(manifest)) if audited else []) + about("warning")
    if audited is None and validation.passed and not manifest.is_like_another:
        attention.append(
            "Too few patients outside the test split have one of the labels for a leakage audit."
        )
    if withheld := [check["description"] for check in checks if check["status"] == "withheld"]:
        attention.append(
            f"Too few rows stand behind these checks to publish their result: {'; '.join(withheld)}. "
            "Run ehrprep validate to see them."
        )
    status = "failure" if not validation.passed else "warning" if attention else "pass"
    return {"status": status, "headline": _HEADLINES[status], "attention": attention}


def _about_the_design(manifest: Manifest) -> list[str]:
    source, sentences = manifest.source, []
    if manifest.uses_hindsight:
        sentences.append(
            "This design uses hindsight: patients and cut-offs were chosen by looking at their future, so "
            "a model can score above chance on random outcomes. Use it only to compare with the paper."
        )
    if manifest.censors_at_last_record:
        sentences.append(
            "Each patient is censored at their own last record. The healthy stop coming, so every risk "
            "from this cohort can be several times too high."
        )
    if source.follow_up and source.has_deaths is False:
        sentences.append(
            "The source has no deaths, so anyone who died counts as alive and free of the outcome."
        )
    unmatched = [
        f"{code.system} {code.code} in {code.listed_in}"
        for code in manifest.listed_codes
        if not code.patients and not code.is_excepted and code.listed_in in manifest.phenotypes
    ]
    if unmatched and not manifest.is_scoring:
        sentences.append(f"Some listed codes match nobody: {first_few(unmatched, _CODES_NAMED)}.")
    return sentences


def _sentence(check: dict[str, Any]) -> str:
    if check["error"]:
        return f"The check “{check['description']}” could not run: {check['error']}."
    found = f": {check['count']:,} of {check['of']:,} ({check['share']:.1%})" if check.get("share") else ""
    return f"{check['description']}{found}. {check['advice']}"

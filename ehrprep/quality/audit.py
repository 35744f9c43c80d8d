"""The leakage audit: how well a single measure or code predicts the label, among non-test patients."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

from ehrcommon.disclosure import Disclosure
from ehrcommon.manifest import Manifest
from ehrprep.quality.queries import Queries

_CODES_SHOWN = 15
_CODES_IN_VERDICT = 3
# Standard errors from chance that a finding needs. Codes need more: there are thousands to choose from.
_MEASURE_ERRORS, _CODE_ERRORS = 2.5, 4
# A proxy can be too rare to move an AUC. These pair a share of one label with a ratio to the other's.
_LOPSIDED = [(0.1, 5), (0.02, 20)]


@dataclass(frozen=True)
class Measure:
    name: str
    # The AUC, in either direction, from which the measure enters the verdict.
    limit: float
    advice: str


_BASELINE = "Judge a model by how far it beats that."
_MEASURES = {
    "visits": Measure("Number of visits", 0.55, "A model can score by counting. Use --matching length."),
    "codes": Measure("Number of codes", 0.75, _BASELINE),
    "age": Measure("Age", 0.75, _BASELINE),
    "index_year": Measure(
        "Calendar year",
        0.6,
        "The labels come from different periods, so coding habits may pass for risk.",
    ),
}
# Where no sample is picked by its future, a long history is evidence like any other.
_MATCHED_VISITS = Measure(
    "Number of visits", 0.55, f"Some lengths of history have too few controls. {_BASELINE}"
)
_UNMATCHED_VISITS = Measure("Number of visits", 0.75, _BASELINE)


def audit(manifest: Manifest, queries: Queries, disclosure: Disclosure, fewest: int) -> dict[str, Any] | None:
    """None where cases or controls are too few to describe. A code needs more than `fewest` patients."""
    measured = {row["measure"]: row for row in queries.rows("audit_measures")}
    everyone = measured.get("visits", {})
    cases, controls = _shown(everyone, disclosure) if everyone else (0, 0)
    if not cases or not controls:
        return None
    measures = dict(_MEASURES)
    if not manifest.uses_hindsight:
        measures["visits"] = _UNMATCHED_VISITS if manifest.task.matching == "none" else _MATCHED_VISITS
    if manifest.source.dates_shifted:
        del measures["index_year"]
    strongest = queries.rows(
        "audit_codes", cases=everyone["cases"], controls=everyone["controls"], hide_up_to=fewest
    )
    holders = queries.holders([(row["code"], row["in_last_visit"]) for row in strongest])
    candidates = [strongest[held["place"]] | held for held in holders if held["patients"] > fewest]
    # Ordered again by what is published, so that a rank says nothing about a hidden count.
    ranked = sorted(
        (_code(row, cases, controls, disclosure) for row in candidates),
        key=lambda code: (not code["flagged"], -abs(code["correlation"]), code["code"], code["place"]),
    )
    best_places: dict[str, dict[str, Any]] = {}
    for code in ranked:
        best_places.setdefault(code["code"], code)
    return {
        "cases": cases,
        "controls": controls,
        "measures": {
            key: _measure(measure, measured.get(key), disclosure) for key, measure in measures.items()
        },
        "codes": list(best_places.values())[:_CODES_SHOWN],
    }


def _shown(row: dict[str, Any], disclosure: Disclosure) -> list[int | None]:
    return [disclosure.samples(row[f"{label}s"], row[f"{label}_patients"]) for label in ("case", "control")]


def _measure(measure: Measure, row: dict[str, Any] | None, disclosure: Disclosure) -> dict[str, Any]:
    shown = {"name": measure.name, "auc": None, "flagged": False, "advice": measure.advice}
    if row is None or not all(_shown(row, disclosure)):
        return shown
    cases, controls = row["case_patients"], row["control_patients"]
    error_by_chance = sqrt((cases + controls + 1) / (12 * cases * controls))
    is_far = abs(row["auc"] - 0.5) >= max(measure.limit - 0.5, _MEASURE_ERRORS * error_by_chance)
    return shown | {"auc": round(row["auc"], 2), "flagged": is_far}


def _code(row: dict[str, Any], cases: int, controls: int, disclosure: Disclosure) -> dict[str, Any]:
    """Nothing here comes from an exact count. Each is taken where it predicts least, within its rounding."""
    shown = _shown(row, disclosure)
    case_low, case_high = (min(count / cases, 1) for count in _bounds(shown[0], disclosure))
    control_low, control_high = (min(count / controls, 1) for count in _bounds(shown[1], disclosure))
    case_share = min(max(control_high, case_low), case_high)
    control_share = min(max(case_share, control_low), control_high)
    holders, patients = case_share * cases + control_share * controls, cases + controls
    spread = holders * (patients - holders)
    correlation = (case_share - control_share) * sqrt(cases * controls / spread) if spread > 0 else 0
    high, low = max(case_share, control_share), min(case_share, control_share)
    separates = high - low >= 0.5 or any(high >= max(share, ratio * low) for share, ratio in _LOPSIDED)
    return {
        "code": row["code"],
        "description": row["description"],
        "place": "last visit" if row["in_last_visit"] else "any visit",
        "cases": shown[0],
        "controls": shown[1],
        "case_share": None if shown[0] is None else round(shown[0] / cases, 4),
        "control_share": None if shown[1] is None else round(shown[1] / controls, 4),
        "auc": round((1 + case_share - control_share) / 2, 2),
        "correlation": round(correlation, 3),
        "flagged": separates and abs(correlation) * sqrt(patients) >= _CODE_ERRORS,
    }


def _bounds(shown: int | None, disclosure: Disclosure) -> tuple[int, int]:
    """The smallest and largest exact count behind a published one: 20 stands for anything from 11 to 24."""
    nearby = range(disclosure.hide_up_to + 1) if shown is None else range(max(shown - 10, 0), shown + 10)
    exact = [count for count in nearby if disclosure.count(count) == shown]
    return exact[0], exact[-1]


def findings(audited: dict[str, Any], groups: dict[str, str]) -> list[str]:
    """What the verdict says about the audit."""
    flagged = [code for code in audited["codes"] if code["flagged"]]
    sentences = [_code_finding(code, groups) for code in flagged[:_CODES_IN_VERDICT]]
    if flagged:
        others = " The leakage audit flags more codes." if len(flagged) > _CODES_IN_VERDICT else ""
        sentences[-1] += (
            f"{others} If such a code records the outcome's work-up or treatment, add it to the task's "
            "outcome, exclusions or removed drugs."
        )
    return sentences + [
        f"{measure['name']} alone predicts the label with an AUC of {measure['auc']:.2f}. {measure['advice']}"
        for measure in audited["measures"].values()
        if measure["flagged"]
    ]


def _code_finding(code: dict[str, Any], groups: dict[str, str]) -> str:
    name = code["code"] + (f" ({code['description']})" if code["description"] else "")
    place = "last visit" if code["place"] == "last visit" else "history"
    cases, controls = (
        "very few" if code[share] is None else f"{code[share]:.1%} of"
        for share in ("case_share", "control_share")
    )
    return (
        f"{name} may be a proxy for the label: it is in the {place} of {cases} {groups['cases']} "
        f"and {controls} {groups['controls']}."
    )

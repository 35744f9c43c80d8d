"""How many patients each rule removed."""

from collections import Counter
from typing import Any

from duckdb import DuckDBPyConnection

from ehrprep.cohort.plan import Plan
from ehrprep.database import run


def _rules(plan: Plan) -> dict[str, str]:
    """The rules that can apply to this task, in the order in which `candidates.sql` tries them."""
    task, horizon = plan.task, plan.task.horizon
    is_long_stay = task.outcome.long_stay_days is not None
    has_codes = not (is_long_stay or task.outcome.death or task.outcome.readmission)
    least = 1 if plan.trained and not horizon else task.min_visits
    too_few = f"with fewer than {least} visits" if least != 1 else "with no visit"
    excludes = (has_codes and {"main", "secondary"} - {*task.outcome.sources}) or task.exclude_prior
    rules: list[tuple[object, str, str]]
    if plan.design == "next_visit":
        rules = [
            (True, "too_few_visits", too_few),
            (is_long_stay, "impossible_last_stay", "whose last stay has missing or impossible times"),
            (excludes, "exclusion_code", "with an exclusion code before the outcome, or without the outcome"),
            (task.never_control_drugs, "treated_control", "treated for the outcome but never diagnosed"),
            (has_codes, "prevalent", "with no history before the outcome (prevalent)"),
            (True, "no_history", "with no token before the last visit"),
            (task.matching == "length", "unmatched_case", "cases with no control of as long a history"),
            (task.matching == "length", "unmatched_control", "controls left over from length matching"),
        ]
    else:
        has_age_limit = horizon and (horizon.min_age is not None or horizon.max_age is not None)
        rules = [
            (True, "no_index_date", "with no index date"),
            (True, "dead", "dead by the index date"),
            (True, "not_observed", "not yet enrolled, or emigrated, on the index date"),
            (has_age_limit, "age_limits", "outside the age limits, or of unknown age"),
            (True, "too_few_visits", f"{too_few} by the index date"),
            (horizon and horizon.washout_months, "washout", "observed for less than the washout period"),
            (has_codes, "prevalent", "with the outcome by the index date (prevalent)"),
            (excludes, "exclusion_code", "with an exclusion code by the index date"),
            (task.never_control_drugs, "treated_control", "treated for the outcome by the index date"),
            (True, "no_history", "with no token by the index date"),
            (not plan.trained, "no_follow_up", "whose index date is past the end of follow-up"),
            (
                horizon and horizon.gap_days and not plan.trained,
                "outcome_in_gap",
                "with the outcome inside the gap",
            ),
        ]
    return {rule: description for applies, rule, description in rules if applies}


def count_attrition(
    connection: DuckDBPyConnection, plan: Plan
) -> tuple[list[dict[str, Any]], Counter[int | None]]:
    """The manifest's `attrition`, and the included patients by label."""
    removed: Counter[str | None] = Counter()
    labels: Counter[int | None] = Counter()
    for rule, label, patients in run(connection, "output/attrition").fetchall():
        removed[rule] += patients
        labels[label] += patients * (rule is None)
    remaining = removed.total()
    attrition = [
        {"rule": "source", "description": "patients in the source", "removed": 0, "remaining": remaining}
    ]
    for rule, description in _rules(plan).items():
        remaining -= removed[rule]
        attrition.append(
            {"rule": rule, "description": description, "removed": removed[rule], "remaining": remaining}
        )
    return attrition, labels


def attrition_table(attrition: list[dict[str, Any]]) -> str:
    lines = [f"{'Removed':>9} {'Remaining':>10}  Rule"]
    for number, step in enumerate(attrition):
        removed = f"{step['removed']:,}" if number else ""
        lines.append(f"{removed:>9} {step['remaining']:>10,}  {step['description']}")
    return "\n".join(lines)

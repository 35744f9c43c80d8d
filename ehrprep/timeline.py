"""One patient's way through a build. This is patient data."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.cohort_format import checked_path, read_manifest
from ehrcommon.errors import UserError

_EVENTS = {"outcome": "the outcome", "death": "death", "censored": "censoring", "event_free": "the horizon"}


def _rows(cohort: Path, table: str, patient: str) -> list[dict[str, Any]]:
    path = checked_path(cohort, table)
    try:
        rows: list[dict[str, Any]] = pq.read_table(path, filters=[("patient_id", "=", patient)]).to_pylist()
    except (OSError, ValueError, OverflowError, pa.ArrowException):
        raise UserError(f"{path} is damaged. Build the cohort again.") from None
    return rows


def _visits(rows: list[dict[str, Any]]) -> list[tuple[date, list[str]]]:
    return [visit for row in rows for visit in zip(row["visit_dates"], row["visit_codes"], strict=True)]


def show_patient(cohort: Path, patient: str) -> str:
    manifest = read_manifest(cohort)
    decisions = _rows(cohort, "decisions", patient)
    if not decisions:
        raise UserError(f"The source of {cohort} has no such patient.")
    labelled = _rows(cohort, "labelled", patient)
    lines = [*_decision(manifest, decisions[0], labelled)]
    history, record = _visits(labelled), _visits(_rows(cohort, "trajectories", patient))
    if history:
        lines += ["", "History, as the model reads it", *_listed(history)]
    before = [visit for visit in record if history and visit[0] < history[0][0]]
    after = [visit for visit in record if not history or visit[0] > history[-1][0]]
    for title, visits in (
        ("Cut from the start", before),
        ("Cut from the end" if history else "Visits", after),
    ):
        if visits:
            lines += ["", title, *_listed(visits)]
    if omitted := sorted(_rows(cohort, "omitted", patient), key=lambda row: (row["first_date"], row["code"])):
        lines += ["", "Codes that decided the label, or were removed"]
        for row in omitted:
            until = f" (until {row['last_date']})" * (row["last_date"] != row["first_date"])
            lines.append(f"  {row['first_date']}  {row['code']}: {row['reason']}{until}")
    return "\n".join(lines)


def _decision(
    manifest: dict[str, Any], decision: dict[str, Any], labelled: list[dict[str, Any]]
) -> Iterator[str]:
    yield f"Patient {decision['patient_id']}: {decision['split']} split, {decision['visits']} visits"
    if not labelled:
        rules = {step["rule"]: step["description"] for step in manifest["attrition"]}
        yield f"Excluded by the rule {decision['rule']}: {rules[decision['rule']]}."
        return
    row = labelled[0]
    role = {1: "a case", 0: "a control", None: "censored" if row["event_kind"] else "a patient to score"}
    yield f"Included as {role[row['label']]}. Index date {row['index_date']}."
    if row["event_kind"]:
        yield f"Followed for {row['event_days']} days, until {_EVENTS[row['event_kind']]}."
    elif decision["target_date"]:
        yield f"The target visit starts on {decision['target_date']}."


def _listed(visits: list[tuple[date, list[str]]]) -> Iterator[str]:
    return (f"  {day}  {' '.join(codes)}" for day, codes in visits)

"""One patient's way through a build. This is patient data."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from ehrcommon.cohort_format import read_table
from ehrcommon.errors import UserError
from ehrcommon.escaping import escaped_line
from ehrcommon.manifest import Manifest

Row = dict[str, Any]
_EVENTS = {"outcome": "the outcome", "death": "death", "censored": "censoring", "event_free": "the horizon"}


def _visits(rows: list[Row]) -> list[tuple[date, list[str]]]:
    return [visit for row in rows for visit in zip(row["visit_dates"], row["visit_codes"], strict=True)]


def show_patient(cohort: Path | str, patient: str, sample: int | None = None) -> str:
    """The history is that of `sample`, by default the latest."""
    manifest = Manifest.read(Path(cohort))
    decisions, samples, trajectories, omitted = (
        read_table(Path(cohort), table, patient_id=patient).to_pylist()
        for table in ("decisions", "labelled", "trajectories", "omitted")
    )
    if not decisions:
        raise UserError(f"The source of {cohort} has no such patient.")
    samples.sort(key=lambda row: row["sample"])
    shown = samples[-1:] if sample is None else [row for row in samples if row["sample"] == sample]
    if samples and not shown:
        raise UserError(f"That patient's samples are numbered from 0 to {samples[-1]['sample']}.")
    lines = [*_decision(manifest, decisions[0], samples)]
    history, record = _visits(shown), _visits(trajectories)
    if history:
        which = f" of sample {shown[0]['sample']}" * (len(samples) > 1)
        lines += ["", f"History{which}, as the model reads it", *_listed(history)]
    before = [visit for visit in record if history and visit[0] < history[0][0]]
    after = [visit for visit in record if not history or visit[0] > history[-1][0]]
    for title, visits in (
        ("Cut from the start", before),
        ("Cut from the end" if history else "Visits", after),
    ):
        if visits:
            lines += ["", title, *_listed(visits)]
    if omitted:
        lines += ["", "Codes that decided the label, or were removed"]
        for row in sorted(omitted, key=lambda row: (row["first_date"], row["code"])):
            until = f" (until {row['last_date']})" * (row["last_date"] != row["first_date"])
            lines.append(f"  {row['first_date']}  {row['code']}: {row['reason']}{until}")
    return "\n".join(map(escaped_line, lines))


def _decision(manifest: Manifest, decision: Row, samples: list[Row]) -> Iterator[str]:
    yield f"Patient {decision['patient_id']}: {decision['split']} split, {decision['visits']} visits"
    if not samples:
        rules = {step.rule: step.description for step in manifest.attrition}
        yield f"Excluded by the rule {decision['rule']}: {rules[decision['rule']]}."
        return
    roles: dict[int | None, str] = {1: "a case", 0: "a control", None: "a patient to score"}
    if samples[0]["event_kind"]:
        roles = {1: "a patient with the outcome", 0: "a patient without the outcome", None: "censored"}
    for row in samples:
        number = f"Sample {row['sample']}: " * (len(samples) > 1)
        followed = f" Followed for {row['event_days']} days, until {_EVENTS.get(row['event_kind'])}."
        included = f"{number}Included as {roles[row['label']]}. Index date {row['index_date']}."
        yield included + followed * bool(row["event_kind"])
    if decision["target_date"] and not samples[-1]["event_kind"]:
        yield f"The {'last ' * (len(samples) > 1)}target visit starts on {decision['target_date']}."


def _listed(visits: list[tuple[date, list[str]]]) -> Iterator[str]:
    return (f"  {day}  {' '.join(codes)}" for day, codes in visits)

"""Refuses a cohort that a model would misread, and says where a source ended too soon."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ehrcommon.errors import UserError
from ehrcommon.manifest import Manifest, Period
from ehrcommon.tasks.task import Task
from ehrcommon.tasks.wording import day, listed
from toobert.evaluation.provenance import rules_of
from toobert.inputs.cohort import load_cohort, patient_files
from toobert.labels.follow_up import horizon_names
from toobert.progress import console
from toobert.runs import read_record
from toobert.use.model import Model

LONG_BEFORE = timedelta(days=180)
# In a smaller table, or a smaller share of the source, the last record says little about when it ends.
RECORDS_THAT_SHOW_AN_END, SHARE_THAT_SHOWS_AN_END = 1000, 0.01
DRUG_TABLES = ("drug map", "NDC directory")

# What differs: its name, the cohort's value and the model's.
Differences = Iterator[tuple[str, object, object]]


def check_rules(cohort: Path, model: Model, *, same_task: bool = True) -> None:
    """An older run kept only its task, and is checked as far as that goes."""
    _check(cohort, model.task, model.provenance.manifest if model.provenance else None, same_task)


def check_tokens(cohort: Path, folder: Path) -> None:
    """For a run or a pretrained model. One of an earlier release is checked on what it kept."""
    if trained := rules_of(folder):
        _check(cohort, trained.task, trained, same_task=False)
    elif task := read_record(folder).task:
        _check(cohort, Task.model_validate(task), None, same_task=False)


def _check(cohort: Path, task: Task, trained: Manifest | None, same_task: bool) -> None:
    manifest = Manifest.read(cohort)
    compared = [*_tokens(manifest, task), *(_source(manifest, trained) if trained else ())]
    compared += _task(manifest.task, task) if same_task else ()
    lines = [
        f"  {name}: {found or 'none'} here, and {wanted or 'none'} in training"
        if isinstance(found, str | int | None)
        else f"  {name}"
        for name, found, wanted in compared
        if found != wanted
    ]
    if lines:
        raise UserError(
            "\n".join(
                [
                    f"{cohort} was not built by the model's rules. These differ:",
                    *lines,
                ]
            )
            + "\nBuild it with ehrprep build-cohort --like, from the training cohort or the exported model."
        )
    # With labels, evaluation shows what such an end costs, and a model may have been trained on it.
    if manifest.is_scoring:
        _refuse_early_ends(cohort, manifest)


def _tokens(manifest: Manifest, task: Task) -> Differences:
    own = manifest.task
    if manifest.source.visit_unit == "window":
        yield "window_months", own.window_months, task.window_months
    yield "token_length", own.token_length, task.token_length
    yield "extra_tokens", ", ".join(own.extra_tokens), ", ".join(task.extra_tokens)


def _source(manifest: Manifest, trained: Manifest) -> Differences:
    yield "the visit unit", manifest.source.visit_unit, trained.source.visit_unit
    files, wanted = ({file.table: file.sha256 for file in one.inputs} for one in (manifest, trained))
    mapping, learned = manifest.source.icd_mapping, trained.source.icd_mapping
    # A map of older records onto the model's own codes only helps.
    if learned or mapping != "icd9_to_icd10":
        yield "the ICD mapping", mapping, learned
    if "ICD map" in wanted:
        yield "the content of the ICD map", [files.get("ICD map")], [wanted["ICD map"]]
    for table in DRUG_TABLES if "drugs_unmapped" in manifest.measurements else ():
        if table in wanted and table not in files:
            yield f"the {table}", None, "one"
        elif patient_files(manifest) & patient_files(trained):
            yield f"the content of the {table}", [files.get(table)], [wanted.get(table)]
        elif files.get(table) != wanted.get(table):
            # Another source names its drugs otherwise, so it may need a map of its own.
            console.print(f"The cohort's {table} is not the model's. Both must give a drug the same class.")
    edges, learned_edges = (
        {(str(edge.item), edge.unit, edge.bin, edge.lowest) for edge in one.lab_edges}
        for one in (manifest, trained)
    )
    yield "the edges of the laboratory bins", edges, learned_edges
    yield "the number of visits kept", manifest.last_visits, trained.last_visits


def _task(own: Task, task: Task) -> Differences:
    """Who is included, and on which day, may differ: that is what a validation tests."""
    yield "the design", own.design, task.design
    yield "the definition of the outcome", _outcome(own), _outcome(task)
    yield "the horizon", ", ".join(horizon_names(own.horizon)), ", ".join(horizon_names(task.horizon))
    if own.horizon and task.horizon:
        yield "gap_days", own.horizon.gap_days, task.horizon.gap_days
        if own.horizon.index_visit:
            yield "index_at", own.horizon.index_at, task.horizon.index_at
    yield "removed_drugs", ", ".join(sorted(own.removed_drugs)), ", ".join(sorted(task.removed_drugs))


def _outcome(task: Task) -> dict[str, object]:
    """Whatever its phenotype is called, and wherever its file of cases lies."""
    if not (outcome := task.outcome):
        return {}
    return outcome.model_dump() | {
        "phenotype": task.clauses()[outcome.phenotype] if outcome.phenotype else None,
        "confirmed_cases": bool(outcome.confirmed_cases),
        "codes": {system: set(codes) for system, codes in outcome.codes.items()},
    }


def _refuse_early_ends(cohort: Path, manifest: Manifest) -> None:
    fewest = SHARE_THAT_SHOWS_AN_END * sum(period.records for period in manifest.source.periods)
    periods = [
        period
        for period in _last_periods(manifest)
        if period.records >= fewest and (period.is_stated or period.records >= RECORDS_THAT_SHOW_AN_END)
    ]
    if periods and (late := [*_late(periods, load_cohort(cohort).labelled()["index_date"])]):
        raise UserError(
            f"{' '.join(late)} The model would take that silence for good health. Add the later records, "
            f"or build {cohort} again with --index-date {min(period.ends for period in periods)} or earlier."
        )


def early_ends(manifest: Manifest, index_dates: pa.ChunkedArray) -> Iterator[str]:
    """A model reads the silence after a table's end as health."""
    for late in _late(_last_periods(manifest), index_dates):
        yield f"{late} The model reads the gap as a time without care, so those scores can be wrong."


def _last_periods(manifest: Manifest) -> list[Period]:
    """Of the records that give tokens, and that no other table takes over from, as ICD-10 does from ICD-9."""
    is_read = {"procedures": "procedures" in manifest.task.extra_tokens, "results": bool(manifest.lab_edges)}
    periods = [
        period
        for period in manifest.source.periods
        if "death" not in period.kind and is_read.get(period.kind, True)
    ]
    return [
        period
        for period in periods
        if not any(
            later.kind == period.kind
            and later.ends > period.ends
            and (period.ends - later.starts).days <= 366
            for later in periods
        )
    ]


def _late(periods: list[Period], index_dates: pa.ChunkedArray) -> Iterator[str]:
    ending: dict[tuple[date, str], list[str]] = {}
    for period in periods:
        ending.setdefault((period.ends, period.table), []).append(period.kind)
    for (end, table), kinds in sorted(ending.items()):
        if late := pc.sum(pc.greater(index_dates, end + LONG_BEFORE)).as_py():
            yield (
                f"In {table}, the {listed(sorted(kinds), 'and')} end on {day(end)}, over {LONG_BEFORE.days} "
                f"days before {late:,} of the {len(index_dates):,} index dates."
            )

"""Checks a cohort folder against its saved suite: DuckDB counts, and Great Expectations judges."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import duckdb
import pyarrow as pa
from rich.table import Table
from rich.text import Text

from ehrcommon.manifest import Manifest
from ehrprep.quality.checks import SUITE_FILE, Expectation, check_of, frame_of, read_suite
from ehrprep.quality.counting import Count, count_checks, places_of_faults
from ehrprep.quality.engine import Engine, evaluate
from ehrprep.quality.queries import Queries, UnreadableError, querying

Status = Literal["pass", "warning", "failure", "error"]

# The frames that users' expectations may name, beside `shares`, and the query behind each.
_FRAME_QUERIES = {"patients": "described_patients", "vocabulary": "vocabulary"}
_IDS = ["patient_id", "sample"]
_UNREADABLE = "a file that it reads is missing, damaged or in the wrong format"
_COLOURS = {"pass": "green", "warning": "yellow", "failure": "red", "error": "red"}


@dataclass(frozen=True)
class Result:
    name: str
    description: str
    category: str
    scope: str
    severity: str
    advice: str
    status: Status = "error"
    numerator: int | None = None
    denominator: int | None = None
    # The largest share that passes; None for an expectation that is not of that form.
    threshold: float | None = None
    # Why the check could not run.
    error: str | None = None

    @property
    def stops(self) -> bool:
        return self.status in ("failure", "error")


@dataclass(frozen=True)
class Validation:
    results: list[Result]

    @property
    def passed(self) -> bool:
        return not any(result.stops for result in self.results)

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(result) for result in self.results]

    def summary(self) -> str:
        statuses = [result.status for result in self.results]
        words = {"warning": "warned", "failure": "failed", "error": "could not run"}
        others = [f"{statuses.count(status)} {word}" for status, word in words.items() if status in statuses]
        return ", ".join([f"{statuses.count('pass')} of {len(statuses)} checks passed", *others]) + "."

    def table(self) -> Table:
        table = Table("Result", "Check", box=None, pad_edge=False)
        table.add_column("Found", justify="right", no_wrap=True)
        table.add_column("Limit", justify="right", no_wrap=True)
        for result in self.results:
            note = f"Could not run: {result.error}." if result.error else result.advice
            # Text, because rich would read brackets in a user's description as markup.
            table.add_row(
                Text(result.status, _COLOURS[result.status]),
                Text.assemble(result.description, ("" if result.status == "pass" else f"\n{note}", "dim")),
                "" if result.numerator is None else f"{result.numerator:,} of {result.denominator:,}",
                "" if result.threshold is None else f"{100 * result.threshold:g}%",
            )
        return table


def validate(
    cohort: Path, connection: duckdb.DuckDBPyConnection | Queries | None = None, engine: Engine = evaluate
) -> Validation:
    manifest = Manifest.read(cohort)
    suite = read_suite(cohort)
    with querying(cohort, connection) as queries:
        counts = count_checks(cohort, manifest, queries)
        suite = [entry for entry in suite if not (check := check_of(entry)) or check.name in counts]
        frames = {name: _frame(name, counts, queries) for name in dict.fromkeys(map(frame_of, suite))}
    answers = _answers(suite, frames, engine)
    results = [_result(entry, answer, counts) for entry, answer in zip(suite, answers, strict=True)]
    places = places_of_faults(cohort, manifest)
    return Validation([_with_place(result, places) for result in results])


def _frame(name: str, counts: dict[str, Count | None], queries: Queries) -> pa.Table | str:
    """The frame, or why there is none."""
    if name == "shares":
        return pa.table({check: [count[0] / max(count[1], 1)] for check, count in counts.items() if count})
    if name not in _FRAME_QUERIES:
        return f"its frame must be one of shares, {', '.join(_FRAME_QUERIES)}"
    try:
        return queries.table(_FRAME_QUERIES[name]).drop_columns(_IDS * (name == "patients"))
    except UnreadableError:
        return _UNREADABLE


def _answers(suite: list[Expectation], frames: dict[str, pa.Table | str], engine: Engine) -> list[dict]:
    jobs = {
        name: (frame, [entry for entry in suite if frame_of(entry) == name])
        for name, frame in frames.items()
        if not isinstance(frame, str)
    }
    answers = dict(zip(jobs, map(iter, engine(list(jobs.values()))), strict=True))
    return [next(answers[name]) if name in jobs else {"error": frames[name]} for name in map(frame_of, suite)]


def _result(expectation: Expectation, answer: dict[str, Any], counts: dict[str, Count | None]) -> Result:
    kwargs, meta = expectation["kwargs"], expectation["meta"]
    severity = str(expectation.get("severity", "critical")).lower()
    count = (answer.get("numerator"), answer.get("denominator"))
    if check := check_of(expectation):
        result = Result(check.name, check.description, check.category, check.scope, severity, check.advice)
        if counts[check.name] is None:
            answer = {"error": _UNREADABLE}
        count, threshold = counts[check.name] or (None, None), kwargs.get("max_value")
    else:
        name = f"{expectation.get('type')}({kwargs.get('column', '')})"
        advice = str(meta.get("advice", f"This expectation was added in {SUITE_FILE}."))
        category = str(meta.get("category", "plausibility"))
        result = Result(
            name, str(expectation.get("description") or name), category, "cohort", severity, advice
        )
        mostly = kwargs.get("mostly", 1)
        threshold = (
            round(1 - mostly, 12) if count[0] is not None and isinstance(mostly, int | float) else None
        )
    if "error" in answer:
        return replace(result, error=answer["error"])
    return replace(
        result,
        status="pass" if answer["success"] else "failure" if severity == "critical" else "warning",
        numerator=count[0],
        denominator=count[1],
        threshold=threshold if isinstance(threshold, int | float) else None,
    )


def _with_place(result: Result, places: dict[str, list[str]]) -> Result:
    if not result.numerator or result.name not in places:
        return result
    return replace(result, advice=f"Where: {'; '.join(places[result.name])}. {result.advice}")

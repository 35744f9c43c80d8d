"""Counts the numerator and denominator of every built-in check."""

from contextlib import suppress
from pathlib import Path

from ehrcommon.cohort_format import FORMAT, column_problems
from ehrcommon.errors import UserError
from ehrcommon.manifest import Manifest, TableRows
from ehrcommon.tasks.code_lists import SERIAL_SYSTEMS, ends_of
from ehrprep.cohort.definitions import Definitions
from ehrprep.quality.checks import CHECKS
from ehrprep.quality.queries import SCANNED, Queries, UnreadableError

Count = tuple[int, int]

# Below this many rows, a year can halve or double by chance.
_ROWS_OF_A_STEADY_YEAR = 100


def count_checks(cohort: Path, manifest: Manifest, queries: Queries) -> dict[str, Count | None]:
    """None stands for a check that could not be counted. One that does not apply is left out."""
    counts: dict[str, Count | None] = {
        name: (measured.numerator, measured.denominator) for name, measured in manifest.measurements.items()
    }
    counts |= _count_source(manifest)
    columns = sum(map(len, FORMAT["tables"].values()))
    counts["format_columns"] = (sum(map(len, _format_problems(cohort).values())), columns)
    for table in SCANNED:
        # An unreadable file fails just the queries that need it.
        with suppress(UnreadableError):
            queries.scan(table)
    for query, parameters in _parameters(manifest).items():
        try:
            [row] = queries.rows(query, **parameters)
        except UnreadableError:
            counts |= {check.name: None for check in CHECKS.values() if check.counted_by == query}
        else:
            counts |= {name: (pair[0] or 0, pair[1] or 0) for name, pair in row.items()}
    return {name: count for name, count in counts.items() if count != (0, 0)}


def places_of_faults(cohort: Path, manifest: Manifest) -> dict[str, list[str]]:
    """For the checks that count columns, tables or years: which ones."""
    problems = [problem for table in _format_problems(cohort).values() for problem in table]
    return {
        "format_columns": list(dict.fromkeys(problems)),
        "faulty_rows": [table.table for table in _faultiest_first(manifest)[:1]],
        "unused_tables": [table.table for table in manifest.rows if not table.kept],
        "coverage_breaks": [
            f"{register} in {', '.join(years)}"
            for register, rows in manifest.rows_by_register().items()
            if (years := [str(year) for year, is_break in coverage(rows).items() if is_break])
        ],
    }


def _faultiest_first(manifest: Manifest) -> list[TableRows]:
    return sorted(manifest.rows, key=lambda table: -table.faulty / max(table.read, 1))


def _format_problems(cohort: Path) -> dict[str, list[str]]:
    """For each table, a sentence for each column at fault."""
    problems = {}
    for table, columns in FORMAT["tables"].items():
        try:
            problems[table] = column_problems(cohort, table)
        except UserError:
            problems[table] = [f"{table}.parquet is missing or damaged"] * len(columns)
    return problems


def _parameters(manifest: Manifest) -> dict[str, dict[str, object]]:
    return {
        "check_values": {"splits": FORMAT["splits"]},
        "check_lists": {"min_visits": manifest.task.min_visits},
        "check_patients": {},
        "check_tokens": {
            "outcome_prefixes": _certain_outcome_prefixes(manifest),
            "removed_prefixes": [_token_range("ATC", code) for code in manifest.task.removed_drugs],
            "is_like_another": manifest.is_like_another,
        },
        "check_labels": {
            "splits": ["test"] if manifest.is_like_another else FORMAT["splits"],
            "folds": FORMAT["folds"],
            "is_scoring": manifest.is_scoring,
            "is_fixed_horizon": manifest.is_fixed_horizon,
        },
        "check_counts": {
            "samples": manifest.attrition[-1].samples_remaining or manifest.attrition[-1].remaining,
            "rules": [step.rule for step in manifest.attrition],
            "removed": [step.removed for step in manifest.attrition],
            "remaining": [step.remaining for step in manifest.attrition],
            "rows_read": [table.read for table in manifest.rows],
            "rows_explained": [sum(fate.rows for fate in table.fates) for table in manifest.rows],
        },
    }


def _token_range(system: str, code: str) -> list[str]:
    return [f"{system}/{end}" for end in ends_of(system, code)]


def _certain_outcome_prefixes(manifest: Manifest) -> list[list[str]]:
    """A token in one of these ranges is an outcome all by itself, whichever full code it was cut from."""
    # A mapped token may come from a harmless code of the other system.
    mapped_into = {"icd10_to_icd9": "ICD9", "icd9_to_icd10": "ICD10"}.get(manifest.source.icd_mapping or "")
    return [
        _token_range(system, code)
        for criterion in Definitions(manifest.task).sufficient_for_the_outcome()
        # The short form excludes whoever has the code in a position that does not count.
        if not criterion.is_named or {"main", "secondary"} <= {*criterion.roles}
        for system, codes in criterion.definition.codes.items()
        for code in codes
        if (criterion.on_tokens or system != mapped_into)
        and system not in (*SERIAL_SYSTEMS, *criterion.definition.excepted)
    ]


def _count_source(manifest: Manifest) -> dict[str, Count]:
    breaks = [
        is_break for rows in manifest.rows_by_register().values() for is_break in coverage(rows).values()
    ]
    return {
        "faulty_rows": next(((table.faulty, table.read) for table in _faultiest_first(manifest)), (0, 0)),
        "unused_tables": (sum(table.kept == 0 for table in manifest.rows), len(manifest.rows)),
        "coverage_breaks": (sum(breaks), len(breaks)),
    }


def coverage(rows: dict[int, int]) -> dict[int, bool]:
    """Whether each year halved or doubled the one before. The first and last may be partial: not compared."""
    steady = [year for year, count in rows.items() if count >= _ROWS_OF_A_STEADY_YEAR]
    years = range(min(steady) + 2, max(steady)) if steady else range(0)
    pairs = {year: sorted((rows.get(year - 1, 0), rows.get(year, 0))) for year in years}
    return {year: high >= max(2 * low, _ROWS_OF_A_STEADY_YEAR) for year, (low, high) in pairs.items()}

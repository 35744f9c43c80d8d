"""The user's own tables beside a task: index dates, covariates, and the groups that stay in one split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.manifest import Covariate
from ehrcommon.tasks.horizon import Horizon, IndexTable
from ehrcommon.tasks.task import Covariates, Task
from ehrprep.ingest.ledger import Account, Fate, Ledger
from ehrprep.ingest.parsing import Parser, read_numbers
from ehrprep.reading.dates import MOMENT
from ehrprep.reading.formats import table_name
from ehrprep.reading.tables import given, plain_name
from ehrprep.reasons import Reason
from ehrprep.sources.columns import Field
from ehrprep.sources.layout import Input, Layout, Source
from ehrprep.sources.people import ID
from ehrprep.sources.settings import FILE_NAME

MOST_CATEGORIES = 200
_PEOPLE_TABLES = ("people", "person", "patients")
_LABELS = {**dict.fromkeys(("1", "true", "yes"), 1), **dict.fromkeys(("0", "false", "no"), 0)}
_INDEX_ROWS = pl.Schema(
    {"patient": pl.Int64(), "moment": MOMENT, "is_exact": pl.Boolean(), "label": pl.Int8()}
)
_COVARIATE_VALUES = pl.Schema(
    {"patient": pl.Int64, "name": pl.String, "day": pl.Date, "number": pl.Float64, "category": pl.String}
)


def _named(kind: Any, column: str) -> Field:
    return Field(kind, (plain_name(column),), required=True)


class OwnTables:
    """They are read as the source's tables are, so that their ids join and every row is counted.

    New patients' covariates must be of the `trained` kinds.
    """

    def __init__(
        self,
        task: Task,
        horizon: Horizon | None,
        source: Source,
        trained: Sequence[Covariate] | None,
        is_labelled: bool,
    ) -> None:
        self.source = replace(source, inputs=[], problems=[])
        self.ledger = Ledger(self.source)
        self.kinds = {covariate.name: covariate.kind for covariate in trained or ()}
        self.index_rows = pl.DataFrame(schema=_INDEX_ROWS)
        self.groups = pl.DataFrame(schema={"patient": pl.Int64, "group": pl.String})
        if horizon and horizon.index_table:
            self.index_rows = self._index_rows(horizon.index_table, not task.outcome and is_labelled)
        values = (part for table in task.covariates for part in self._covariates(table))
        self.covariate_values = pl.concat([pl.DataFrame(schema=_COVARIATE_VALUES), *values])
        people = [
            item
            for item in source.inputs
            if item.layout.name in _PEOPLE_TABLES and plain_name(task.split_by or "") in item.table.columns
        ]
        # New patients are not split, but intervals still resample their groups if they have any.
        if task.split_by and (people or trained is None):
            self.groups = self._groups(task.split_by, people)

    @property
    def covariates(self) -> list[Covariate]:
        return [Covariate(name=name, kind=kind) for name, kind in self.kinds.items()]

    @property
    def repeats_patients(self) -> bool:
        return bool(self.index_rows["patient"].is_duplicated().any())

    def _read(self, name: str, path: Path, fields: Mapping[str, Field]) -> pl.DataFrame:
        """`path` may be a folder of parts, as MEDS labels are."""
        parts = sorted(file for file in path.rglob("[!._]*") if file.is_file() and table_name(file))
        first = len(self.source.inputs)
        for file in parts or [path]:
            self.source.add(Layout(name, fields, lambda rows, _: iter(())), file)
        if self.source.problems:
            # The advice about the source's settings does not hold for a task's tables.
            raise UserError(f"{name}: {self.source.problems[0].partition(' If it has another name')[0]}")
        batches = []
        for number in range(first, len(self.source.inputs)):
            for batch in Parser(number, self.ledger).batches():
                self.ledger.count(Account(number, "rows"), Fate(Reason.KEPT, kept=True), batch.height)
                batches.append(batch.drop("patient_id", strict=False))
        self.ledger.refuse_misleading()
        if not sum(batch.height for batch in batches):
            raise UserError(f"{name}: {path} has no rows.")
        return pl.concat(batches)

    def _index_rows(self, table: IndexTable, needs_labels: bool) -> pl.DataFrame:
        fields = ID | {
            "index_date": Field(
                "time", ("index_date", "cohort_start_date", "prediction_time"), required=True
            ),
            "label": Field("text", ("label", "boolean_value") * needs_labels, required=needs_labels),
            "cohort": Field("key", ("cohort_definition_id",), required=table.cohort_id is not None),
        }
        fields |= {
            name: _named(fields[name].kind, column)
            for name, column in table.columns.items()
            if needs_labels or name != "label"
        }
        rows = self._read("index_table", table.file, fields)
        if table.cohort_id is not None:
            rows = rows.filter(cohort=table.cohort_id)
        elif len(cohorts := rows["cohort"].drop_nulls().unique().sort()) > 1:
            raise UserError(
                f"{table.file} holds {len(cohorts)} cohorts. Choose one in the task: "
                f"index_table: {{file: {table.file.name}, cohort_id: {cohorts[0]}}}."
            )
        written = given(rows["label"]).str.to_lowercase().str.replace(r"[.,]0+$", "")
        labels = written.replace_strict(_LABELS, default=None, return_dtype=pl.Int8)
        if needs_labels and labels.null_count() > written.null_count():
            raise UserError(f"{table.file}: a label must be 1 or 0, true or false, or empty.")
        moment = pl.col("index_date")
        is_exact = (moment != moment.dt.date()) | (
            self.source.inputs[-1].named("index_date") == "prediction_time"
        )
        rows = rows.select(
            "patient", moment=moment, is_exact=is_exact, label=labels if needs_labels else None
        )
        return _one_each(
            rows.cast(_INDEX_ROWS), ["patient", "moment"], f"{table.file} gives a sample two labels."
        )

    def _covariates(self, table: Covariates) -> Iterator[pl.DataFrame]:
        fields = {
            "id": _named("id", table.id) if table.id else ID["id"],
            "date": _named("time", table.date) if table.date else Field("time", ("date",)),
            **{f"column {n}": _named("text", name) for n, name in enumerate(table.columns)},
        }
        rows = self._read("covariates", table.file, fields)
        is_dated = bool(self.source.inputs[-1].columns["date"])
        for number, name in enumerate(table.columns):
            text = given(rows[f"column {number}"])
            numbers = self._numbers(table, name, text)
            values = (
                rows.select(
                    "patient",
                    name=pl.lit(name),
                    day="date",
                    number=numbers,
                    category=text if numbers is None else None,
                )
                .cast(_COVARIATE_VALUES)
                .filter(text.is_not_null())
            )
            if is_dated:
                if values["day"].has_nulls():
                    raise UserError(
                        f"{table.file}: a value of {name} has no date, so it could lie in the future."
                    )
                yield values.group_by("patient", "name", "day").max()
            else:
                advice = "If its rows are dated, name that column as covariates.date."
                yield _one_each(
                    values, ["patient"], f"{table.file} gives a patient two values of {name}. {advice}"
                )

    def _numbers(self, table: Covariates, name: str, text: pl.Series) -> pl.Series | None:
        """None for a column of categories."""
        numbers = read_numbers(text)
        is_number = numbers.is_finite().fill_null(False)
        is_category = name in table.categories or 2 * is_number.sum() < text.count()
        if self.kinds.setdefault(name, "category" if is_category else "number") == "category":
            if text.n_unique() > MOST_CATEGORIES:
                raise UserError(
                    f"{table.file}, column {name}: it is text, with over {MOST_CATEGORIES} categories."
                )
            return None
        if len(wrong := (text.is_not_null() & ~is_number).arg_true()):
            raise UserError(
                f"{table.file}, {self.source.inputs[-1].table.place_of(wrong[0])}, column {name}: "
                f"{len(wrong):,} values among the numbers are not numbers. "
                "Mend them, or list the column under covariates.categories."
            )
        return numbers

    def _groups(self, column: str, inputs: list[Input]) -> pl.DataFrame:
        parts = [
            self._read(
                "split_by",
                item.table.path,
                {"id": _named("id", item.named("id")), "group": _named("text", column)},
            )
            for item in inputs
        ]
        if not parts:
            raise UserError(f"split_by: no table of people has a column {column}. See people in {FILE_NAME}.")
        rows = pl.concat(parts)
        rows = rows.with_columns(given(rows["group"])).drop_nulls()
        return _one_each(rows, ["patient"], f"split_by: a patient has two values of {column}.")


def _one_each(rows: pl.DataFrame, keys: list[str], problem: str) -> pl.DataFrame:
    rows = rows.unique()
    if rows.select(keys).is_duplicated().any():
        raise UserError(problem)
    return rows

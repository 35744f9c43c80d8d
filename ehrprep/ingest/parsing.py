"""An input's columns to typed fields, with every row that is lost counted."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.ingest.coded_values import is_neither_sex, read_flags, read_sexes, with_labels
from ehrprep.ingest.ledger import Account, Fate, Ledger
from ehrprep.reading.dates import FIRST_BIRTH_YEAR, MOMENT, DateColumn, lie_between
from ehrprep.reading.delimited import BROKEN_LINES
from ehrprep.reading.ids import read_ids
from ehrprep.reading.tables import given, trimmed
from ehrprep.reasons import Reason
from ehrprep.sources.layout import Field
from ehrprep.sources.traits import TRAITS

_EMPTY_TYPES = {
    "key": pl.Int64(),
    "number": pl.Float64(),
    "flag": pl.Float64(),
    "sex": pl.String(),
    "text": pl.String(),
    "code": pl.String(),
}
_UNREADABLE = {
    "id": "an id that a spreadsheet rounded or an encoding garbled",
    "key": "a key that a spreadsheet rounded or an encoding garbled",
    "number": "not a number",
    "flag": "neither 1 nor 0",
    "sex": "not a sex such as M, F, 1 (male) or 2 (female); in `people`, 1 and 0 can be given as `male`",
}
_UNREADABLE_DATE = "not a date with a four-digit year (for day numbers, set day_numbers_from)"
_EXACT_IN_FOUR_BYTES = 2**24
# Nobody has mistyped a year of this century into these.
_FIRST_PLACEHOLDER_YEAR = 2099
_PLACEHOLDER_TEXT = r"(?i)^(0[-0/ :.]*|9{4}[-9/ :.0]*|-?infinity)$"
# Day zero of SQL Server and of Excel.
_PLACEHOLDER_BIRTHS = [datetime(1900, 1, 1), datetime(1899, 12, 31), datetime(1899, 12, 30)]
_FIRST_PLAUSIBLE = datetime(1900, 1, 2)


def read_numbers(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Float32:
        # Widened as it is, 1.1 would be above 1.1.
        values = values.cast(pl.String)
    if values.dtype.is_numeric() or values.dtype == pl.String:
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.null_count() == values.null_count():
            return numbers.fill_nan(None)
    text = trimmed(values).str.normalize("NFKC")
    is_spaced = text.str.contains(r"^\D?\d{1,3}( \d{3})+\b")
    text = text.str.replace_all(" ", "").zip_with(is_spaced, text)
    # `1,234` alone could be either. Where its neighbours show one decimal mark, the other groups thousands.
    point, comma = (text.str.contains(rf"{mark}(\d{{1,2}}|\d{{4,}})\b").any() for mark in (r"\.", ","))
    if point != comma:
        grouping = "," if point else r"\."
        is_grouped = text.str.contains(rf"^\D?[1-9]\d{{0,2}}{grouping}\d{{3}}\b")
        text = text.str.replace_all(grouping, "").zip_with(is_grouped, text)
    text = text.str.replace(",", ".")
    # The ways in which spreadsheets write a negative number.
    text = text.str.replace(r"^\u2212(.+)$|^\((.+)\)$|^(.+)-$", "-${1}${2}${3}")
    return text.cast(pl.Float64, strict=False).fill_nan(None)


def _text(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.String else trimmed(values)


def _repeated(value: object, dtype: pl.DataType, length: int) -> pl.Series:
    """`pl.repeat` plans a query, which takes longer than a small file does."""
    return pl.Series([value], dtype=dtype).new_from_index(0, length)


def _any_given(cells: pl.DataFrame) -> pl.Series:
    return pl.select(pl.any_horizontal(given(column).is_not_null() for column in cells)).to_series()


class Parser:
    def __init__(self, number: int, ledger: Ledger) -> None:
        self.input = ledger.source.inputs[number]
        self.traits = TRAITS[ledger.source.kind]
        self._first_too_late = datetime(self.traits.last_plausible_year + 1, 1, 1)
        self.ledger = ledger
        self.rows, self.values = Account(number, "rows"), Account(number, "values")
        self.columns = list(dict.fromkeys(name for names in self.input.columns.values() for name in names))
        settings = self.input.settings
        self.dates = {
            name: DateColumn(self.input.table, name, settings.date_order, settings.day_numbers_from)
            for name in self.columns
        }

    def batches(self) -> Iterator[pl.DataFrame]:
        """Rows with `patient`, a column for each field, and `patient_id` if any id is not a whole number."""
        self.ledger.read[self.rows] += 0
        has_rows = False
        for batch in self.input.table.batches(self.columns):
            rows = self._parse(batch)
            has_rows = has_rows or rows.height > 0 or _any_given(batch).any()
            self.ledger.read.update({self.rows: batch.height, self.values: batch.height})
            yield rows
        for reason, lines in self.input.table.skipped.items():
            self.ledger.read[self.rows] += lines
            self.ledger.count(self.rows, Fate(reason, fault=reason in BROKEN_LINES), lines)
        if not has_rows:
            self.ledger.fates[self.rows][Fate(Reason.ONLY_A_HEADER)] = 0

    def _parse(self, batch: pl.DataFrame) -> pl.DataFrame:
        parsed: dict[str, pl.Series] = {}
        usable = _repeated(True, pl.Boolean(), batch.height)
        for name, field in self.input.layout.fields.items():
            columns = self.input.columns[name]
            if not columns and field.kind != "codes":
                parsed[name] = _repeated(None, _EMPTY_TYPES.get(field.kind, MOMENT), batch.height)
                continue
            cells = pl.DataFrame([self._as_meant(field, batch[column]) for column in columns])
            if field.kind == "codes":
                parsed |= {f"{name}:{column}": self._code_text(cells[column]) for column in columns}
            elif field.kind == "code":
                parsed[name] = self._code_text(cells.to_series())
            elif field.kind == "text":
                parsed[name] = _text(cells.to_series())
            else:
                parsed |= self._typed(name, field, cells)
                parsed[name], usable = self._checked(name, field, parsed, cells, batch, usable)
        rows = pl.DataFrame(
            [values.alias("patient" if name == "id" else name) for name, values in parsed.items()]
        )
        return rows if usable.all() else rows.filter(usable)

    def _as_meant(self, field: Field, values: pl.Series) -> pl.Series:
        storage = self.input.table.storage(values.name)
        if field.kind in ("id", "key", "time", "open time", "partial date") and not storage.time_unit:
            limit = _EXACT_IN_FOUR_BYTES if values.dtype == pl.Float32 else storage.rounded_from
            is_plain = values.dtype.is_numeric() or values.dtype == pl.String
            if (
                limit
                and is_plain
                and (values.cast(pl.Float64, strict=False).fill_nan(None).abs() >= limit).any()
            ):
                raise UserError(
                    f"{self.input.table.path}, column {values.name}: it stores whole numbers exactly only up "
                    f"to {limit:,}, so its larger ones may have been rounded into each other. Export it "
                    "again from the original: in Stata as long or double, in SAS with length 8, or as CSV."
                )
        return with_labels(values, storage.labels, field.kind) if storage.labels else values

    def _code_text(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_numeric() and values.is_finite().any():
            raise UserError(
                f"{self.input.table.path}, column {values.name}: codes are stored as numbers, which lose "
                "their leading zeros. Export the column as text."
            )
        return _text(values)

    def _typed(self, name: str, field: Field, raw: pl.DataFrame) -> dict[str, pl.Series]:
        values = raw.to_series()
        if field.kind in ("id", "key"):
            keys, text = read_ids(values, zeros_matter=self.traits.zeros_in_ids_matter)
            return {name: keys} | ({"patient_id": text} if field.kind == "id" and text is not None else {})
        if read := {"number": read_numbers, "flag": read_flags, "sex": read_sexes}.get(field.kind):
            return {name: read(values)}
        if field.kind == "partial date":
            first_days, unknown = self.dates[values.name].read_partial(values)
            return {name: first_days, f"{name}_unknown": unknown}
        moments = self.dates[values.name].read(values)
        for other in raw.columns[1:]:
            if field.first_decides_day:
                moments = self._with_time_of_day(moments, self.dates[other].read(raw[other]), other)
            elif moments.has_nulls():
                moments = moments.fill_null(self.dates[other].read(raw[other]))
        return {name: moments}

    def _with_time_of_day(self, days: pl.Series, moments: pl.Series, column: str) -> pl.Series:
        is_other_day = (moments.dt.date() != days.dt.date()).fill_null(False)
        self._count(
            self.values, Fate("a time on another day than its date", column=column), is_other_day.arg_true()
        )
        return days.zip_with(is_other_day, moments).fill_null(days)

    def _checked(
        self,
        name: str,
        field: Field,
        parsed: dict[str, pl.Series],
        cells: pl.DataFrame,
        batch: pl.DataFrame,
        usable: pl.Series,
    ) -> tuple[pl.Series, pl.Series]:
        """Blanks the impossible dates. Counts what could not be read, and which rows are lost with it."""
        values, event = parsed[name], field.marks or name
        is_needed = field.required and field.kind not in ("open time", "number")
        account, column = self.rows if is_needed else self.values, self.input.named(name)
        may_be_absent = event in ("birth_date", "death_date", "discharged") and not is_needed
        placeholder = Fate(Reason.STILL_ALIVE if is_needed else Reason.PLACEHOLDER, column=column)
        if values.has_nulls():
            lacking = (values.is_null() & usable).arg_true()
            if field.kind == "sex":
                lacking = lacking.filter(~is_neither_sex(cells.to_series()[lacking]))
            elif may_be_absent:
                is_filler = (
                    trimmed(cells.to_series()[lacking]).str.contains(_PLACEHOLDER_TEXT).fill_null(False)
                )
                self._count(account, placeholder, lacking.filter(is_filler))
                lacking = lacking.filter(~is_filler)
            is_given = _any_given(cells[lacking])
            unreadable = _UNREADABLE.get(field.kind, _UNREADABLE_DATE)
            self._count(account, Fate(unreadable, fault=True, column=column), lacking.filter(is_given))
            if is_needed:
                blank = lacking.filter(~is_given)
                has_more = _any_given(batch[blank])
                self._count(account, Fate(Reason.EMPTY_ROW), blank.filter(~has_more))
                missing = Fate(f"no {name.replace('_', ' ')}", fault=True, column=column)
                self._count(account, missing, blank.filter(has_more))
        if values.dtype == MOMENT and not lie_between(values, _FIRST_PLAUSIBLE, self._first_too_late):
            is_early, is_late = self._out_of_range(event, values, parsed.get(f"{name}_unknown"))
            is_early = is_early & (not field.may_be_ancient)
            is_far = is_late & (values >= datetime(_FIRST_PLACEHOLDER_YEAR, 1, 1))
            # An end in the year 9999 says that there has been no end.
            is_filler = is_late if field.kind == "open time" else is_far & (event == "death_date")
            if may_be_absent:
                is_filler = is_filler | is_far | is_early
            is_blanked = is_early | is_late
            self._count(account, placeholder, (is_filler & usable).arg_true())
            impossible = is_blanked & ~is_filler & usable
            self._count(account, Fate("an impossible date", fault=True, column=column), impossible.arg_true())
            if is_blanked.any():
                values = pl.select(pl.when(~is_blanked).then(values)).to_series()
        return values, (usable & values.is_not_null() if is_needed and values.has_nulls() else usable)

    def _out_of_range(
        self, event: str, moments: pl.Series, unknown_part: pl.Series | None
    ) -> tuple[pl.Series, pl.Series]:
        """Which are too early, and which too late."""
        is_early = moments < _FIRST_PLAUSIBLE
        if event == "birth_date":
            # People were born in 1900, which read as a year starts on the placeholder's day.
            is_whole = unknown_part is None or unknown_part.is_null()
            is_early = (moments < datetime(FIRST_BIRTH_YEAR, 1, 1)) | (
                moments.is_in(_PLACEHOLDER_BIRTHS) & is_whole
            )
        is_late = moments >= self._first_too_late
        # Any discharge shows that its row is a stay. `placeholders.sql` judges its date.
        return is_early, is_late & (event != "discharged")

    def _count(self, account: Account, fate: Fate, rows: pl.Series) -> None:
        if len(rows):
            self.ledger.count(account, fate, len(rows))
            self.ledger.first_rows.setdefault((account, fate), self.ledger.read[self.rows] + rows[0])

"""Dates in every spelling that has only one meaning."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Literal

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.reading.storage import Storage
from ehrprep.reading.tables import Table, given
from ehrprep.reading.time_units import PERIOD_DAYS, moments_of

DateOrder = Literal["day first", "month first"]
FIRST_BIRTH_YEAR = 1850
MOMENT = pl.Datetime("us")
_TIME = (
    r"(?:[ t:,]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?)?$"
)
_SPELLINGS = (
    r"^(?P<year>\d{4})[-/. ](?P<month>\d\d?|[a-z]{3})[-/. ](?P<day>\d\d?)",
    r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:[.,]0+)?",
    r"^(?P<day>\d\d?)[-/. ]*(?P<month>[a-z]{3})[a-z]*[-/., ]*(?P<year>\d{4})",
    r"^(?P<month>[a-z]{3})[a-z]*[-/. ]+(?P<day>\d\d?)[-/., ]+(?P<year>\d{4})",
)
_YEAR_LAST = r"^(?P<{}>\d\d?)[-/.](?P<{}>\d\d?)[-/.](?P<year>\d{{4}})"
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)} | {"maj": "5", "okt": "10"}


@dataclass
class DateColumn:
    table: Table
    column: str
    stated_order: DateOrder | None = None
    day_numbers_from: date | None = None

    def read(self, values: pl.Series) -> pl.Series:
        """Null where unreadable. A time zone is ignored: the clock on the wall decides the day."""
        if (unit := self._storage.time_unit) and values.dtype.is_numeric():
            if unit == "business day":
                raise UserError(
                    f"{self.table.path}, column {self.column}: its dates count the days of a Stata business "
                    "calendar, which is not in the file. Convert them with dofb()."
                )
            return moments_of(values, unit)
        if values.dtype in (pl.Date, pl.Datetime):
            return values.cast(MOMENT) if values.dtype == pl.Date else _wall_clock(values)
        if values.dtype == pl.String:
            is_short = len(str(values.first(ignore_nulls=True))) <= len("2010-03-25")
            layout = "%Y-%m-%d" if is_short else "%Y-%m-%d %H:%M:%S"
            moments = values.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            # strptime would take the 05 of 05-03-21 for a year.
            is_whole = moments.null_count() == values.null_count()
            if is_whole and lie_between(moments, datetime(1000, 1, 1), datetime.max):
                return moments
        spellings = values.unique().drop_nulls()
        return values.replace_strict(
            spellings, self._parse(given(spellings)), default=None, return_dtype=MOMENT
        )

    def read_partial(self, values: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The first day of the period that each value names, and its unknown part: `day`, `month` or null."""
        if unit := self._storage.time_unit:
            # Only a month or a year can be kept as a period. The others are taken at their middle.
            part = {"month": "day", "year": "month"}.get(unit)
            middle = timedelta(days=0 if part else PERIOD_DAYS.get(unit, 0) // 2)
            moments = self.read(values) + middle
            return moments, pl.select(
                pl.when(moments.is_not_null()).then(pl.lit(part, pl.String))
            ).to_series()
        text = given(values).str.replace(r"^(\d+)[.,]0+$", "$1")
        if self._storage.day_zero and values.dtype.is_numeric():
            is_years = values.is_between(FIRST_BIRTH_YEAR, 2100).all()
            only_year = r"^(\d{4})$" if is_years else r"^(\d{4})00\d\d$"
        else:
            only_year = r"^(\d{4})(?:-?00(?:-?\d\d)?)?$"
        only_month = r"^(\d{4})-?(\d\d)(?:-?00)?$"
        is_year, is_month = text.str.contains(only_year), text.str.contains(only_month)
        unknown = pl.when(is_year).then(pl.lit("month")).when(is_month).then(pl.lit("day"))
        first_days = text.str.replace(only_year, "${1}-01-01").str.replace(only_month, "${1}-${2}-01")
        return self.read(first_days), pl.select(unknown).to_series()

    def _parse(self, text: pl.Series) -> pl.Series:
        text = text.str.to_lowercase()
        spellings = list(_SPELLINGS)
        if text.str.contains(_YEAR_LAST.format("first", "other")).any():
            parts = ("day", "month") if self._order == "day first" else ("month", "day")
            spellings.append(_YEAR_LAST.format(*parts))
        moments = [_moment(text.str.extract_groups(spelling + _TIME)) for spelling in spellings]
        stated = None if self._storage.has_date_format else self.day_numbers_from
        if epoch := stated or self._storage.day_zero:
            days = text.str.extract(r"^(-?\d{1,6}(?:[.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
            elapsed = pl.duration(seconds=pl.lit(days * 86_400).round().cast(pl.Int64))
            moments.append(pl.select(pl.lit(epoch).cast(MOMENT) + elapsed).to_series())
            is_assumed = not stated and not self._storage.has_date_format
            if is_assumed and days.count() and (moments[-1] > datetime.now()).all():
                raise UserError(
                    f"{self.table.path}, column {self.column}: counted from 1960, all its day numbers lie in "
                    "the future. Set day_numbers_from in source.yaml: 1899-12-30 if they came from Excel."
                )
        return pl.select(pl.coalesce(moments)).to_series()

    @property
    def _storage(self) -> Storage:
        return self.table.storage(self.column)

    @cached_property
    def _order(self) -> DateOrder:
        """One value such as 25/03/2010 settles the order for its whole column."""
        if self.stated_order:
            return self.stated_order
        orders: set[DateOrder] = set()
        for batch in replace(self.table).batches([self.column]):
            parts = given(batch[self.column]).str.extract_groups(_YEAR_LAST.format("first", "other"))
            if (parts.struct.field("first").cast(pl.Int8) > 12).any():
                orders.add("day first")
            if (parts.struct.field("other").cast(pl.Int8) > 12).any():
                orders.add("month first")
        if len(orders) != 1:
            raise UserError(
                f"{self.table.path}, column {self.column}: dates such as 01/02/2010 could have the day or "
                "the month first. Add `date_order: day first` or `date_order: month first` to source.yaml."
            )
        return orders.pop()


def lie_between(moments: pl.Series, first: datetime, end: datetime) -> bool:
    """By their two extremes, which are compared as numbers since Python's years end at 9999."""
    counts = moments.cast(pl.Int64)
    low, high = ((limit - datetime(1970, 1, 1)) // timedelta(microseconds=1) for limit in (first, end))
    return all(count in range(low, high) for count in (counts.min(), counts.max()) if count is not None)


def _wall_clock(moments: pl.Series) -> pl.Series:
    return moments.dt.replace_time_zone(None).cast(MOMENT)


def _moment(groups: pl.Series) -> pl.Series:
    hour = pl.col("hour").cast(pl.Int8, strict=False).fill_null(0)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    clock = (pl.col(part).fill_null("0") for part in ("minute", "second"))
    text = pl.concat_str("year", pl.col("month").replace(_MONTHS), "day", hour, *clock, separator=" ")
    moments = text.str.to_datetime("%Y %m %d %H %M %S", time_unit="us", strict=False)
    return groups.struct.unnest().select(moments).to_series()

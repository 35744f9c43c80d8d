"""Tables about people that can stand beside any source."""

from collections.abc import Iterator

import polars as pl

from ehrprep.reading.dates import MOMENT
from ehrprep.sources.layout import Field, Input, Layout, Part, People, Records, Source, as_list

# Workplaces and prescribers have serial numbers too.
_SERIAL_NUMBER = r"(?!.*(arbetspl|forskr)).*l[o?]p_?nr.*"
ID = {
    "id": Field(
        "id", ("lopnr", "patient_id", "person_id", "subject_id"), True, _SERIAL_NUMBER, may_be_bare=True
    )
}
SEX = {"sex": Field("sex", ("kon", "k?n", "sex", "gender"))}


def _people(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    """A table made for survival analysis gives an age at entry, and a time with a status."""
    male, day_zero = pl.col("male"), pl.lit(source.settings.day_numbers_from, MOMENT)
    aged_on = pl.when(pl.col("age").is_not_null()).then(pl.coalesce("enrolled", day_zero))
    yield People(
        rows.with_columns(
            sex=pl.coalesce("sex", pl.when(male == 1).then(pl.lit("M")).when(male == 0).then(pl.lit("F"))),
            age=pl.when(aged_on.is_not_null()).then("age"),
            aged_on=aged_on,
            death_date=pl.coalesce("death_date", pl.when(pl.col("died") == 1).then("observed_until")),
            observed_from="enrolled",
        )
    )


def _emigrations(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    yield People(rows.rename({"date": "observed_until"}))


def _confirmed_cases(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield Records(
        rows.select("input", "patient", moment="date", text=pl.lit("case")), "as written", "confirmed", "date"
    )


PEOPLE = Layout(
    "people",
    ID
    | SEX
    | {
        "birth_date": Field("partial date", ("birth_date", "fodelsedatum", "foddat", "fodelseman", "fodar")),
        "death_date": Field("partial date", ("death_date", "dodsdat", "doddatum")),
        "male": Field("flag", ("male",)),
        "age": Field("number", ("age_at_entry",)),
        "died": Field("flag"),
        "enrolled": Field("time", ("enrolled",)),
        "observed_until": Field("open time", ("observed_until",)),
    },
    _people,
)
EMIGRATION = Layout(
    "emigration", ID | {"date": Field("open time", ("date",), required=True)}, _emigrations, may_be_empty=True
)
CONFIRMED_CASES = Layout(
    "confirmed_cases", ID | {"date": Field("time", ("date",), True)}, _confirmed_cases, rows_are_records=True
)


def describe(source: Source) -> None:
    for listed in as_list(source.settings.people):
        source.add_listed(PEOPLE, listed)
    source.add_listed(EMIGRATION, source.settings.emigration)

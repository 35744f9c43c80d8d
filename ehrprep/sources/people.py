"""Tables about people that can stand beside any source."""

from collections.abc import Iterator

import polars as pl

from ehrprep.sources.layout import Field, Input, Layout, Part, People, Records, Source, as_list

# Workplaces and prescribers have serial numbers too.
_SERIAL_NUMBER = r"(?!.*(arbetspl|forskr)).*l[o?]p_?nr.*"
ID = {"id": Field("id", ("lopnr", "patient_id", "person_id", "subject_id"), True, _SERIAL_NUMBER)}
SEX = {"sex": Field("sex", ("kon", "k?n", "sex", "gender"))}


def _people(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    yield People(rows.rename({"enrolled": "observed_from"}))


def _emigrations(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    yield People(rows.rename({"date": "observed_until"}))


def _confirmed_cases(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield Records(
        rows.select("patient", moment="date", text=pl.lit("case")), "as written", "confirmed", "date"
    )


PEOPLE = Layout(
    "people",
    ID
    | SEX
    | {
        "birth_date": Field("partial date", ("birth_date", "fodelsedatum", "foddat", "fodelseman", "fodar")),
        "death_date": Field("partial date", ("death_date", "dodsdat", "doddatum")),
        "enrolled": Field("time", ("enrolled",)),
        "observed_until": Field("open time", ("observed_until",)),
    },
    _people,
)
EMIGRATION = Layout("emigration", ID | {"date": Field("open time", ("date",), required=True)}, _emigrations)
CONFIRMED_CASES = Layout(
    "confirmed_cases", ID | {"date": Field("time", ("date",), True)}, _confirmed_cases, rows_are_records=True
)


def describe(source: Source) -> None:
    for listed in as_list(source.settings.people):
        source.add_listed(PEOPLE, listed)
    source.add_listed(EMIGRATION, source.settings.emigration)

"""Any long table of patient, date and code, as `source.yaml` describes it."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from ehrprep.reading.tables import given
from ehrprep.sources.layout import Counted, Field, Input, Layout, Part, People, Source, Stays, as_list
from ehrprep.sources.people import ID, SEX
from ehrprep.sources.settings import FILE_NAME, PlainTableSettings
from ehrprep.sources.systems import records_by_system, system_name

_FIELDS = (
    ID
    | SEX
    | {
        "date": Field("time", ("date",), required=True),
        "code": Field("code", ("code",), required=True),
        "system": Field("text", ("system",)),
        "discharged": Field("time", ("discharged",)),
        "rank": Field("number", ("rank",)),
        "age": Field("number", ("age",)),
    }
)


def _events(rows: pl.DataFrame, source: Input, listed: PlainTableSettings) -> Iterator[Part]:
    stated = pl.lit(listed.system) if listed.system else pl.lit(given(rows["system"]))
    if listed.systems:
        systems = {value.lower(): system for value, system in listed.systems.items()}
        stated = stated.str.to_lowercase().replace_strict(systems, default=None, return_dtype=pl.String)
    is_stay = pl.col("discharged").is_not_null() | (source.settings.visits == "stays")
    rows = rows.with_columns(
        system=system_name(stated),
        text=given(rows["code"]),
        moment="date",
        is_main=pl.col("rank").eq_missing(1),
        stay_key=pl.when(is_stay).then(pl.col("date").dt.epoch("s")),
    )
    # Without discharge dates, a patient's codes of one date form a stay of no length.
    discharged = pl.col("discharged" if source.columns["discharged"] else "date")
    stays = rows.filter(is_stay).select(
        "patient", "stay_key", admitted="date", discharged=discharged, inpatient=True
    )
    yield Stays(stays.unique())
    yield People(rows.select("patient", "sex", "age", aged_on="date").unique())
    yield Counted(f"a coding system that {FILE_NAME} does not name", rows["system"].null_count())
    yield from records_by_system(rows.drop_nulls("system"), source.named("code"))


def describe(source: Source) -> None:
    source.visit_unit = "window"
    for listed in as_list(source.settings.events):
        fields = _FIELDS | {"system": Field("text", ("system",), required=listed.system is None)}
        source.add_listed(Layout("events", fields, partial(_events, listed=listed), True), listed)
    if not source.problems and not any(item.layout.name == "events" for item in source.inputs):
        source.problems.append(f"{FILE_NAME}: events needs `files`.")

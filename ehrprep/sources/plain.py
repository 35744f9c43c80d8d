"""Any long table of patient, date and code, as `source.yaml` describes it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from ehrprep.reading.tables import given
from ehrprep.sources.layout import (
    OWN_TABLE,
    Field,
    Input,
    Layout,
    Part,
    People,
    Results,
    Source,
    Stays,
    as_list,
    counted,
)
from ehrprep.sources.people import ID, SEX
from ehrprep.sources.settings import FILE_NAME, PlainTableSettings
from ehrprep.sources.systems import DRUG_SYSTEMS, ICD_SYSTEMS, records_by_system, system_name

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
        "value": Field("number", ("value",)),
        "unit": Field("text", ("unit",)),
    }
)


def _events(
    rows: pl.DataFrame, source: Input, listed: PlainTableSettings, dates_are_stays: bool
) -> Iterator[Part]:
    stated = pl.lit(listed.system) if listed.system else pl.lit(given(rows["system"]))
    if listed.systems:
        systems = {value.lower(): system for value, system in listed.systems.items()}
        stated = stated.str.to_lowercase().replace_strict(systems, default=None, return_dtype=pl.String)
    is_stay = pl.col("discharged").is_not_null() | dates_are_stays
    rows = rows.with_columns(
        system=system_name(stated),
        text=given(rows["code"]).str.normalize("NFC"),
        moment="date",
        is_main=pl.col("rank").eq_missing(1),
        stay_key=pl.when(is_stay).then(pl.col("date").dt.epoch("s")),
    )
    # Without discharge dates, a patient's codes of one date form a stay of no length.
    discharged = pl.col("discharged" if source.columns["discharged"] else "date")
    stays = rows.filter(is_stay).select(
        "input", "patient", "stay_key", admitted="date", discharged=discharged, inpatient=True
    )
    yield Stays(stays.unique())
    yield People(rows.select("input", "patient", "sex", "age", aged_on="date").unique())
    yield counted(f"a coding system that {FILE_NAME} does not name", rows, pl.col("system").is_null())
    is_result = pl.col("value").is_not_null() & ~pl.col("system").is_in(ICD_SYSTEMS + DRUG_SYSTEMS)
    rows = rows.drop_nulls("system")
    results = rows.filter(is_result).with_columns(version="system", stored="date")
    yield Results(results.drop("is_main"), source.named("code"))
    yield from records_by_system(rows.filter(~is_result), source.named("code"))


def _table_name(pattern: str) -> str:
    """It stands in reports, which should not show a server's folders."""
    return Path(pattern).name if Path(pattern).is_absolute() else pattern


def describe(source: Source) -> None:
    """The tables under `events`, alone or beside another kind of source."""
    tables, is_alone = as_list(source.settings.events), source.kind == "table"
    if is_alone:
        source.visit_unit = "window"
    for listed in tables:
        fields = _FIELDS | {"system": Field("text", ("system",), required=listed.system is None)}
        name = _table_name(listed.files[0]) if len(tables) > 1 and listed.files else None
        parts = partial(
            _events, listed=listed, dates_are_stays=is_alone and source.settings.visits == "stays"
        )
        source.add_listed(Layout(OWN_TABLE, fields, parts, True), listed, name)
    if (is_alone or tables) and not source.problems and not source.has_own_table:
        source.problems.append(f"{FILE_NAME}: events needs `files`.")

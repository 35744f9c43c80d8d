"""MIMIC-IV's hosp module, releases 2.2 and 3.1."""

from collections.abc import Iterator, Mapping

import polars as pl

from ehrprep.reading.tables import open_table
from ehrprep.sources.layout import (
    Field,
    Input,
    Layout,
    Part,
    People,
    Records,
    Results,
    Source,
    Stays,
    counted,
)

_PATIENT = {"id": Field("id", ("subject_id",), required=True)}
_ADMISSION = _PATIENT | {"stay_key": Field("key", ("hadm_id",), required=True)}
_BILLED = _ADMISSION | {
    "text": Field("code", ("icd_code",), required=True),
    "version": Field("text", ("icd_version",), required=True),
}


def _patients(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    # Age is anchor_age + year - anchor_year, as if everyone were born on 1 January.
    birth_year = (pl.col("anchor_year") - pl.col("anchor_age")).cast(pl.Int32, strict=False)
    yield People(
        rows.with_columns(birth_date=pl.date(pl.when(birth_year.is_between(1, 9999)).then(birth_year), 1, 1))
    )


def _admissions(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    yield Stays(rows.with_columns(inpatient=True))


def _diagnoses(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield Records(rows.with_columns(is_main=pl.col("rank") == 1), "ICD", "secondary", source.named("text"))


def _prescriptions(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield Records(rows, "product", "drug", source.named("text"))


def _procedures(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield Records(rows, "ICD procedure", "procedure", source.named("text"))


def _results(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    item = pl.col("item")
    rows = rows.with_columns(text=pl.when(item == item.floor()).then(item.cast(pl.Int64, strict=False)))
    yield counted("an item that is not a whole number", rows, pl.col("text").is_null(), fault=True)
    yield Results(rows.drop_nulls("text").rename({"specimen_time": "moment"}), source.named("item"))


_NEEDED = (
    Layout(
        "patients",
        _PATIENT
        | {
            "sex": Field("sex", ("gender",)),
            "anchor_age": Field("number", ("anchor_age",), required=True),
            "anchor_year": Field("number", ("anchor_year",), required=True),
            "death_date": Field("time", ("dod",)),
        },
        _patients,
    ),
    Layout(
        "admissions",
        _ADMISSION
        | {
            "admitted": Field("time", ("admittime",), required=True),
            "discharged": Field("open time", ("dischtime",), required=True),
        },
        _admissions,
    ),
    Layout(
        "diagnoses_icd",
        _BILLED | {"rank": Field("number", ("seq_num",))},
        _diagnoses,
        rows_are_records=True,
    ),
    Layout(
        "prescriptions",
        _ADMISSION
        | {
            "text": Field("text", ("drug",), required=True),
            "ndc": Field("text", ("ndc",)),
            "route": Field("text", ("route",)),
            "strength": Field("text", ("prod_strength",)),
            "drug_type": Field("text", ("drug_type",)),
        },
        _prescriptions,
        rows_are_records=True,
        may_be_empty=True,
    ),
)
_PROCEDURES = Layout("procedures_icd", _BILLED, _procedures, rows_are_records=True, may_be_empty=True)
_RESULTS = Layout(
    "labevents",
    _PATIENT
    | {
        "stay_key": Field("key", ("hadm_id",)),
        "item": Field("number", ("itemid",), required=True),
        "specimen_time": Field("time", ("charttime",), required=True),
        "stored": Field("open time", ("storetime",), required=True),
        "value": Field("number", ("valuenum",), required=True),
        "unit": Field("text", ("valueuom",)),
    },
    _results,
    rows_are_records=True,
    may_be_empty=True,
)


LAYOUTS = {layout.name: layout for layout in (*_NEEDED, _PROCEDURES, _RESULTS)}


def describe(source: Source) -> None:
    system = pl.col("icd_version").replace({"9": "ICD9PROC", "10": "ICD10PCS"})
    add_tables(source, LAYOUTS, system, pl.col("icd_code"))


def add_tables(source: Source, layouts: Mapping[str, Layout], system: pl.Expr, code: pl.Expr) -> None:
    """`system` and `code` are those of the dictionary of procedures."""
    source.table_names |= {*layouts, "d_icd_procedures", "d_labitems"}
    for layout in _NEEDED:
        source.add_named(layouts[layout.name], required=True)
    if source.reads("procedures"):
        source.add_named(layouts[_PROCEDURES.name], required=True)
        _add_dictionary(source, "d_icd_procedures", system, code, pl.col("long_title"))
    if source.reads("labs"):
        source.add_named(layouts[_RESULTS.name], required=True)
        # Blood and urine glucose have one label.
        name = pl.col("label") + (" (" + pl.col("fluid") + ")").fill_null("")
        _add_dictionary(source, "d_labitems", pl.lit("LAB"), pl.col("itemid"), name)


def _add_dictionary(source: Source, name: str, system: pl.Expr, code: pl.Expr, description: pl.Expr) -> None:
    columns = [column for part in (system, code, description) for column in part.meta.root_names()]
    for path in source.named_files(name):
        rows = open_table(path, columns).read(columns)
        source.descriptions.append(rows.select(system=system, code=code, description=description))
        source.lookups.append(path)

"""Deliveries from the Swedish national registers: patients, prescribed drugs and causes of death."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.reading.formats import may_be_a_note, table_name
from ehrprep.reading.tables import Table, open_table, plain_name
from ehrprep.sources.layout import LONGEST_STAY, Field, Input, Layout, Part, People, Records, Source, Stays
from ehrprep.sources.passed_over import IF_INTENDED, unsupported
from ehrprep.sources.people import ID, SEX
from ehrprep.sources.settings import FILE_NAME, Settings, TableSettings

_PERSON = ID | SEX | {"age": Field("number", ("alder", "?lder"))}
_CONTACT = _PERSON | {
    "date": Field("time", ("indatum", "indatuma"), required=True),
    "main_diagnosis": Field("codes", ("hdia",)),
    "diagnoses": Field("codes", ("diagnos", "dia1"), pattern=r"b?dia(gnos)?_?\d+"),
    "external_causes": Field("codes", pattern=r"ekod\d*"),
    "operations": Field("codes", ("op",), pattern=r"op_?\d+"),
}
_DISCHARGE = {"discharged": Field("time", ("utdatum", "utdatuma"))}
_NAME_WORDS = {
    "inpatient": r"sv|sluten\w*|inpatients?",
    "outpatient": r"ov|[oö]ppen\w*|outpatients?",
    "drugs": r"lmed",
    "deaths": r"dors",
}
# The National Board of Health and Welfare's own file names. Such a file is never taken for a covering note.
_DELIVERED = re.compile(r"^u?t_(r_)?(par|lmed|dors)", re.IGNORECASE)

# Sweden changed to ICD-10 in this year, and Skåne at its end.
_YEAR_OF_CHANGE = 1997
_DIAGNOSES = ("main_diagnosis", "diagnoses", "external_causes")
_ONLY_ICD9, _ONLY_ICD10 = r"(^|[\s,;])\d{3}(\D|$)", r"(?i)\b([A-DF-UW-Z]\d|E[0-7])\d"


def _people(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    """Every row repeats the patient's sex and age, and the earliest is enough."""
    if source.columns["sex"] or source.columns["age"]:
        known = pl.col("sex").is_null(), pl.col("age").is_null()
        first = rows.filter(pl.col("date") == pl.col("date").min().over("input", "patient", *known))
        yield People(first.select("input", "patient", "sex", "age", aged_on="date"))


def _versions(rows: pl.DataFrame, source: Input, columns: list[str]) -> pl.Series:
    """The year of discharge sets the ICD version, since that is when a stay is coded."""
    years, stated = rows["coded"].dt.year(), source.settings.icd10_from_year
    starts = (1969, 1987, stated or _YEAR_OF_CHANGE)
    versions = pl.select(7 + pl.sum_horizontal(years >= start for start in starts)).to_series().cast(pl.UInt8)
    undecided = (years == _YEAR_OF_CHANGE).arg_true()
    if stated or undecided.is_empty() or not any(name.startswith(_DIAGNOSES) for name in columns):
        return versions
    # A contact is coded in one version, and an external cause never stands alone. So with no other code to
    # go by, V45 is ICD-9's state after surgery, and E872 is ICD-10's acidosis.
    text = pl.concat_str(columns, separator=" ", ignore_nulls=True)
    is_older = text.str.contains(_ONLY_ICD9) | text.str.contains(r"(?i)\bV\d") & ~text.str.contains(
        _ONLY_ICD10
    )
    return versions.scatter(undecided.filter(rows[columns][undecided].select(is_older).to_series()), 9)


def _codes(rows: pl.DataFrame, source: Input, *fields: str) -> pl.DataFrame:
    columns = [
        name
        for name in rows.columns
        if ":" in name and name.partition(":")[0] in fields and rows[name].null_count() < rows.height
    ]
    version = _versions(rows, source, columns)
    context = rows.select("input", "patient", "stay_key", moment="date", version=version)
    cells = [
        context.with_columns(text=rows[name], is_main=name.startswith("main_diagnosis:")).drop_nulls("text")
        for name in columns
    ]
    codes = pl.concat([context.clear().with_columns(text=pl.lit(""), is_main=False), *cells])
    if codes["text"].str.contains(" ", literal=True).any():
        codes = codes.with_columns(pl.col("text").str.split(" ")).explode("text")
    return codes.filter(pl.col("text") != "")


def _contacts(rows: pl.DataFrame, source: Input, is_stay: pl.Expr) -> Iterator[Part]:
    length = pl.col("discharged") - pl.col("date")
    # Rows admitted on one day always merge into one stay, so the day can serve as its key.
    rows = rows.with_columns(
        stay_key=pl.when(is_stay).then(pl.col("date").dt.epoch("d").cast(pl.Int64)),
        coded=pl.when(length.is_between(timedelta(), LONGEST_STAY)).then("discharged").otherwise("date"),
    )
    stays = rows.filter(is_stay).select(
        "input", "patient", "stay_key", "discharged", admitted="date", inpatient=True
    )
    yield Stays(stays.with_columns(pl.col("admitted", "discharged").dt.date()))
    yield from _people(rows, source)
    diagnoses = _codes(rows, source, *_DIAGNOSES)
    yield Records(diagnoses, "register", "secondary", source.named("main_diagnosis", "diagnoses"))
    if source.columns["operations"]:
        yield Records(
            _codes(rows, source, "operations"), "operation", "procedure", source.named("operations")
        )


def _inpatient(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    return _contacts(rows, source, pl.col("date").is_not_null())


def _outpatient(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    return _contacts(rows.with_columns(discharged=pl.lit(None, pl.Datetime("us"))), source, pl.lit(False))


def _mixed(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    return _contacts(rows, source, pl.col("discharged").is_not_null())


def _drugs(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield from _people(rows, source)
    yield Records(
        rows.select("input", "patient", "quantity", moment="date", text="atc"),
        "ATC",
        "drug",
        source.named("atc"),
    )


def _deaths(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield People(
        rows.select(
            "input", "patient", "sex", aged_on="date", death_date="date", death_date_unknown="date_unknown"
        )
    )
    rows = rows.with_columns(stay_key=None, coded="date")
    yield Records(_codes(rows, source, "causes"), "register", "cause_of_death", source.named("causes"))


LAYOUTS = {
    "inpatient": Layout("inpatient", _CONTACT | _DISCHARGE, _inpatient),
    "outpatient": Layout("outpatient", _CONTACT, _outpatient),
    "drugs": Layout(
        "drugs",
        _PERSON
        | {
            # The day of prescribing is no stand-in: it can lie a year before the drug was collected.
            "date": Field("time", ("edatum",), required=True),
            "atc": Field("text", ("atc",), required=True),
            "quantity": Field("number", ("antal",)),
        },
        _drugs,
        rows_are_records=True,
    ),
    "deaths": Layout(
        "deaths",
        ID
        | SEX
        | {
            "date": Field("partial date", ("dodsdat",), required=True, marks="death_date"),
            "causes": Field("codes", ("ulorsak",), pattern=r"morsak\d+"),
        },
        _deaths,
    ),
}
# One file can hold both kinds of care. Its rows with a discharge date are the stays.
_BOTH_KINDS = Layout("inpatient and outpatient", _CONTACT | _DISCHARGE, _mixed)


def _listed(settings: Settings) -> dict[str, TableSettings]:
    return {name: getattr(settings, name) for name in LAYOUTS}


def are_listed(settings: Settings) -> bool:
    return any(listed.files for listed in _listed(settings).values())


def are_among(files: list[Path], settings: Settings) -> bool:
    """Whether registers stand beside a user's own table."""

    def is_register(path: Path) -> bool:
        try:
            return _register_of(path, _opened(path, settings), settings) is not None
        except UserError:
            return bool(_DELIVERED.search(path.name))

    return are_listed(settings) or any(map(is_register, files))


def describe(source: Source) -> None:
    source.visit_unit = "window"
    listed = _listed(source.settings)
    for name, layout in LAYOUTS.items():
        if listed[name].files:
            source.add_listed(layout, listed[name])
    for path in (path for path in source.ignored if path not in source.refused):
        try:
            # While this table is held, a compressed file is not unpacked again.
            table = _opened(path, source.settings)
        except UserError as error:
            if _DELIVERED.search(path.name) or not may_be_a_note(path):
                source.problems.append(
                    f"{error} If it is no register, list it under `ignore` in {FILE_NAME}."
                )
                source.refused.append(path)
            continue
        if register := _register_of(path, table, source.settings):
            _add_found(source, register, path)
    named = [path for path in source.unsupported if _DELIVERED.search(path.name) or _named(path)]
    source.problems += unsupported(source, named, "a register")
    _require_diagnoses(source)
    _choose_operations(source)


def _add_found(source: Source, register: str, path: Path) -> None:
    key = register.split()[0]
    listed = _listed(source.settings)[key]
    if not listed.files:
        source.add(LAYOUTS.get(register, _BOTH_KINDS), path, listed)
    elif table_name(path) not in {table_name(item.table.path) for item in source.inputs}:
        # One that has the name of a listed file is compared with it later, as any copy is.
        source.refused.append(path)
        source.problems.append(
            f"{path} looks like the register {key}, and would not be read. To read it, add it to "
            f"`{key}.files` in {FILE_NAME}. {IF_INTENDED}"
        )


def _choose_operations(source: Source) -> None:
    contacts = [item for item in source.inputs if "operations" in item.columns]
    if not source.reads("procedures"):
        for item in contacts:
            item.columns["operations"] = []
    elif contacts and not any(item.columns["operations"] for item in contacts):
        source.problems.append(
            f"No register in {source.folder} has a column op, so there are no procedures. If it has another "
            f"name, give it in {FILE_NAME} as inpatient.columns.operations."
        )


def _require_diagnoses(source: Source) -> None:
    contacts = [item for item in source.inputs if "diagnoses" in item.columns]
    for item in contacts:
        if not item.columns["main_diagnosis"] + item.columns["diagnoses"]:
            source.problems.append(
                f"{item.table.path} has no column hdia, dia1 or diagnos. If it has another name, give it in "
                f"{FILE_NAME} as {item.layout.name.split()[0]}.columns.diagnoses."
            )
        if not source.settings.external_causes:
            item.columns["external_causes"] = []
    if not contacts and not source.problems and not source.has_own_table:
        source.problems.append(
            f"{source.folder} holds no MIMIC-IV, OMOP or MEDS tables, and no register with diagnoses "
            f"(columns LopNr, INDATUM and HDIA). Describe other files in {FILE_NAME}."
        )


def _named(path: Path) -> list[str]:
    words = re.split(r"[\W_\d]+", table_name(path) or path.name.lower())
    return [name for name, word in _NAME_WORDS.items() if any(re.fullmatch(word, each) for each in words)]


def _fields(name: str, settings: Settings) -> dict[str, Field]:
    stated = {key: tuple(map(plain_name, names)) for key, names in _listed(settings)[name].columns.items()}
    return {
        key: replace(field, names=stated.get(key, ()) + field.names)
        for key, field in LAYOUTS[name].fields.items()
    }


def _opened(path: Path, settings: Settings) -> Table:
    fields = [field for name in LAYOUTS for field in _fields(name, settings).values()]
    return open_table(path, {column for field in fields for column in field.names})


def _register_of(path: Path, table: Table, settings: Settings) -> str | None:
    """The name decides where it can, so that a register that lacks a column is refused and not ignored."""

    def has(name: str, *keys: str) -> bool:
        fields = _fields(name, settings)
        return any(fields[key].match(table.columns) for key in keys if key in fields)

    # A register in parts is named by its folder.
    folder = next((each for each in path.parents if "=" not in each.name), path)
    own = (
        folder
        if re.fullmatch(r"(part|data)?([-_.]?\d.*)", table_name(path) or "") and not _named(path)
        else path
    )
    named, is_delivered = _named(own), _DELIVERED.search(own.name)
    if len(named) == 1 and is_delivered:
        return named[0]
    # A code book can carry a register's name too, and lists its columns one below the other.
    marks = ("id",), ("date",), ("main_diagnosis", "diagnoses", "atc", "causes")
    if may_be_a_note(path) and all(sum(has(name, *keys) for keys in marks) < 2 for name in LAYOUTS):
        return None
    if len(named) == 1 and has(named[0], "id", "date"):
        return named[0]
    if has("drugs", "atc") and has("drugs", "id", "date"):
        return "drugs"
    if has("inpatient", "main_diagnosis", "diagnoses") and has("inpatient", "discharged"):
        return _BOTH_KINDS.name
    if has("outpatient", "main_diagnosis", "diagnoses"):
        return "outpatient"
    return "deaths" if has("deaths", "date") else None

"""The Medical Event Data Standard: one table of events, whose codes say what each is."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.code_lists import ends_of
from ehrprep.reading.tables import open_table
from ehrprep.reasons import Reason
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
from ehrprep.sources.meds_codes import meanings
from ehrprep.sources.systems import records_by_system

_FIELDS = {
    "id": Field("id", ("subject_id", "patient_id"), required=True),
    "moment": Field("open time", ("time",), required=True),
    "code": Field("text", ("code",), required=True),
    "stay_key": Field("key", ("hadm_id", "visit_id", "visit_occurrence_id")),
    "discharged": Field("open time", ("end",)),
    "rank": Field("number", ("seq_num",)),
    "route": Field("text", ("route",)),
    "value": Field("number", ("numeric_value",)),
    "text_value": Field("text", ("text_value",)),
    "stated_unit": Field("text", ("unit",)),
}
_METADATA = pl.Schema({"code": pl.String(), "description": pl.String(), "parent_codes": pl.List(pl.String)})
_DESCRIPTION = "metadata/dataset.json"
_KIND, _SYSTEM = pl.col("kind"), pl.col("system")


def data_sets(files: Iterable[Path]) -> set[Path]:
    """The folders that hold both metadata and some of these files under data/."""
    folders = {folder for file in files for folder in file.parents if folder.name == "data"}
    return {folder.parent for folder in folders if (folder.parent / _DESCRIPTION).is_file()}


class _Events:
    def __init__(self, source: Source, are_tokens: bool) -> None:
        self.source, self.are_tokens = source, are_tokens
        self.metadata = _metadata(source)
        starts = [
            # A range is settled later, among all the codes of its system.
            f"{system}/{code if ends_of(system, code) == (code, code) else ''}"
            for system, codes in source.listed.items()
            for code in codes
        ]
        self._is_listed = pl.element().str.to_uppercase().str.contains(
            f"^(?:{'|'.join(map(pl.escape_regex, starts))})"
        ) & bool(starts)

    def meanings(self, codes: pl.Series) -> pl.DataFrame:
        """`answers_to` holds those of a code's names that the task lists."""
        rows = meanings(codes.unique().to_frame().join(self.metadata, on="code", how="left"), self.are_tokens)
        listed = pl.col("names").list.filter(self._is_listed).list.join("\n").replace("", None)
        return rows.with_columns(answers_to=listed).drop("names")

    def descriptions(self) -> pl.DataFrame:
        rows = self.meanings(self.metadata["code"]).filter(pl.col("description").str.strip_chars() != "")
        code = pl.when(_SYSTEM.str.starts_with("ICD")).then(pl.col("text").str.replace(".", "", literal=True))
        return rows.select("system", code=pl.coalesce(code, "text"), description="description")

    def parts(self, rows: pl.DataFrame, _: Input) -> Iterator[Part]:
        source = self.source
        rows = rows.join(self.meanings(rows["code"]), on="code", how="left")
        yield from _people_and_stays(rows)
        is_listed, is_timed = pl.col("answers_to").is_not_null(), pl.col("moment").is_not_null()
        has_value = pl.col("value").is_not_null()
        is_measured = has_value & (_KIND.is_null() | (_KIND == "other") | _SYSTEM.is_in(["SNOMED", "OMOP"]))
        wants_value = pl.lit("labs" in source.extra_tokens) | is_listed & source.keeps_every_value
        fates = {
            "result": is_measured & is_timed & wants_value,
            "code": _KIND.is_in(["diagnosis", "drug", "token"]) & ~is_measured,
            "procedure": (_KIND == "procedure") & (is_listed | ("procedures" in source.extra_tokens)),
            "listed": is_listed & is_timed,
            "kept": _KIND.is_in(["birth", "death", "sex", "admission", "discharge", "visit"]),
            "unasked": _KIND.is_not_null() | has_value | pl.col("text_value").is_not_null() | ~is_timed,
        }
        fate = pl.coalesce(
            *(pl.when(fits).then(pl.lit(name)) for name, fits in fates.items()), pl.lit("lost")
        )
        rows = rows.with_columns(fate=fate)
        yield from _codes(rows.filter(fate="code"))
        yield from _procedures(rows.filter(fate="procedure"))
        unit = pl.coalesce("unit", "stated_unit")
        yield Results(
            rows.filter(fate="result").with_columns(version="system", unit=unit, stored="moment"), "code"
        )
        listed = rows.filter(fate="listed").with_columns(version=pl.lit("MEDS"), text="code")
        yield Records(listed, "as written", "secondary", "code", is_for_lists=True)
        fate = pl.col("fate")
        yield counted("kept as a birth, death, sex, admission or discharge", rows, fate == "kept", kept=True)
        yield counted(Reason.UNASKED, rows, fate == "unasked")
        yield counted("a code of no kind that is known", rows, fate == "lost")


def _people_and_stays(rows: pl.DataFrame) -> Iterator[Part]:
    def moment_of(*kinds: str) -> pl.Expr:
        return pl.when(_KIND.is_in(kinds)).then("moment")

    yield People(
        rows.filter(_KIND.is_in(["birth", "death", "sex"])).select(
            "input",
            "patient",
            sex=pl.when(_KIND == "sex").then(pl.col("text").str.to_uppercase()),
            birth_date=moment_of("birth"),
            death_date=moment_of("death"),
        )
    )
    yield Stays(
        rows.filter(_KIND.is_in(["admission", "discharge", "visit"]), pl.col("moment").is_not_null()).select(
            "input",
            "patient",
            "stay_key",
            admitted=moment_of("admission", "visit"),
            discharged=pl.coalesce(moment_of("discharge"), "discharged"),
            inpatient=_KIND != "visit",
        )
    )


def _codes(rows: pl.DataFrame) -> Iterator[Part]:
    """A drug with no class is kept under its own code if that is RxNorm, or if the task lists it."""
    is_rxnorm = _SYSTEM == "RXNORM"
    own_code = pl.when(is_rxnorm).then("RXNORM/" + pl.col("text"))
    rows = rows.with_columns(
        is_main=pl.col("rank").eq_missing(1),
        fallback=pl.coalesce(
            own_code, pl.when(pl.col("answers_to").is_not_null()).then("MEDS/" + pl.col("code"))
        ),
        system=_SYSTEM.replace("RXNORM", "DRUG"),
        text=pl.when(is_rxnorm).then(pl.coalesce("description", "code")).otherwise("text"),
    )
    yield from records_by_system(rows, "code")


def _procedures(rows: pl.DataFrame) -> Iterator[Part]:
    version = _SYSTEM.replace({"ICD9PROC": "9", "ICD10PCS": "10"})
    rows, is_icd = rows.with_columns(version=version), _SYSTEM.str.starts_with("ICD")
    yield Records(rows.filter(is_icd), "ICD procedure", "procedure", "code")
    yield Records(rows.filter(~is_icd), "as written", "procedure", "code")


def _metadata(source: Source) -> pl.DataFrame:
    parts = [pl.DataFrame(schema=_METADATA)]
    for path in (path for path in source.files if path.match("metadata/codes.parquet")):
        table = open_table(path)
        if "code" in (columns := [name for name in _METADATA if name in table.columns]):
            source.lookups.append(path)
            parts += [
                batch.cast({name: _METADATA[name] for name in columns}) for batch in table.batches(columns)
            ]
    parents = pl.col("parent_codes").explode().drop_nulls().unique()
    return (
        pl.concat(parts, how="diagonal")
        .drop_nulls("code")
        .group_by("code")
        .agg(pl.min("description"), parents)
    )


def _is_our_export(data_set: Path) -> bool:
    path = data_set / _DESCRIPTION
    try:
        return bool(json.loads(path.read_bytes()).get("etl_name") == "ehrprep")
    except (ValueError, AttributeError):
        raise UserError(f"{path} is not a JSON object. Copy it again.") from None


def _is_shard(source: Source, path: Path, roots: set[Path]) -> bool:
    folders = {source.folder.name, *source.name_of(path).split("/")}
    is_data = any(root / "data" in path.parents for root in roots) if roots else "data" in folders
    return path.suffix == ".parquet" and is_data and not {"metadata", "labels"} & folders


def describe(source: Source) -> None:
    found = data_sets(source.files)
    # A pipeline's stages may be data sets of their own, inside the finished one.
    roots = {root for root in found if found.isdisjoint(root.parents)}
    if source.listed and "labs" in source.extra_tokens:
        source.searched = [*source.searched, "labs"]
    source.lookups += [root / _DESCRIPTION for root in sorted(roots)]
    events = _Events(source, any(map(_is_our_export, roots)))
    source.descriptions.append(events.descriptions())
    layout = Layout("data", _FIELDS, events.parts, rows_are_records=True, holds_diagnoses=True)
    is_listed = layout.name in source.settings.tables
    paths = (
        source.named_files("data")
        if is_listed
        else [path for path in source.ignored if _is_shard(source, path, roots)]
    )
    stages = (path for path in source.files if roots.intersection(path.parents))
    source.left_out |= {path for path in stages if not any(root / "data" in path.parents for root in roots)}
    source.add_parts(layout, paths, {layout.name}, "tables.data")
    if not paths and not source.problems:
        source.problems.append(f"{source.folder} has no Parquet files under data/.")
    has_stays = any(
        "admission" in events.meanings(batch["code"].unique().cast(pl.String))["kind"]
        for item in source.inputs
        if item.layout is layout
        for batch in item.table.batches(["code"])
    )
    source.visit_unit = "stay" if has_stays else "window"

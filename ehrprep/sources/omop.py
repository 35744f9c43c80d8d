"""The OMOP Common Data Model, 5.3 and 5.4, with or without its vocabulary tables."""

from collections.abc import Iterator

import polars as pl

from ehrcommon.code_shapes import atc
from ehrprep.reading.dates import FIRST_BIRTH_YEAR
from ehrprep.reading.tables import given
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
from ehrprep.sources.omop_vocabulary import COLUMNS, Vocabulary

_PERSON = {"id": Field("id", ("person_id",), required=True)}
_SEXES = {8507: "M", 8532: "F"}
# The statuses primary admission diagnosis, primary diagnosis and primary discharge diagnosis.
_MAIN_STATUSES = [32901, 32902, 32903]
_SECONDARY_STATUSES = [32907, 32908, 32909, 32910]
# Older data marks a main diagnosis by its type.
_MAIN_TYPES = [44786627, 38000183, 38000184, 38000199, 38000200]
_CAUSE_OF_DEATH_STATUSES = [32891, 32894, 32895, 32897, 32911]
# A condition to be diagnosed by a procedure, and a preliminary diagnosis, today and in older data.
_UNCONFIRMED_STATUSES = [32892, 32899, 4033240]
# No standard status says "ruled out", so only the source's own word can.
_RULED_OUT = r"(?i)\b(ruled?\W?out|r/o|refuted|excluded|entered.in.error)\b"
# No, as SNOMED and LOINC have it, absent, and negative.
_DENIALS = [4188540, 45878245, 4132135, 9189]
# The dot stands after the category, unlike those of the Read codes G30..00 and G30z.00.
_LIKE_ICD = r"(?i)^([A-Z\d]{1,7}|([A-Z\d]{1,3}|E\d{3})[.,][A-Z\d]{1,4})$"
_TEXT = pl.col("text")
_HAS_CONCEPT = pl.any_horizontal(pl.col("concept_id", "source_concept_id").is_not_null())


def _when(prefix: str, required: bool = True) -> Field:
    return Field("time", (f"{prefix}_date", f"{prefix}_datetime"), required, first_decides_day=True)


def _coded(prefix: str, text: Field | None = None) -> dict[str, Field]:
    return {
        "concept_id": Field("key", (f"{prefix}_concept_id",)),
        "source_concept_id": Field("key", (f"{prefix}_source_concept_id",)),
        "text": text or Field("text", (f"{prefix}_source_value",)),
    }


def _record(prefix: str, dated_by: str, text: Field | None = None) -> dict[str, Field]:
    in_visit = {"stay_key": Field("key", ("visit_occurrence_id",)), "moment": _when(dated_by)}
    return _PERSON | in_visit | _coded(prefix, text)


def _cleaned(rows: pl.DataFrame) -> pl.DataFrame:
    """Concept 0 means none."""
    return rows.with_columns(pl.col("^.*concept_id$").replace(0, None), text=given(rows["text"]))


def _column(source: Input) -> str:
    return source.named("concept_id", "text")


def _person(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    year, month, day = (pl.col(part).cast(pl.Int32, strict=False) for part in ("year", "month", "day"))
    # A year such as 0 or 1 stands for an unknown one.
    year = pl.when(year >= FIRST_BIRTH_YEAR).then(year)
    birth = pl.concat_str(year, month.fill_null(1), day.fill_null(1), separator="-")
    yield People(
        rows.select(
            "input",
            "patient",
            sex=pl.col("gender").replace_strict(_SEXES, default=None),
            birth_date=birth.str.to_date("%Y-%m-%d", strict=False),
            birth_date_unknown=pl.when(month.is_null())
            .then(pl.lit("month"))
            .when(day.is_null())
            .then(pl.lit("day")),
        )
    )


def _periods(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    yield People(rows)


def _visits(rows: pl.DataFrame, _: Input) -> Iterator[Part]:
    """A visit from 08:30 whose end has only that date does not end before it starts."""
    lacks_time = pl.col("discharged") == pl.col("admitted").dt.truncate("1d")
    yield Stays(rows.with_columns(discharged=pl.when(lacks_time).then("admitted").otherwise("discharged")))


def _as_diagnoses(rows: pl.DataFrame, source: Input, is_like_icd: pl.Expr | None = None) -> pl.DataFrame:
    """Other text is one spelling, however many ways it is written in."""
    is_like_icd = _TEXT.str.contains(_LIKE_ICD) if is_like_icd is None else is_like_icd
    return rows.with_columns(
        text=pl.when(is_like_icd).then(_TEXT).when(_TEXT.is_not_null()).then(pl.lit("free text")),
        version=pl.lit(source.settings.icd_version, pl.String),
    )


def _conditions(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    def has_status(statuses: list[int]) -> pl.Expr:
        return pl.col("status").is_in(statuses).fill_null(False)

    is_doubted = has_status(_UNCONFIRMED_STATUSES) | pl.col("status_text").str.contains(_RULED_OUT)
    held = _as_diagnoses(_cleaned(rows), source).filter(~is_doubted.fill_null(False))
    yield counted("a diagnosis that was ruled out or only suspected", rows, is_doubted)
    has_main_type = pl.any_horizontal(pl.col("status", "type").is_in(_MAIN_TYPES + _MAIN_STATUSES))
    is_main = has_main_type.fill_null(False) & ~has_status(_SECONDARY_STATUSES)
    is_cause = has_status(_CAUSE_OF_DEATH_STATUSES)
    diagnoses = held.filter(~is_cause).with_columns(is_main=is_main)
    yield Records(diagnoses, "ICD or free text", "secondary", _column(source))
    yield Records(held.filter(is_cause), "ICD or free text", "cause_of_death", _column(source))


def _observations(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    """Billed codes such as Z99.2 stand here. So do DRGs and local items, whose bare digits are no ICD-9."""
    is_denied = pl.col("answer").is_in(_DENIALS).fill_null(False)
    held = _cleaned(rows).filter(~is_denied)
    is_like_icd = _TEXT.str.contains(_LIKE_ICD) & _TEXT.str.contains(r"(?i)^([A-Z]\d\d|\d{3}\.)")
    is_coded = (_HAS_CONCEPT | is_like_icd).fill_null(False)
    coded = held.filter(is_coded)
    yield counted(Reason.DENIED, rows, is_denied)
    yield counted(Reason.UNCODED, held, ~is_coded)
    yield Records(_as_diagnoses(coded, source, is_like_icd), "ICD or free text", "secondary", _column(source))


def _deaths(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    yield People(rows)
    causes = _cleaned(rows).filter(_HAS_CONCEPT | _TEXT.is_not_null()).with_columns(moment="death_date")
    yield Records(_as_diagnoses(causes, source), "ICD or free text", "cause_of_death", _column(source))


def _drugs(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    rows = _cleaned(rows)
    is_atc = _TEXT.str.contains(f"^{atc(4)}$").fill_null(False)
    yield Records(rows.filter(is_atc).drop("route"), "ATC", "drug", _column(source))
    ndc = pl.when(_TEXT.str.contains(r"^[\d-]{8,13}$")).then(_TEXT)
    yield Records(rows.filter(~is_atc).with_columns(ndc=ndc), "product", "drug", _column(source))


def _moved_diagnosis() -> pl.Expr:
    """The ICD code of a diagnosis that the conversion has moved here, for a source with no vocabulary."""
    code = _TEXT.str.replace(".", "", literal=True)
    return (
        pl.when(_TEXT.str.contains(r"^(Z\d|R[7-9])\d\.?\d{1,3}$"))
        .then("ICD10/" + code)
        .when(_TEXT.str.contains(r"^(V\d\d\.?|79[0-6]\.)\d\d?$"))
        .then("ICD9/" + code)
    )


def _procedures(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    """Seven digits that do not start with a zero may be SNOMED, and four without a dot a local item."""
    like_10 = _TEXT.str.contains(r"^[0-9A-HJ-NP-Z]{7}$") & _TEXT.str.contains(r"^0|[A-Z]")
    like_9 = _TEXT.str.contains(r"^\d\d\.?\d\d?$" if source.settings.icd_version == "9" else r"^\d\d\.\d\d?$")
    version = pl.when(like_10).then(pl.lit("10")).when(like_9).then(pl.lit("9"))
    rows = _cleaned(rows).with_columns(
        version=version, text=pl.when(like_9 | like_10).then(_TEXT), answers_to=_moved_diagnosis()
    )
    yield Records(rows, "ICD procedure", "procedure", _column(source))


def _measurements(rows: pl.DataFrame, source: Input) -> Iterator[Part]:
    """A test without a number gives no token, and a phenotype can still ask whether it was done."""
    concept = pl.coalesce("concept_id", "source_concept_id").cast(pl.String)
    rows = _cleaned(rows).with_columns(
        text=pl.coalesce(concept, _TEXT),
        version=pl.when(_HAS_CONCEPT).then(pl.lit("OMOP")).otherwise(pl.lit("LAB")),
        unit=pl.coalesce("OMOP/" + pl.col("unit_concept_id").cast(pl.String), "unit"),
        stored="moment",
        answers_to=_moved_diagnosis(),
    )
    has_value = pl.col("value").is_not_null()
    yield Results(rows.filter(has_value), _column(source))
    yield Records(rows.filter(~has_value), "as written", "procedure", _column(source), is_for_lists=True)


_PEOPLE = Layout(
    "person",
    _PERSON
    | {"gender": Field("key", ("gender_concept_id",))}
    # As a number, a spreadsheet's 1,950 would have a decimal comma.
    | {part: Field("key", (f"{part}_of_birth",)) for part in ("year", "month", "day")},
    _person,
    lists_everyone=True,
)
_VISITS = Layout(
    "visit_occurrence",
    _PERSON
    | {
        "stay_key": Field("key", ("visit_occurrence_id",), required=True),
        "admitted": _when("visit_start"),
        "discharged": _when("visit_end", required=False),
        "visit_concept": Field("key", ("visit_concept_id",)),
    },
    _visits,
)
_CONDITIONS = Layout(
    "condition_occurrence",
    _record("condition", "condition_start", Field("code", ("condition_source_value",)))
    | {
        "status": Field("key", ("condition_status_concept_id",)),
        "status_text": Field("text", ("condition_status_source_value",)),
        "type": Field("key", ("condition_type_concept_id",)),
    },
    _conditions,
    rows_are_records=True,
    holds_diagnoses=True,
)
_OPTIONAL = (
    Layout(
        "drug_exposure",
        _record("drug", "drug_exposure_start") | {"route": Field("text", ("route_source_value",))},
        _drugs,
        rows_are_records=True,
    ),
    Layout(
        "observation",
        _record("observation", "observation") | {"answer": Field("key", ("value_as_concept_id",))},
        _observations,
        rows_are_records=True,
        leaves_out=(Reason.DENIED, Reason.UNCODED),
    ),
    Layout("death", _PERSON | {"death_date": _when("death")} | _coded("cause"), _deaths),
    Layout(
        "observation_period",
        _PERSON
        | {
            "observed_from": Field("time", ("observation_period_start_date",), required=True),
            "observed_until": Field("open time", ("observation_period_end_date",), required=True),
        },
        _periods,
        # A period is no record, so nothing is lost with that of someone who is not in the data.
        leaves_out=(Reason.NO_SUCH_PERSON,),
    ),
)
_PROCEDURES = Layout(
    "procedure_occurrence", _record("procedure", "procedure"), _procedures, True, is_on_request=True
)
_MEASUREMENTS = Layout(
    "measurement",
    _record("measurement", "measurement")
    | {
        "value": Field("number", ("value_as_number",)),
        "unit": Field("text", ("unit_source_value",)),
        "unit_concept_id": Field("key", ("unit_concept_id",)),
    },
    _measurements,
    rows_are_records=True,
    is_on_request=True,
)


def describe(source: Source) -> None:
    paths = {name: source.named_files(name) for name in COLUMNS}
    source.lookups += [path for files in paths.values() for path in files]
    source.vocabulary = Vocabulary.opened(paths, source.settings.max_unreadable_share)
    source.add_named(_PEOPLE, required=True)
    source.inputs.sort(key=lambda item: not item.layout.lists_everyone)
    source.add_named(_VISITS, required=source.settings.visits != "windows")
    source.add_named(_CONDITIONS, required=True)
    for layout in _OPTIONAL:
        source.add_named(layout)
    source.table_names |= {_PROCEDURES.name, _MEASUREMENTS.name}
    if source.reads("procedures") or source.seeks_moved_diagnoses:
        source.add_named(_PROCEDURES, required="procedures" in source.extra_tokens)
    if source.reads("labs") or source.seeks_moved_diagnoses:
        source.add_named(_MEASUREMENTS, required="labs" in source.extra_tokens)
    for item in source.inputs:
        if "concept_id" in item.columns and item.layout.rows_are_records and not _column(item):
            names = " or ".join(item.layout.fields[field].names[0] for field in ("concept_id", "text"))
            source.problems.append(f"{item.table.path} has no column {names}.")

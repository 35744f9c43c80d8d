"""A simulated OMOP source beside an invented vocabulary of the size of a download from Athena."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import Bench
from ehrcommon.folders import replacing_folder

CONCEPTS, PERSONS, VISITS_A_PERSON, CODES_A_VISIT = 6_000_000, 20_000, 10, 3
# Standard concepts form one tree of this breadth. With seven levels, that gives 40 million ancestor rows.
CHILDREN = 12
ICD_CONCEPTS, CONCEPTS_IN_USE = 100_000, 20_000
RELATIONSHIPS = ["Maps to", "Mapped from", "Is a", "Subsumes", "Has ingredient", "Has dose form"]
FIRST_ID = 1_000_000
_ROWS_IN_BATCH = 500_000
_NUMBER = pl.col("number")
_IS_ICD = _NUMBER >= CONCEPTS - ICD_CONCEPTS
_VALID = {"valid_start_date": 19700101, "valid_end_date": 20991231, "invalid_reason": None}


def athena(bench: Bench) -> None:
    """A cold build and a cached one. The records are random, and predict nothing."""
    source = bench.folder / "omop-athena"
    if not source.exists():
        write_source(source)
    shutil.rmtree(bench.folder / "athena-cohorts", ignore_errors=True)
    for task in ("hf", "pls"):
        bench.time(f"ehrprep build-cohort --task {task} --source {source.name} --out athena-cohorts/{task}")


def write_source(out: Path) -> None:
    with replacing_folder(out, "benchmark") as folder:
        _write_vocabulary(folder / "CONCEPT.csv", _concepts)
        _write_vocabulary(folder / "CONCEPT_RELATIONSHIP.csv", _relationships)
        _write_vocabulary(folder / "CONCEPT_ANCESTOR.csv", _ancestors)
        for name, rows in _records(np.random.default_rng(0)).items():
            rows.write_csv(folder / f"{name}.csv")


def _write_vocabulary(path: Path, rows_of: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for start in range(0, CONCEPTS, _ROWS_IN_BATCH):
            rows = rows_of(pl.select(number=pl.int_range(start, start + _ROWS_IN_BATCH)))
            rows.write_csv(file, separator="\t", include_header=not start, quote_style="never")


def _concepts(numbers: pl.DataFrame) -> pl.DataFrame:
    icd = _NUMBER - (CONCEPTS - ICD_CONCEPTS)
    letter = pl.lit("ABCDEFGIJK").str.slice(icd % 10, 1)
    icd_code = pl.format("{}{}.{}", letter, (icd // 10 % 100).cast(pl.String).str.zfill(2), icd // 1000)
    return numbers.select(
        concept_id=_NUMBER + FIRST_ID,
        concept_name=pl.format("An invented concept with a name of the usual length, number {}", _NUMBER),
        domain_id=pl.lit("Condition"),
        vocabulary_id=pl.when(_IS_ICD).then(pl.lit("ICD10CM")).otherwise(pl.lit("SNOMED")),
        concept_class_id=pl.lit("Disorder"),
        standard_concept=pl.when(~_IS_ICD).then(pl.lit("S")),
        concept_code=pl.when(_IS_ICD).then(icd_code).otherwise(_NUMBER.cast(pl.String)),
        **_VALID,
    )


def _standard(number: pl.Expr) -> pl.Expr:
    """The concept that another maps to."""
    return number * 7919 % (CONCEPTS - ICD_CONCEPTS)


def _relationships(numbers: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        numbers.select(
            concept_id_1=_NUMBER + FIRST_ID,
            concept_id_2=pl.when(_IS_ICD | (turn > 0)).then(_standard(_NUMBER + turn)).otherwise(_NUMBER)
            + FIRST_ID,
            relationship_id=pl.lit(relationship),
            **_VALID,
        )
        for turn, relationship in enumerate(RELATIONSHIPS)
    )


def _ancestors(numbers: pl.DataFrame) -> pl.DataFrame:
    pairs = numbers.filter(~_IS_ICD).with_columns(above=_NUMBER)
    levels: list[pl.DataFrame] = []
    while pairs.height:
        levels.append(
            pairs.select(
                ancestor_concept_id=pl.col("above") + FIRST_ID,
                descendant_concept_id=_NUMBER + FIRST_ID,
                min_levels_of_separation=len(levels),
                max_levels_of_separation=len(levels),
            )
        )
        pairs = pairs.filter(pl.col("above") > 0).with_columns(above=(pl.col("above") - 1) // CHILDREN)
    return pl.concat(levels)


def _records(rng: np.random.Generator) -> dict[str, pl.DataFrame]:
    persons, count = np.arange(PERSONS) + 1, PERSONS * VISITS_A_PERSON
    starts = np.datetime64("2005-01-01") + rng.integers(15 * 365, size=count)
    visits = pl.DataFrame(
        {
            "person_id": np.repeat(persons, VISITS_A_PERSON),
            "visit_occurrence_id": np.arange(count) + 1,
            "visit_start_date": starts,
            "visit_end_date": starts + rng.geometric(1 / 4, count),
        }
    ).with_columns(visit_concept_id=9201)
    coded = visits[np.repeat(np.arange(count), CODES_A_VISIT)]
    number = CONCEPTS - ICD_CONCEPTS + rng.integers(CONCEPTS_IN_USE, size=coded.height)
    conditions = coded.with_columns(number=number).select(
        "person_id",
        "visit_occurrence_id",
        condition_start_date="visit_start_date",
        condition_concept_id=_standard(_NUMBER) + FIRST_ID,
        # A fifth of the codes have only a standard concept, and get an ICD code through the vocabulary.
        condition_source_concept_id=pl.when(_NUMBER // 10 % 5 != 4).then(_NUMBER + FIRST_ID).otherwise(0),
    )
    people = {
        "person_id": persons,
        "gender_concept_id": rng.choice([8507, 8532], PERSONS),
        "year_of_birth": rng.integers(1930, 1980, PERSONS),
    }
    return {"person": pl.DataFrame(people), "visit_occurrence": visits, "condition_occurrence": conditions}

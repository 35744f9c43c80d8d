"""The part of an OMOP vocabulary that the data use, as tables. Each file is filtered batch by batch."""

from collections.abc import Iterator

import polars as pl
from duckdb import DuckDBPyConnection

from ehrprep.database import load, run
from ehrprep.sources.omop_vocabulary import Vocabulary
from ehrprep.sources.systems import system_name

# Their maps let a record in SNOMED answer to a list of ICD codes.
_MAPPED_ICD = ["ICD9CM", "ICD10", "ICD10CM"]
# Inpatient visit, and emergency room and inpatient visit.
_INPATIENT_VISITS = [9201, 262]


def load_vocabulary(connection: DuckDBPyConnection, vocabulary: Vocabulary) -> None:
    """Each table shows which rows of the next `staged_entries` need, so `concept` is read twice."""
    used = run(connection, "codes/omop_used").table("omop_used").pl().to_series()
    is_icd = pl.col("vocabulary").is_in(_MAPPED_ICD)
    ids = vocabulary.batches("concept", pl.lit(True), only=("concept_id", "vocabulary"))
    _load_batches(connection, "omop_ids", (rows.select("concept_id", is_icd=is_icd) for rows in ids))
    mapped = pl.concat([used, _column(connection, "omop_ids", "concept_id", "is_icd")])

    is_map = (pl.col("relationship") == "Maps to") & pl.col("invalid_reason").is_null()
    maps = vocabulary.batches("concept_relationship", _among("concept_id", mapped))
    _load_batches(
        connection, "omop_maps", (rows.filter(is_map).select("concept_id", "target") for rows in maps)
    )
    standard = pl.concat([used, _column(connection, "omop_maps", "target")]).unique()

    is_needed = _among("descendant", standard) | pl.col("ancestor").is_in(_INPATIENT_VISITS)
    _load_batches(connection, "omop_ancestors", vocabulary.batches("concept_ancestor", is_needed))
    named = pl.concat([mapped, standard, _column(connection, "omop_ancestors", "ancestor")]).unique()

    system = system_name(pl.col("vocabulary"))
    concepts = (
        rows.with_columns(system=system, is_mapped_icd=is_icd)
        for rows in vocabulary.batches("concept", _among("concept_id", named))
    )
    _load_batches(connection, "omop_concept_rows", concepts)


def _among(column: str, ids: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(ids.implode())


def _column(connection: DuckDBPyConnection, table: str, column: str, where: str = "true") -> pl.Series:
    return connection.table(table).filter(where).select(column).distinct().pl().to_series()


def _load_batches(connection: DuckDBPyConnection, table: str, batches: Iterator[pl.DataFrame]) -> None:
    load(connection, table, next(batches))
    for rows in batches:
        connection.from_arrow(rows.to_arrow()).insert_into(table)

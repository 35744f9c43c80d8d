"""What each distinct spelling of a code or drug means."""

from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from ehrcommon import code_shapes
from ehrcommon.errors import UserError
from ehrprep import drugs, icd
from ehrprep.database import bind, load, run
from ehrprep.ingest.ledger import Fate, Ledger
from ehrprep.ingest.vocabulary import load_vocabulary
from ehrprep.reasons import Reason

SHAPES = {
    "atc_shape": code_shapes.atc(1),
    "atc_subgroup_shape": code_shapes.atc(3),
    "icd9_shape": code_shapes.ICD9,
    "icd10_shape": code_shapes.ICD10,
    "swedish_icd9_shape": code_shapes.SWEDISH_ICD9,
    "swedish_icd10_shape": code_shapes.SWEDISH_ICD10,
    "numeric_icd_shape": code_shapes.NUMERIC_ICD,
}


def read_codes(
    connection: DuckDBPyConnection,
    entries: pl.DataFrame,
    ledger: Ledger,
    drug_map: Path | None = None,
    ndc_directory: Path | None = None,
) -> None:
    """Makes `entry_concepts`, `concepts`, `aliases` and `coded_ingredients`, and counts the unread."""
    load(connection, "staged_entries", entries)
    load_vocabulary(connection, ledger.source.vocabulary)
    run(connection, "codes/omop_lineage")
    # Nothing reads it again, and its memory is needed.
    connection.execute("DROP TABLE omop_concept_rows")
    run(connection, "codes/omop_spellings", "codes/icd_equivalents")
    products = connection.table("entries").filter("notation = 'product'").pl().rename({"text": "drug"})
    classified = drugs.classify(products, drug_map, ndc_directory)
    load(
        connection,
        "named_products",
        classified.select("entry", "carrier", "atc", "ingredients_atc", "method"),
    )
    load(connection, "icd_codes", icd.descriptions().select("system", "code"))
    bind(connection, external_causes=ledger.source.settings.external_causes, **SHAPES)
    run(
        connection, "codes/icd_readings", "codes/register_readings", "codes/omop_drugs", "codes/drug_readings"
    )
    run(connection, "codes/procedure_readings", "codes/aliases", "codes/concepts", "codes/omop_aliases")
    load(connection, "combination_codes", drugs.combination_codes())
    run(connection, "codes/ingredients")

    for number, column in run(connection, "codes/lost_zeros").fetchall():
        raise UserError(
            f"{ledger.source.inputs[number].table.path}, column {column}: ICD-9 codes have lost their "
            "leading zeros, as happens in a spreadsheet. Export the file again with codes as text."
        )
    for number, column, reason, fault, rows in run(connection, "codes/unread_counts").fetchall():
        ledger.count(ledger.records_of(number), Fate(Reason.named(reason), False, fault, column), rows)

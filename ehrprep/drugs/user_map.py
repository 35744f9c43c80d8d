"""The user's own table from NDC or name to ATC."""

from pathlib import Path

import polars as pl

from ehrcommon.code_shapes import ATC_MAIN_GROUP, atc
from ehrcommon.errors import UserError
from ehrprep.drugs.names import words
from ehrprep.drugs.ndc import PRODUCT_DIGITS, padded_ndc
from ehrprep.reading.tables import open_table, refuse_first

NAME_COLUMNS = ("drug", "drug_name", "name")
# Where a row fills several, the first wins. ndc_map numbers its columns by level: atc5 has seven characters.
CODE_COLUMNS = ("atc", "atc_code", "atc5", "atc4", "atc_class", "atc3")
ATC_CODE = f"^{atc(3, ATC_MAIN_GROUP)}$"
# What Windows-1252 has beyond ASCII. From a file in that encoding, each arrives as U+FFFD.
WESTERN_LETTER = r"[\u00A0-\u00FFŠšŒœŽžŸ]"


def ascii_words(name: pl.Expr) -> pl.Expr:
    """The same for `Kåvepenin` whether it was saved as UTF-8 or as Windows-1252."""
    return words(name.str.normalize("NFC").str.replace_all(WESTERN_LETTER, " "))


def read_drug_map(path: Path) -> pl.DataFrame:
    """One row for each `ndc` or `name` and each of its codes."""
    table = open_table(path, expect={"ndc", *NAME_COLUMNS, *CODE_COLUMNS})
    keys = [column for column in ("ndc", *NAME_COLUMNS) if column in table.columns]
    code_columns = [column for column in CODE_COLUMNS if column in table.columns]
    if not keys or not code_columns:
        raise UserError(
            f"{path} needs a column that names the product (ndc, {', '.join(NAME_COLUMNS)}) "
            f"and one with its class ({', '.join(CODE_COLUMNS)})."
        )
    rows = (
        table.read(keys + code_columns)
        .with_columns(pl.lit(None, pl.String).alias(key) for key in ("ndc", *NAME_COLUMNS) if key not in keys)
        .with_row_index("row")
        .with_columns(pl.col(code_columns).str.to_uppercase().str.extract_all(r"[^\s,;|]+"))
    )
    for column in code_columns:
        wrong = rows.select("row", column).explode(column).filter(~pl.col(column).str.contains(ATC_CODE))
        problem = "this is not an ATC code of four, five or seven characters, such as C03C, C03CA or C03CA01."
        refuse_first(table, wrong["row"], column, problem)
    rows = rows.select(
        "row",
        written="ndc",
        ndc=padded_ndc(pl.col("ndc")),
        name=pl.coalesce(NAME_COLUMNS),
        code=pl.coalesce(code_columns),
    ).drop_nulls("code")
    wrong = rows.filter(pl.col("ndc").is_null() & pl.col("written").str.contains("[^-.0]"))
    problem = (
        "this is not an NDC, such as 00002080001 or 0002-0800-01. In a spreadsheet, format NDCs as text."
    )
    refuse_first(table, wrong["row"], "ndc", problem)
    rows = rows.filter(pl.col("ndc").is_not_null() | pl.col("name").is_not_null())
    if rows.is_empty():
        raise UserError(f"{path} has no row with both a product and an ATC code.")
    return rows.select("ndc", "name", "code").explode("code").drop_nulls("code").unique()


def find_in_map(products: pl.DataFrame, drug_map: pl.DataFrame) -> pl.DataFrame:
    """Each product's codes under its package's NDC, else its product's NDC, else its name."""
    keys = [
        (pl.col("ndc"), pl.col("ndc")),
        (pl.col("ndc").str.head(PRODUCT_DIGITS), pl.col("ndc")),
        (words(pl.col("drug")), words(pl.col("name"))),
        (ascii_words(pl.col("drug")), ascii_words(pl.col("name"))),
    ]
    matches = pl.concat(
        products.select("row", "kind", key=key, rank=rank).join(
            drug_map.select("code", key=listed).unique(), on="key"
        )
        for rank, (key, listed) in enumerate(keys)
    )
    return matches.filter(pl.col("rank") == pl.col("rank").min().over("row")).select("row", "kind", "code")

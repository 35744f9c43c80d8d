"""National Drug Codes, and the FDA's directory of them."""

from pathlib import Path

import polars as pl

from ehrprep.reading.tables import open_table

PRODUCT_DIGITS = 9
DIRECTORY_COLUMNS = [
    "productndc",
    "proprietaryname",
    "nonproprietaryname",
    "substancename",
    "routename",
    "active_numerator_strength",
    "active_ingred_unit",
]


def padded_ndc(text: pl.Expr) -> pl.Expr:
    """Eleven digits for a package, nine for a product such as `0002-0800`, null for anything else."""
    text = text.str.strip_chars().str.replace(r"\.0+$", "")
    parts = text.str.split_exact("-", 2).struct
    dashed = pl.concat_str(
        (parts[index].str.zfill(width) for index, width in enumerate((5, 4, 2))), ignore_nulls=True
    )
    return (
        pl.when(text.str.contains(r"^[0-]*$"))
        .then(None)
        .when(text.str.contains(r"^[0-9]{1,11}$"))
        .then(text.str.zfill(11))
        .when(text.str.contains(r"^[0-9]{1,5}-[0-9]{1,4}(-[0-9]{1,2})?$"))
        .then(dashed)
    )


def read_directory(path: Path) -> pl.DataFrame:
    """One row a product: its code, ingredients, brand, route and strength."""
    table = open_table(path, expect={"productndc", "substancename"}, bare_tabs=True)
    return (
        table.read(DIRECTORY_COLUMNS)
        .select(
            product_ndc=padded_ndc(pl.col("productndc")),
            # Kits have no substances, and either field may be misspelt or name only a dye.
            ingredients=pl.concat_str(
                "substancename", "nonproprietaryname", separator="; ", ignore_nulls=True
            ),
            brand="proprietaryname",
            labelled_route="routename",
            labelled_strength=pl.col("active_numerator_strength") + pl.col("active_ingred_unit"),
        )
        .drop_nulls("product_ndc")
        .unique("product_ndc", keep="last", maintain_order=True)
    )

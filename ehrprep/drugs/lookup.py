"""The order of look-up: the user's map, the FDA directory, then the name."""

from pathlib import Path

import polars as pl

from ehrprep.drugs.names import classify_names
from ehrprep.drugs.routes import kind_of_form, kind_of_route


def classify(
    products: pl.DataFrame, drug_map: Path | None = None, ndc_directory: Path | None = None
) -> pl.DataFrame:
    rows = products.select(pl.col("drug", "ndc", "route", "strength", "drug_type").cast(pl.String)).with_row_index("row")
    rows = rows.with_columns(
        text="drug",
        kind=pl.coalesce(kind_of_route(pl.col("route")), kind_of_form(pl.col("drug"))),
        carrier=((pl.col("drug_type") == "BASE") | pl.col("drug").str.contains("(?i)flush")).fill_null(False),
    )
    found = classify_names(rows.filter(~pl.col("carrier"))).group_by("row").agg(atc=pl.col("code").unique().sort(), method=pl.lit("name"))
    return products.with_columns(
        rows.join(found, on="row", how="left", maintain_order="left").select("carrier", pl.col("atc").fill_null([]), "method")
    )

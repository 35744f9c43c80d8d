"""A class is described by some of its drugs, since the ATC index's own names may not be copied."""

import polars as pl

from ehrprep.drugs.names import ANY_ROUTE, classes, entries


def class_examples() -> pl.DataFrame:
    """Each four-character `code` of the built-in table, and up to three drugs as `examples`."""
    return (
        classes()
        .explode("atc")
        .join(entries().drop("atc").filter(pl.col("table") != "brands"), on="name")
        # Drugs with many other names tend to be the well-known ones.
        .sort(
            pl.col("kind") != ANY_ROUTE,
            pl.col("ingredient").list.len(),
            -pl.col("other_names").str.count_matches("[^|]+").fill_null(0).cast(pl.Int32),
            "name",
        )
        .group_by(code=pl.col("atc").str.head(4))
        .agg(examples=pl.col("name").unique(maintain_order=True).head(3).str.join(", "))
        .sort("code")
    )

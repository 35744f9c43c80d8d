"""What a fixed combination holds, where a source gives only its ATC code."""

from functools import cache
from importlib.resources import files

import polars as pl

from ehrcommon.code_shapes import atc
from ehrprep.drugs.names import ANTIDOTES, ANY_ROUTE, classes, entries, with_codes
from ehrprep.drugs.routes import kind_of_class


def combination_parts() -> pl.DataFrame:
    """One row for each `combination`, which is a code or a class, and part: the `name` of a drug, or a code.

    A code holds what all of its named combinations hold, unless `coded_combinations.csv` says otherwise.
    """
    stated = pl.read_csv((files(__package__) / "coded_combinations.csv").read_bytes(), infer_schema=False)
    named = (
        classes()
        .explode("atc")
        .join(entries().select("name", "ingredient"), on="name")
        # Synjardy also carries empagliflozin's own code, which holds no metformin.
        .filter((pl.col("ingredient").list.len() > 1).all().over("atc"))
        .filter(pl.col("atc").str.len_chars() == 7, kind=ANY_ROUTE)
        .join(stated, left_on="atc", right_on="code", how="anti")
        .with_columns(products=pl.len().over("atc"))
        .explode("ingredient")
        .filter(pl.len().over("atc", "ingredient") == pl.col("products"))
        .select(combination="atc", name="ingredient")
    )
    stated = stated.drop_nulls().select(combination="code", name=pl.col("ingredients").str.split("+"))
    return pl.concat([named, stated.explode("name")]).unique()


@cache
def combination_codes() -> pl.DataFrame:
    """One row for each `combination` and code of an `ingredient`."""
    parts = with_codes(combination_parts().with_columns(kind=kind_of_class(pl.col("combination"))))
    return (
        parts.explode("code")
        .select("combination", ingredient=pl.coalesce("code", pl.col("name").str.extract(f"^{atc(1)}$", 0)))
        .filter(~pl.col("ingredient").str.starts_with(ANTIDOTES))
    )

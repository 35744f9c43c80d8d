"""The order of look-up: the user's map, the FDA directory, then the name.

Each step gives one row for each product (`row`) and `code`.
"""

from pathlib import Path

import polars as pl

from ehrprep.drugs.names import classify_names
from ehrprep.drugs.ndc import PRODUCT_DIGITS, padded_ndc, read_directory
from ehrprep.drugs.removal import is_listed, is_too_short
from ehrprep.drugs.routes import kind_of_class, kind_of_form, kind_of_route, settled_kind
from ehrprep.drugs.user_map import find_in_map, read_drug_map


def classify(
    products: pl.DataFrame, drug_map: Path | None = None, ndc_directory: Path | None = None
) -> pl.DataFrame:
    """Add `carrier`, `atc` and `method` to rows of `drug`, `ndc`, `route`, `strength` and `drug_type`.

    A combination may get several codes. A carrier gets none.
    """
    rows = (
        products.select(pl.col("drug", "ndc", "route", "strength", "drug_type").cast(pl.String))
        .with_row_index("row")
        .with_columns(ndc=padded_ndc(pl.col("ndc")), kind=kind_of_route(pl.col("route")))
        .with_columns(
            carrier=(pl.col("drug_type").str.strip_chars().str.to_uppercase().eq_missing("BASE"))
            | is_flush(pl.col("drug"))
        )
    )
    if ndc_directory:
        rows = with_labels(rows, read_directory(ndc_directory))
    drugs = (
        rows.filter(~pl.col("carrier"))
        .with_columns(form=pl.coalesce(kind_of_form(pl.col("drug")), kind_of_form(pl.col("strength"))))
        .with_columns(kind=settled_kind(pl.col("kind"), pl.col("form")))
    )
    codes = classify_names(drugs, "drug").with_columns(method=pl.lit("name"))
    if ndc_directory:
        labelled = classify_names(drugs, "ingredients")
        # Labellers reuse NDCs, so a name that says "furosemide" is believed as well.
        codes = overrule(codes, labelled, "NDC directory", keep=is_listed(pl.col("code")))
    if drug_map:
        mapped = choose_by_route(find_in_map(drugs, read_drug_map(drug_map)), codes)
        # A map may give empagliflozin with metformin as A10BD20 alone, which no list catches.
        codes = overrule(codes, mapped, "drug map", keep=is_listed(pl.col("code")) & pl.col("combination"))
    found = codes.unique(["row", "code"]).sort("code").group_by("row").agg("code", pl.col("method").first())
    return products.with_columns(
        rows.join(found, on="row", how="left", maintain_order="left").select(
            "carrier", pl.col("code").fill_null([]).alias("atc"), "method"
        )
    )


def is_flush(name: pl.Expr) -> pl.Expr:
    flush_free = name.str.contains(r"(?i)(no|non)\W*flush|flush\W*free")
    return (name.str.contains("(?i)flush") & ~flush_free).fill_null(False)


def with_labels(rows: pl.DataFrame, directory: pl.DataFrame) -> pl.DataFrame:
    """The directory's ingredients, and its route, strength and name where the product lacks its own."""
    return (
        rows.with_columns(product_ndc=pl.col("ndc").str.head(PRODUCT_DIGITS))
        .join(directory, on="product_ndc", how="left", maintain_order="left")
        .with_columns(
            carrier=pl.col("carrier") | (pl.col("drug").is_null() & is_flush(pl.col("brand"))),
            kind=pl.coalesce("kind", kind_of_route(pl.col("labelled_route"))),
            strength=pl.coalesce("strength", "labelled_strength"),
        )
    )


def overrule(earlier: pl.DataFrame, later: pl.DataFrame, method: str, keep: pl.Expr) -> pl.DataFrame:
    """Products in `later` take its codes, and keep of their earlier ones those that `keep` picks."""
    kept = earlier.filter(keep).join(later, on="row", how="semi")
    overruled = pl.concat([later, kept], how="diagonal").with_columns(method=pl.lit(method))
    return pl.concat([earlier.join(later, on="row", how="anti"), overruled], how="diagonal")


def choose_by_route(candidates: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """Maps such as ndc_map list all of an ingredient's classes, whatever the product's route."""
    code, own_code, local = pl.col("code"), pl.col("own_code"), kind_of_class(pl.col("code"))
    misfit = (
        pl.when(own_code.is_not_null())
        .then(0)
        .when(local == pl.col("kind"))
        .then(1)
        .when(local.is_null())
        .then(2)
        .otherwise(3)
    )
    settled = is_too_short(code) & own_code.str.starts_with(code)
    return (
        candidates.with_columns(group=code.str.head(4))
        .join(own.select("row", own_code=code, group=code.str.head(4)), on=["row", "group"], how="left")
        .with_columns(misfit=misfit)
        .filter((pl.col("misfit") == pl.col("misfit").min().over("row")) | is_listed(code))
        .select("row", code=pl.when(settled).then(own_code).otherwise(code))
    )

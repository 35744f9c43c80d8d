"""Every code that a simulated record can hold. A code is known by its row in the catalogue."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

import numpy as np
import polars as pl

from ehrprep.icd import general_equivalences
from ehrprep.simulate.risk import PLANTED

# How common each ICD-10 chapter's minor diagnoses are. Pregnancy, birth and external causes are left out.
CHAPTER_WEIGHTS = dict(
    zip("ABCDEFGHIJKLMNRSTZ", [1, 1, 2, 4, 4, 2, 3, 4, 7, 5, 6, 4, 6, 5, 8, 3, 2, 7], strict=True)
)
# An outcome or a dementia, on any built-in task's list, never arises as a minor diagnosis.
RESERVED_ICD9 = r"^(428|425|402|404|3989|331|290|294)"
RESERVED_ICD10 = r"^(I50|I42|I11|I13|I09|G3[01]|F0[0-6])"
# Tropical and venereal infections would otherwise be as common as any other.
EXOTIC_ICD10 = r"^(A0[01]|A[235-9]|B0[34]|B[5-8])"


@dataclass(frozen=True)
class Catalogue:
    """`codes` starts with the rows of `conditions`, and goes on with minor diagnoses and all drugs."""

    conditions: pl.DataFrame
    codes: pl.DataFrame

    def row(self, name: str) -> int:
        return self.conditions["name"].to_list().index(name)

    @property
    def is_drug(self) -> np.ndarray:
        return self.codes["atc"].is_not_null().to_numpy()


def read_table(name: str) -> pl.DataFrame:
    return pl.read_csv(files(__package__).joinpath(name).read_bytes(), infer_schema=False)


def load_catalogue(
    system: Literal["icd9cm", "icd10se"], minor_diagnoses: int, drug_use: Literal["hospital", "pharmacy"]
) -> Catalogue:
    """No two diagnoses share their first four characters in `system`, the one that the cohort will use."""
    conditions = read_table("conditions.csv").with_columns(
        pl.col("onset", "lasts", "recorded").cast(pl.Float32)
    )
    planted_classes = conditions.filter(pl.col("name").is_in(PLANTED))["atc"].drop_nulls().str.head(4)
    drugs = (
        read_table("drugs.csv")
        .select("atc", weight=pl.col(drug_use).cast(pl.Float64))
        .filter(pl.col("weight") > 0, ~pl.col("atc").str.head(4).is_in(planted_classes.to_list()))
    )
    minor = _minor_diagnoses(conditions, system, minor_diagnoses)
    codes = pl.concat(
        [conditions.select("name", "icd10cm", "icd9cm", "icd10se", "atc"), minor, drugs],
        how="diagonal",
    )
    return Catalogue(conditions, codes.with_columns(pl.col("weight").fill_null(0), icd9se=_icd9se()))


def _icd9se() -> pl.Expr:
    """ICD-9-SE writes the fourth digit as a letter: 4280 is 428A."""
    code = pl.col("icd9cm")
    return code.str.head(3) + code.str.slice(3, 1).str.replace_many(list("0123456789"), list("ABCDEFGHWX"))


def _minor_diagnoses(conditions: pl.DataFrame, system: str, count: int) -> pl.DataFrame:
    """Real pairs of codes from the CMS GEMs, chapter by chapter, each chapter from common to rare."""
    pairs = (
        general_equivalences()
        .select("icd10cm", "icd9cm")
        .filter(pl.col("icd10cm").is_unique())
        .with_columns(icd10se=pl.col("icd10cm").str.head(4), chapter=pl.col("icd10cm").str.head(1))
        .filter(
            pl.col("chapter").is_in(list(CHAPTER_WEIGHTS)),
            pl.col("icd10se").str.contains(r"^[A-Z]\d+$"),
            pl.col("icd9cm").str.contains(r"^[\dV]"),
            ~pl.col("icd9cm").str.contains(RESERVED_ICD9),
            ~pl.col("icd10cm").str.contains(RESERVED_ICD10),
            ~pl.col("icd10cm").str.contains(EXOTIC_ICD10),
            *(
                ~pl.col(column).str.head(4).is_in(conditions[column].drop_nulls().str.head(4).to_list())
                for column in ("icd9cm", "icd10se")
            ),
        )
        .filter(pl.col(system).str.head(4).is_last_distinct())
    )
    # The same draw for every seed, so that a model trained on one simulation can read another.
    luck = np.random.default_rng(0).exponential(size=pairs.height)
    unspecified = pl.when(pl.col("icd10se").str.ends_with("9")).then(3).otherwise(1)
    return (
        pairs.sort(pl.Series(luck) / (pl.col("chapter").replace_strict(CHAPTER_WEIGHTS) * unspecified))
        .head(count)
        .with_columns(weight=1 / (pl.int_range(pl.len()) + 60))
        .sort("chapter", maintain_order=True)
    )

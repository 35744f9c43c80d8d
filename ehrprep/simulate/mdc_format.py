"""What the Swedish registers have in common: their dates and their spellings. Also the register of deaths."""

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue
from ehrprep.simulate.draws import as_date, day_number, pick, sometimes
from ehrprep.simulate.records import Records

OUTPATIENT_START = day_number("2001-01-01")
# Skåne changed a year after the rest of Sweden.
ICD10_START = day_number("1998-01-01")
FOLLOW_UP_END = day_number("2020-12-31")
# The shortest and the longest that six calendar months can be.
WINDOW_DAYS = (181, 184)


def last_days(records: Records) -> np.ndarray:
    """For each visit, the last day on which its patient is alive and followed."""
    days = records.people.select(pl.min_horizontal(pl.col("death").floor(), "seen_until")).to_series()
    return days.gather(records.visits["patient"]).to_numpy()


def compact_date(date: pl.Expr) -> pl.Expr:
    return date.dt.strftime("%Y%m%d")


def death_register(records: Records, catalogue: Catalogue, rng: np.random.Generator) -> pl.DataFrame:
    """Heart failure and Alzheimer disease are causes of death only for those who had the diagnosis."""
    dead = records.people.hstack(records.truth["onsets"].select("hf", "ad")).filter(
        pl.col("death").floor() <= pl.col("seen_until")
    )
    causes = ["infarction", "stroke", "lung_cancer", "colon_cancer", "pneumonia", "copd", "coronary_disease"]
    other = catalogue.codes[rng.choice([catalogue.row(name) for name in causes], dead.height)]
    early = pl.col("death") < ICD10_START

    def cause(name: str) -> pl.Expr:
        codes = catalogue.codes.row(catalogue.row(name), named=True)
        spelling = pl.when(early).then(pl.lit(codes["icd9se"])).otherwise(pl.lit(codes["icd10se"]))
        return pl.when(pl.col(name).is_not_null()).then(spelling)

    date = compact_date(as_date(pl.col("death")))
    unknown = pick({"": 985, "00": 12, "0000": 3}, dead.height, rng).fill_null("")
    return dead.select(
        LopNr="id",
        AR=as_date(pl.col("death")).dt.year(),
        DODSDAT=date.str.head(8 - unknown.str.len_bytes().cast(pl.Int64)) + unknown,
        ULORSAK=pl.coalesce(
            pl.when(sometimes(0.4, dead.height, rng)).then(pl.coalesce(cause("ad"), cause("hf"))),
            pl.when(early).then(other["icd9se"]).otherwise(other["icd10se"]),
        ),
        MORSAK1=pl.coalesce(cause("hf"), cause("ad")),
        MORSAK2=pl.when(pl.col("hf").is_not_null()).then(cause("ad")),
    )

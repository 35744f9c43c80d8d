"""Reshapes the UCI "Diabetes 130-US hospitals" table into a long table that ehrprep reads.

The data are by Clore, Cios, DeShazo and Strack (2014), under CC BY 4.0. Download diabetic_data.csv from the
UCI Machine Learning Repository, https://doi.org/10.24432/C5230J. Then:

    python uci_diabetes.py diabetic_data.csv uci
    ehrprep build-cohort --task hf --source uci --min-visits 2

The table has no dates. Each patient's stays are ordered by encounter_id, which is only a hint of their order,
and dated a month apart, so years and gaps mean nothing. With three diagnoses a stay, a first code for heart
failure need not be a new disease.
"""

import sys
from datetime import date
from pathlib import Path

import polars as pl

SETTINGS = """\
visits: stays
events:
  files: events.parquet
  columns: {id: patient_nbr, sex: gender}
"""

table, out = Path(sys.argv[1]), Path(sys.argv[2])
stays = pl.read_csv(table, infer_schema=False, null_values="?", glob=False)
drugs = stays.columns[stays.columns.index("metformin") : stays.columns.index("change")]

# The table has no dates. Stays are ordered by encounter_id, and given made-up dates a month apart.
turn = pl.col("encounter_id").cast(pl.Int64).rank("ordinal").over("patient_nbr")
admitted = date(2000, 1, 1) + pl.duration(days=30 * turn)
stays = stays.with_columns(
    date=admitted,
    discharged=admitted + pl.duration(days=pl.col("time_in_hospital").cast(pl.Int64)),
    # Ages come as decades, such as [60-70).
    age=pl.col("age").str.extract(r"\d+", 0).cast(pl.Int64) + 5,
)

shared = ["patient_nbr", "date", "discharged", "gender", "age"]
diagnoses = stays.unpivot(["diag_1", "diag_2", "diag_3"], index=shared).select(
    *shared, system=pl.lit("ICD9"), code="value", rank=pl.col("variable").str.tail(1)
)
given = stays.unpivot(drugs, index=shared).filter(pl.col("value") != "No")
events = pl.concat([diagnoses, given.select(*shared, system=pl.lit("DRUG"), code="variable")], how="diagonal")

out.mkdir(parents=True, exist_ok=True)
events.write_parquet(out / "events.parquet")
(out / "source.yaml").write_text(SETTINGS, encoding="utf-8")
print(f"Wrote {events.height:,} codes from {stays.height:,} stays to {out}.")

"""Cohorts from the open data on real patients: MEPS, NAFLD and UCI."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from benchmarks.timing import Bench

# Each outcome's system and codes. An earlier disease excludes, and an earlier visit does not.
MEPS_OUTCOMES = {
    "diabetes": ("ICD9", ["250"]),
    "heart": ("ICD9", [*map(str, (*range(410, 415), 428, *range(430, 437)))]),
    "hypertension": ("ICD9", ["401"]),
    "depression": ("ICD9", ["296", "311"]),
    "lung": ("ICD9", ["491", "492", "496"]),
    "kidney": ("ICD9", ["585", "586", "593"]),
    "admission": ("VISIT", ["INPATIENT"]),
    "emergency": ("VISIT", ["EMERGENCY"]),
}


def meps(bench: Bench, data: Path, name: str) -> Path:
    """Panels 12, 15 and 16 train, and panel 17 is the test split.

    Panel 17's index date is the last day of panel 16's follow-up, so `test_from` on that day would censor all
    of panel 16. Panel 17 therefore moves on by four years. No model reads a date.
    """
    source = bench.folder / "meps"
    if not source.exists():
        people = pl.read_parquet(data / "meps" / "people.parquet").filter(pl.col("panel") <= 17)
        panels = people.select("patient_id", "panel")
        events = pl.read_parquet(data / "meps" / "events.parquet").join(panels, "patient_id")
        moved = pl.col(pl.Date).dt.offset_by(pl.when(panel=17).then(pl.lit("4y")).otherwise(pl.lit("0y")))
        source.mkdir()
        for table, rows in (("people", people), ("events", events)):
            rows.with_columns(moved).write_parquet(source / f"{table}.parquet")
        _write(
            source / "source.yaml", {table: {"files": f"{table}.parquet"} for table in ("events", "people")}
        )
    system, codes = MEPS_OUTCOMES[name]
    index = {"index_table": str(source / "people.parquet"), "test_from": "2013-01-01"}
    task = {
        "phenotypes": {name: {"codes": {system: codes}}},
        "outcome": {"phenotype": name, "recurrent": system == "VISIT"},
        "window_months": 1,
        "horizon": {**index, "months": 12, "min_age": 18},
    }
    return build(bench, source, f"meps-{name}", task)


def nafld(bench: Bench, data: Path, name: str) -> Path:
    """Death, or a first diagnosis, within five years of entry."""
    source, files = bench.folder / "nafld", data.resolve() / "nafld"
    source.mkdir(exist_ok=True)
    people = str(files / "nafld1.csv.gz")
    events = [
        {"files": str(files / file), "system": system, "columns": {"id": "id", "date": "days", "code": code}}
        for file, system, code in (("nafld3.csv.gz", "DIAGNOSIS", "event"), ("nafld2.csv.gz", "LAB", "test"))
    ]
    columns = {"id": "id", "age": "age", "observed_until": "futime", "died": "status"}
    settings = {"events": events, "people": {"files": people, "columns": columns}}
    _write(
        source / "source.yaml",
        {"day_numbers_from": "2000-01-01", "follow_up_start": {"people": "2000-01-01"}, **settings},
    )
    task = {
        "outcome": {"death": True} if name == "death" else {"codes": {"DIAGNOSIS": [name]}},
        "extra_tokens": ["labs"],
        "covariates": {"file": people, "id": "id", "columns": ["bmi"]},
        "split_by": "case.id",
        "min_visits": 0,
        "horizon": {"index_date": "2000-01-01", "months": [12, 60]},
    }
    return build(bench, source, f"nafld-{name}", task)


def uci(bench: Bench, data: Path) -> Path:
    """Heart failure at the next stay."""
    script = Path(__file__).parents[1] / "examples" / "uci_diabetes.py"
    table = next((data / "uci-diabetes-130").glob("diabetic_data.csv*"))
    subprocess.run([sys.executable, script, table, bench.folder / "uci"], check=True, capture_output=True)
    bench.run("ehrprep build-cohort --task hf --source uci --min-visits 2 --out cohorts/uci")
    return bench.folder / "cohorts" / "uci"


def build(bench: Bench, source: Path, name: str, task: dict[str, Any]) -> Path:
    _write(bench.folder / f"{name}.yaml", task)
    bench.run(f"ehrprep build-cohort --task {name}.yaml --source {source.name} --out cohorts/{name}")
    return bench.folder / "cohorts" / name


def _write(path: Path, content: dict[str, Any]) -> None:
    path.write_text(yaml.safe_dump(content), encoding="utf-8")

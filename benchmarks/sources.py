"""The simulated sources that the benchmarks share. No default was tuned on their seeds."""

import pyarrow.parquet as pq

from benchmarks.timing import Bench

# A folder's name, and the arguments that simulate it.
Source = tuple[str, str]

MDC_PATIENTS = 29_700
MIMIC = ("mimic", "mimic4 --patients 299712 --seed 7")
MDC = ("mdc", "mdc --seed 7")
SMALL = ("small", "mdc --patients 2000 --seed 7")
SMALL_MIMIC = ("mimic-20k", "mimic4 --patients 20000 --seed 7")


def seeded(source: Source, seed: int) -> Source:
    return f"{source[0]}-{seed}", source[1].replace("--seed 7", f"--format parquet --seed {seed}")


def hf_cohort(bench: Bench, source: Source) -> str:
    cohort = f"cohorts/{source[0]}-hf"
    bench.run(
        f"ehrprep build-cohort --task hf --min-visits 5 --source {bench.source(*source)} --out {cohort}"
    )
    return cohort


def a_patient(bench: Bench, cohort: str) -> str:
    return str(pq.read_table(bench.folder / cohort / "labelled.parquet", columns=["patient_id"])[0][0])

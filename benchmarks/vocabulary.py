"""Pretraining with a vocabulary as large as OMOP's, on random records."""

from datetime import date

import numpy as np
import polars as pl

from benchmarks.real_cohorts import build
from benchmarks.timing import Bench

TOKENS, PATIENTS, VISITS, CODES_A_VISIT = 50_000, 10_000, 20, 10


def vocabulary(bench: Bench) -> None:
    """One epoch with forecasting, whose memory does not depend on the number of epochs."""
    random, source = np.random.default_rng(0), bench.folder / "large-vocabulary"
    visit = np.arange(PATIENTS * VISITS).repeat(CODES_A_VISIT)
    days = random.integers(0, 3650, PATIENTS * VISITS)[visit]
    # A few codes are common and most are rare, but every one occurs.
    codes = (TOKENS * random.random(len(visit)) ** 3).astype(int)
    source.mkdir(exist_ok=True)
    pl.DataFrame({"patient_id": visit // VISITS, "days": days, "number": codes}).select(
        "patient_id",
        date=pl.lit(date(2010, 1, 1)) + pl.duration(days="days"),
        code=pl.format("C{}X", "number"),
        system=pl.lit("LOCAL"),
    ).write_parquet(source / "events.parquet")
    (source / "source.yaml").write_text(
        "events: {files: events.parquet}\nfollow_up_end: 2019-12-29\n", encoding="utf-8"
    )
    task = {"outcome": {"codes": {"LOCAL": ["C7X"]}}, "min_visits": 2, "min_code_count": 1}
    cohort = build(bench, source, source.name, task)
    tokens = pl.read_parquet(cohort / "vocabulary.parquet").height
    timing = bench.run(f"toobert pretrain cohorts/{cohort.name} --epochs 1 --out runs/{cohort.name}")
    bench.show(f"`toobert pretrain --epochs 1` on {PATIENTS:,} patients with {tokens:,} tokens", timing)

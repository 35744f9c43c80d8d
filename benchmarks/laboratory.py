"""A simulated `labevents` of MIMIC-IV 2.2's size, beside simulated stays. Its values predict nothing."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

from benchmarks.timing import Bench, timed
from ehrcommon.folders import replacing_folder

ROWS = 118_171_367
STAYS_IN_BATCH = 2000
PANELS, ITEMS_IN_PANEL = 110, 8
SHARE_WITHOUT_ADMISSION = 0.45
# With these, a row takes about 130 bytes. One in the open demo takes 114.
UNITS = ["mg/dL", "mEq/L", "K/uL", "%", "IU/L", "fL", None]
COMMENTS = [None] * 9 + [
    'Simulated comment, with a "quoted" word and some commas, as long as the notes that explain how a '
    "value was estimated, which reference range applies, and whom to ask about the specimen."
]


def laboratory(bench: Bench) -> None:
    """A build with laboratory tokens from 118 million results, cold and cached, beside gzip."""
    source = bench.folder / "mimic-labs"
    if not source.exists():
        add_results(bench.folder / bench.source("mimic", "mimic4 --patients 299712"), source)
    bench.show("`gzip -t` on labevents", timed(["gzip", "-t", "hosp/labevents.csv.gz"], source))
    shutil.rmtree(bench.folder / "lab-cohorts", ignore_errors=True)
    for task in ("hf", "pls"):
        bench.time(
            f"ehrprep build-cohort --task {task} --extra-tokens labs --source {source.name} "
            f"--out lab-cohorts/{task}"
        )


def add_results(simulated: Path, out: Path, rows: int = ROWS) -> None:
    """Copies a simulated MIMIC-IV to `out`, with a `labevents` of so many rows."""
    columns = ["subject_id", "hadm_id", "admittime", "dischtime"]
    stays = pl.read_csv(simulated / "hosp" / "admissions.csv.gz", columns=columns, try_parse_dates=True)
    stays = stays.with_columns(minutes=(pl.col("dischtime") - pl.col("admittime")).dt.total_minutes())
    stays = stays.filter(pl.col("minutes") > 0).sort("subject_id", "admittime")
    rng, weights = np.random.default_rng(0), stays["minutes"].to_numpy()
    stays = stays.with_columns(specimens=rng.multinomial(-(-rows // ITEMS_IN_PANEL), weights / weights.sum()))
    with replacing_folder(out, "benchmark") as folder:
        shutil.copytree(simulated, folder, dirs_exist_ok=True)
        with xopen(folder / "hosp" / "labevents.csv.gz", "wb", compresslevel=1, threads=0) as file:
            written = 0
            for batch in stays.iter_slices(STAYS_IN_BATCH):
                results = _results(_specimens(batch, rng), written, rng).head(rows - written)
                file.write(results.write_csv(include_header=not file.tell()).encode())
                written += results.height


def _specimens(stays: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Most of those that name no admission are taken in the year before one."""
    specimens = stays[np.repeat(np.arange(stays.height), stays["specimens"])]
    count = specimens.height
    is_named = rng.random(count) >= SHARE_WITHOUT_ADMISSION
    is_inside = is_named | (rng.random(count) < 0.03)
    minutes = rng.random(count) * np.where(is_inside, specimens["minutes"], -365 * 24 * 60)
    taken = pl.col("admittime") + pl.duration(minutes=pl.lit(minutes.astype(int)))
    stored = taken + pl.duration(minutes=pl.lit(rng.geometric(1 / 60, count)))
    return specimens.select(
        "subject_id",
        hadm_id=pl.when(pl.Series(is_named)).then("hadm_id"),
        specimen_id=rng.integers(10**8, size=count),
        panel=rng.zipf(1.7, count) % PANELS,
        charttime=taken.dt.strftime("%Y-%m-%d %H:%M:%S"),
        storetime=stored.dt.strftime("%Y-%m-%d %H:%M:%S"),
        priority=pl.Series(["ROUTINE", "STAT"]).gather(rng.integers(2, size=count)),
    ).sort("subject_id", "charttime")


def _results(specimens: pl.DataFrame, first_id: int, rng: np.random.Generator) -> pl.DataFrame:
    rows = specimens[np.repeat(np.arange(specimens.height), ITEMS_IN_PANEL)]
    position = np.arange(rows.height)
    item = rows["panel"].to_numpy() * ITEMS_IN_PANEL + position % ITEMS_IN_PANEL
    usual = 1.0 + item * 37 % 140
    number = pl.lit(pl.Series((usual * rng.lognormal(0, 0.3, rows.height)).round(1)))
    value = pl.when(pl.Series(rng.random(rows.height) > 0.12)).then(number)
    return rows.select(
        pl.Series("labevent_id", first_id + position + 1),
        "subject_id",
        "hadm_id",
        "specimen_id",
        itemid=50_800 + item,
        order_provider_id=None,
        charttime="charttime",
        storetime="storetime",
        value=value,
        valuenum=value,
        valueuom=pl.Series(UNITS).gather(item % len(UNITS)),
        ref_range_lower=(0.7 * usual).round(1),
        ref_range_upper=(1.3 * usual).round(1),
        flag=pl.when(value > pl.Series(1.3 * usual)).then(pl.lit("abnormal")),
        priority="priority",
        comments=pl.Series(COMMENTS).gather(rng.integers(len(COMMENTS), size=rows.height)),
    )

"""The same simulated events in one file and in 2,000, as a database exports them."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import Bench
from ehrcommon.folders import replacing_folder

FILES, PATIENTS, EVENTS = 2000, 10_000, 400_000
CODES = ["I10", "I509", "E119", "J189", "N390", "I489", "K219", "M545", "F329", "E785"]


def small_files(bench: Bench) -> None:
    """A cold build from each. The events are random, and predict nothing."""
    for files in (1, FILES):
        source = bench.folder / f"events-in-{files}"
        if not source.exists():
            write_events(source, files)
        shutil.rmtree(bench.folder / "small-cohorts", ignore_errors=True)
        bench.time(f"ehrprep build-cohort --task hf --source {source.name} --out small-cohorts/hf")


def write_events(out: Path, files: int) -> None:
    rng = np.random.default_rng(0)
    shares = np.array([1 / 100 if code == "I509" else 1 for code in CODES])
    events = pl.DataFrame(
        {
            "patient_id": np.sort(rng.integers(PATIENTS, size=EVENTS)) + 1,
            "date": np.datetime64("2005-01-01") + rng.integers(15 * 365, size=EVENTS),
            "code": rng.choice(CODES, EVENTS, p=shares / shares.sum()),
        }
    )
    with replacing_folder(out, "benchmark") as folder:
        (folder / "source.yaml").write_text("events:\n  files: events\n  system: ICD10\n", encoding="utf-8")
        (folder / "events").mkdir()
        for number, part in enumerate(events.iter_slices(EVENTS // files)):
            part.write_csv(folder / "events" / f"part-{number:04}.csv")

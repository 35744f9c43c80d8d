"""Simulated raw data with known risks: a Swedish register delivery, or MIMIC-IV's hosp tables."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from rich.progress import track

from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder
from ehrcommon.terminal import Terminal
from ehrprep.simulate import mdc, mimic4
from ehrprep.simulate.records import Batch, risk_codes
from ehrprep.simulate.writing import TableWriter

EMIGRATION_RATE = 0.001
MOST_PATIENTS = 10_000_000
# Each thread holds a batch, of about half a gigabyte.
THREADS = 2
# source.yaml names these, so each is one file in every format.
SINGLE_FILES = ("participants", "emigration")
# The study's own table is no register's, so it is plain CSV in every format.
BASELINE = "baseline"


@dataclass(frozen=True)
class Summary:
    """`rows` counts each delivered file's rows, by its path inside `folder`."""

    folder: Path
    patients: int
    rows: dict[str, int]


def simulate(
    kind: str,
    out: Path,
    patients: int | None = None,
    seed: int = 0,
    file_format: str | None = None,
    random_outcomes: bool = False,
    emigration_rate: float = EMIGRATION_RATE,
) -> Summary:
    """Writes a delivery to `out`, and what is true of it to `out/truth`. Only `mdc` knows emigration."""
    if kind not in ("mdc", "mimic4"):
        raise UserError(f"There is no simulator named {kind}. Choose mdc or mimic4.")
    source = mdc if kind == "mdc" else mimic4
    patients = source.PATIENTS if patients is None else patients
    file_format = file_format or source.FORMATS[0]
    if file_format not in source.FORMATS:
        raise UserError(
            f"{kind} cannot be written as {file_format}. Choose from {', '.join(source.FORMATS)}."
        )
    if not 1 <= patients <= MOST_PATIENTS:
        raise UserError(f"The number of patients must be from 1 to {MOST_PATIENTS:,}.")
    if seed < 0:
        raise UserError("The seed must not be negative.")
    if not 0 <= emigration_rate <= 1:
        raise UserError("The emigration rate is per person and year, and must be from 0 to 1.")

    catalogue = source.catalogue()
    batch = partial(mdc.batch, emigration_rate=emigration_rate) if kind == "mdc" else mimic4.batch
    swedish = kind == "mdc" and file_format.startswith("csv")
    with replacing_folder(out, "simulation") as folder, TableWriter(folder) as writer:
        held_back = defaultdict(list)
        draw = partial(batch, codes=catalogue, random_outcomes=random_outcomes)
        for tables, truth in _batches(draw, patients, source.BATCH, seed):
            for stem, table in tables.items():
                if stem in SINGLE_FILES:
                    held_back[stem].append(table)
                elif stem == BASELINE:
                    writer.add(f"{stem}.csv", table)
                else:
                    writer.add(f"{stem}.{file_format}", table, swedish)
            for stem, table in truth.items():
                writer.add(f"truth/{stem}.parquet", table)
        for stem, parts in held_back.items():
            writer.add(f"{stem}.{file_format}", pl.concat(parts), swedish)
        planted = json.dumps(risk_codes(catalogue, source.TOKEN_SYSTEMS), indent=2)
        (folder / "truth" / "risk_codes.json").write_text(planted, encoding="utf-8")
        if kind == "mdc":
            (folder / "source.yaml").write_text(mdc.SOURCE_YAML.format(ending=file_format), encoding="utf-8")
    rows = {name: count for name, count in writer.rows.items() if not name.startswith("truth/")}
    return Summary(out, patients, rows)


def _batches(draw: Callable[..., Batch], patients: int, size: int, seed: int) -> Iterator[Batch]:
    """Draws a few batches ahead of the writer. Each has its own generator, so threads change no value."""
    console = Terminal(stderr=True)
    starts = range(0, patients, size)
    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(min(THREADS, pl.thread_pool_size())) as pool:
        for first in track(
            starts, "Simulating", console=console, transient=True, disable=not console.is_terminal
        ):
            numbers = range(first, min(first + size, patients))
            ahead.append(pool.submit(draw, numbers, rng=np.random.default_rng([seed, first])))
            if len(ahead) == THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

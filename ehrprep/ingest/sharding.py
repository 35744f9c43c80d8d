"""Divides the staged rows into shards of whole patients that fit the memory limit.

A shard is a range of ids. Most tables come sorted by patient, so that most of their files need no rewriting.
"""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ehrprep.ingest.staging import StagedFile, Staging

# DuckDB's peak use while one shard is built, by staged row, by code and by laboratory result.
_BYTES_A_ROW, _BYTES_A_CODE, _BYTES_A_RESULT = 80, 35, 50
_ROWS_DIVIDED_AT_ONCE = 750_000


def count_shards(staging: Staging, working_bytes: int) -> int:
    return max(1, math.ceil(sum(map(_needed_bytes, _filled(staging))) / working_bytes))


def shared_out(staging: Staging, shards: int) -> list[dict[str, list[Path]]]:
    """Each shard's files by table. A table's first file is empty, and stands in where a shard has no rows."""
    bounds = _bounds(_filled(staging), shards)
    shared = [{table: paths[:1] for table, paths in staging.paths.items()} for _ in range(shards)]
    for table, files in staging.files.items():
        mixed = []
        for file in files[1:]:
            first, last = np.searchsorted(bounds, [file.least, file.greatest])
            if first == last:
                shared[first][table].append(file.path)
            else:
                mixed.append(file)
        for rows in _taken(mixed):
            numbers = pl.Series(np.searchsorted(bounds, rows["patient"].to_numpy()))
            for (shard,), part in rows.group_by(numbers):
                shared[shard][table].append(staging.saved(table, part))
    return shared


def _filled(staging: Staging) -> list[StagedFile]:
    return [file for files in staging.files.values() for file in files[1:]]


def _needed_bytes(file: StagedFile) -> int:
    return (
        file.rows * (_BYTES_A_RESULT if file.table == "results" else _BYTES_A_ROW)
        + file.codes * _BYTES_A_CODE
    )


def _bounds(files: list[StagedFile], shards: int) -> NDArray[np.int64]:
    """The greatest id of each shard but the last, such that all need about the same memory."""
    patients = np.concatenate([file.sample for file in files])
    weights = np.concatenate(
        [np.full(len(file.sample), _needed_bytes(file) / len(file.sample)) for file in files]
    )
    order = np.argsort(patients)
    shares = np.cumsum(weights[order]) / weights.sum()
    return patients[order][np.searchsorted(shares, np.arange(1, shards) / shards)]


def _taken(files: Iterable[StagedFile]) -> Iterator[pl.DataFrame]:
    """Several at a time, or many shards would get very small files. Each is deleted once it is read."""
    waiting: list[pl.DataFrame] = []
    for file in files:
        waiting.append(pl.read_parquet(file.path.read_bytes()))
        file.path.unlink()
        if sum(map(len, waiting)) >= _ROWS_DIVIDED_AT_ONCE:
            yield pl.concat(waiting)
            waiting = []
    if waiting:
        yield pl.concat(waiting)

"""Counts the tokens of a cohort's file as they are stored: as numbers into a dictionary, in one flat array.

The checks in `sql/quality/` read these counts. Unnesting the strings there would take ten times as long.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ehrprep.cohort.token_lists import is_first

Found = TypeVar("Found")
_TOKENS_IN_BATCH = 600_000
_MOST_THREADS = 4
# What a row is to the checks and the audit. A row of the last kind has no split.
_KINDS = _CONTROL, _CASE, _UNLABELLED, _TEST, _UNKNOWN = range(5)

# One row per row of the file.
SIZES = pa.schema(
    {"file_row_number": pa.int64(), "visits": pa.int32(), "has_empty_visit": pa.bool_(), "codes": pa.int32()}
)
# One row per token. `unsorted` counts where the next of the visit is no greater. Cases and controls
# are the samples outside the test split that have it.
USES = pl.Schema(
    {"code": pl.String}
    | dict.fromkeys(("uses", "test_uses", "other_uses", "unsorted"), pl.Int64)
    | dict.fromkeys(("cases", "controls", "last_visit_cases", "last_visit_controls"), pl.Int64)
)
# One row per sample and 64 of the codes that were asked for. Bit n says whether it has the nth of those.
HELD = pa.schema({"patient_id": pa.string(), "label": pa.int8(), "word": pa.int32(), "bits": pa.uint64()})


class Tokens:
    """Those of some rows. Each is a place in `names`, whose last entry is null."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self.rows, histories = rows, rows["visit_codes"]
        visits = histories.flatten()
        words = visits.flatten().dictionary_encode()
        self.names = pa.concat_arrays([words.dictionary.cast(pa.string()), pa.nulls(1, pa.string())])
        self.places = words.indices.fill_null(len(self.names) - 1).to_numpy().astype(np.intp)
        self.visit_starts, self.first_visits = _starts(visits), _starts(histories)
        self.row_sizes = np.diff(self.visit_starts[self.first_visits])
        has_visit = np.diff(self.first_visits) > 0
        self.last_sizes = has_visit * np.append(0, np.diff(self.visit_starts))[self.first_visits[1:]]
        # From the start of each row's last visit.
        skipped = (self.row_sizes - self.last_sizes).cumsum()
        self.last_places = self.places[np.arange(self.last_sizes.sum()) + skipped.repeat(self.last_sizes)]
        is_test = pc.equal(rows["split"], "test")
        kinds = pc.if_else(is_test, _TEST, _UNLABELLED).fill_null(_UNKNOWN).to_numpy().copy()
        for label in (_CONTROL, _CASE) if "label" in rows.column_names else ():
            has_label = pc.equal(rows["label"], label).fill_null(False).to_numpy(zero_copy_only=False)
            kinds[has_label & (kinds == _UNLABELLED)] = label
        self.kinds = kinds

    def sizes(self, first_row: int) -> pa.RecordBatch:
        empty_so_far = np.append(0, (np.diff(self.visit_starts) == 0).cumsum())
        columns = [
            np.arange(len(self.rows)) + first_row,
            pc.list_value_length(self.rows["visit_codes"]),
            np.diff(empty_so_far[self.first_visits]) > 0,
            self.row_sizes,
        ]
        return pa.record_batch(columns, SIZES.names).cast(SIZES)

    def uses(self) -> pl.DataFrame:
        width = len(self.names)
        cells = (self.kinds * width).repeat(self.row_sizes) + self.places
        uses, holders = self._tally(cells), self._holders()
        last = self._tally((self.kinds * width).repeat(self.last_sizes) + self.last_places)
        counts = [uses.sum(0), uses[_TEST], uses[:_TEST].sum(0), self._unsorted()]
        counts += [each[label] for each in (holders, last) for label in (_CASE, _CONTROL)]
        return pl.DataFrame(dict(zip(USES, [self.names, *counts], strict=True)), USES).filter(
            pl.col("uses") > 0
        )

    def _tally(self, cells: np.ndarray) -> np.ndarray:
        """By kind of row and token."""
        return np.bincount(cells, minlength=len(_KINDS) * len(self.names)).reshape(len(_KINDS), -1)

    def _unsorted(self) -> np.ndarray:
        ranks = pc.rank(self.names, tiebreaker="dense").to_numpy().astype(np.int32).take(self.places)
        # A token is not compared with the first of the next visit, nor with a null.
        is_unsorted = np.zeros(len(ranks) + 1, bool)
        is_unsorted[1:-1] = ranks[:-1] >= ranks[1:]
        is_unsorted[self.visit_starts] = False
        tokens = self.places[np.flatnonzero(is_unsorted) - 1]
        return np.bincount(tokens[tokens < len(self.names) - 1], minlength=len(self.names))

    def _holders(self) -> np.ndarray:
        if not (self.kinds <= _CASE).any():
            return self._tally(np.empty(0, np.intp))
        # Each integer holds a row, its kind and a token. The narrowest type sorts fastest.
        bits = (len(_KINDS) * len(self.names)).bit_length()
        narrowest = np.uint32 if len(self.rows) << bits <= 2**32 else np.int64
        rows = (np.arange(len(self.rows)) << bits) + self.kinds * len(self.names)
        keys = rows.astype(narrowest).repeat(self.row_sizes) + self.places.astype(narrowest)
        keys.sort()
        return self._tally(keys.compress(is_first(keys)) & (2**bits - 1))

    def held(self, anywhere: list[str | None], last: list[str | None]) -> pa.RecordBatch:
        """The nth code is sought in the whole history if it is in `anywhere`, or else in the last visit."""
        words = len(anywhere) // 64 + 1
        holds = np.zeros(len(self.rows) * words * 64, bool)
        for codes, places, sizes in (
            (anywhere, self.places, self.row_sizes),
            (last, self.last_places, self.last_sizes),
        ):
            # Every other token sets a bit to spare.
            bits = pc.index_in(self.names, pa.array(codes, pa.string()), skip_nulls=True).fill_null(
                len(codes)
            )
            holds[(np.arange(len(sizes)) * words * 64).repeat(sizes) + bits.to_numpy().take(places)] = True
        kinds = self.kinds.repeat(words)
        columns = [
            self.rows["patient_id"].cast(pa.string()).take(np.arange(len(self.rows)).repeat(words)),
            kinds,
            np.tile(np.arange(words), len(self.rows)),
            np.packbits(holds, bitorder="little").view("<u8"),
        ]
        return pa.record_batch(columns, HELD.names).cast(HELD).filter(kinds <= _CASE)


def _starts(lists: pa.Array) -> np.ndarray:
    return np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())


def scan(path: Path, threads: int, count: Callable[[Tokens, int], Found]) -> Iterator[Found]:
    """What `count` makes of each batch and the number of its first row."""
    metadata = pq.read_metadata(path)
    leaves = [metadata.schema.column(n).path for n in range(metadata.num_columns)]
    [leaf] = (path for path in leaves if path.startswith("visit_codes."))
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    first_rows = np.cumsum([0, *(group.num_rows for group in groups)])
    columns = ["visit_codes", "split", *(["label", "patient_id"] if "label" in leaves else [])]

    def count_group(n: int) -> list[Found]:
        tokens = max(groups[n].column(leaves.index(leaf)).num_values, 1)
        size = max(groups[n].num_rows * _TOKENS_IN_BATCH // tokens, 1)
        found, first_row = [], first_rows[n]
        with pq.ParquetFile(path, metadata=metadata, read_dictionary=[leaf]) as file:
            for rows in file.iter_batches(size, [n], columns, use_threads=False):
                found.append(count(Tokens(rows), first_row))
                first_row += len(rows)
        return found

    threads = min(threads, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        # A few groups at a time, so that their counts do not pile up.
        for start in range(0, len(groups), 4 * threads):
            for found in pool.map(count_group, range(len(groups))[start : start + 4 * threads]):
                yield from found

"""Turns groups of concepts into sorted lists of tokens. DuckDB's own lists take several times as long.

A pair is one integer, with the number of its list in the high half and a token in the low half. So one
sort puts every list, and every token in it, in order.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

# Small enough for the arrays of one batch to stay in the processor's cache.
ROWS_IN_BATCH = 20_000
_PAIRS_IN_MERGE = 1_000_000


class Meanings:
    """From a table of concept, token and any flags. A concept may have several tokens, or none."""

    def __init__(self, table: pa.Table) -> None:
        concepts = table["concept"].to_numpy()
        # The last place stands for every higher concept, and no token is numbered 0.
        size = concepts.max(initial=0) + 2
        self.flags = {
            name: np.bincount(concepts[table[name].fill_null(False).to_numpy()], minlength=size) > 0
            for name in table.drop_columns(["concept", "token"]).column_names
        }
        rows = table.filter(table["token"].is_valid()).sort_by("concept")
        self.tokens = rows["token"].to_numpy()
        self.counts = np.bincount(rows["concept"].to_numpy(), minlength=size)
        self.starts = self.counts.cumsum() - self.counts
        self.first = np.where(self.counts > 0, np.append(self.tokens, 0)[self.starts], 0)
        self.has_more = self.counts > 1

    def pairs(self, numbers: np.ndarray, lists: pa.ListArray) -> np.ndarray:
        """Sorted, with repeats. `numbers` says which list each of the `lists` of concepts goes into."""
        concepts = lists.flatten().to_numpy().astype(np.intp)
        owners = np.repeat(numbers.astype(np.int64) << 32, np.diff(lists.offsets))
        first = self.first.take(concepts, mode="clip")
        found = [(owners | first)[first > 0]]
        more, rank = np.flatnonzero(self.has_more.take(concepts, mode="clip")), 1
        while len(more):
            found.append(owners[more] | self.tokens[self.starts[concepts[more]] + rank])
            rank += 1
            more = more[self.counts[concepts[more]] > rank]
        pairs = np.concatenate(found)
        pairs.sort()
        return pairs

    def flagged(self, flag: str, numbers: np.ndarray, lists: pa.ListArray) -> np.ndarray:
        places = np.flatnonzero(self.flags[flag].take(lists.flatten().to_numpy(), mode="clip"))
        offsets = lists.offsets.to_numpy()
        return np.unique(numbers[np.searchsorted(offsets, places + offsets[0], "right") - 1])


def is_first(*columns: np.ndarray) -> np.ndarray:
    """Of each row, whether it differs from the one before."""
    differs = np.ones(len(columns[0]), bool)
    differs[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return differs


def runs(starts_run: np.ndarray, values: pa.Array | np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(
        np.append(np.flatnonzero(starts_run), len(values)).astype(np.int32), values
    )


def as_lists(pairs: np.ndarray) -> tuple[np.ndarray, pa.ListArray]:
    """The numbers of the lists that have a token, and those lists."""
    numbers = (pairs >> 32).astype(np.int32)
    starts_list = is_first(numbers)
    return numbers[starts_list], runs(starts_list, pairs.astype(np.int32))


def list_tokens(connection: DuckDBPyConnection, records: str, meanings: str, table: str) -> None:
    """Makes `table`, with the distinct tokens and flags of each number in the first column of `records`."""
    known = Meanings(connection.table(meanings).to_arrow_table())
    rows = connection.table(records)
    key, nothing = rows.columns[0], np.empty(0, np.int64)
    found, flagged = [nothing], {flag: [nothing] for flag in known.flags}
    for batch in rows.to_arrow_reader(ROWS_IN_BATCH):
        numbers, lists = batch[key].to_numpy(), batch["concepts"]
        pairs = known.pairs(numbers, lists)
        found.append(pairs[is_first(pairs)])
        for flag, holders in flagged.items():
            holders.append(known.flagged(flag, numbers, lists))
    flags = {flag: np.concatenate(holders) for flag, holders in flagged.items()}

    def listed(pairs: np.ndarray) -> pa.RecordBatch:
        numbers, tokens = as_lists(pairs[is_first(pairs)])
        marks = {flag: np.isin(numbers, holders) for flag, holders in flags.items()}
        return pa.record_batch({key: numbers, "tokens": tokens} | marks)

    batches = map(listed, _merged(found))
    connection.from_arrow(pa.RecordBatchReader.from_batches(listed(nothing).schema, batches)).create(table)


def _merged(found: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The pairs of several sorted arrays in order, a range of whole lists at a time."""
    step = _PAIRS_IN_MERGE // 100
    marks = np.sort(np.concatenate([pairs[::step] for pairs in found]))[100::100] >> 32 << 32
    edges = [[0, *np.searchsorted(pairs, marks), len(pairs)] for pairs in found]
    for spans in zip(*map(pairwise, edges), strict=True):
        merged = np.concatenate(
            [pairs[start:stop] for pairs, (start, stop) in zip(found, spans, strict=True)]
        )
        # This kind of sort is quick on runs that are in order already.
        merged.sort(kind="stable")
        yield merged


def in_token_order(starts_tie: np.ndarray, lists: pa.ListArray) -> np.ndarray:
    """The order of rows that puts each run of tied ones by their first token, then the second, and so on."""
    offsets, tokens = lists.offsets.to_numpy(), lists.values.to_numpy()
    order, places, depth = np.arange(len(lists)), np.arange(len(lists)), 0
    while len(places):
        is_tied = ~(starts_tie & np.append(starts_tie[1:], True))
        places, starts_tie = places[is_tied], starts_tie[is_tied]
        rows = order[places]
        at = offsets[rows] + depth
        token = np.where(at < offsets[rows + 1], tokens.take(at, mode="clip"), 0)
        keys = starts_tie.cumsum() << 32 | token
        ranked = keys.argsort(kind="stable")
        order[places] = rows[ranked]
        # Rows that have run out of tokens together are equal.
        starts_tie = is_first(keys[ranked]) | (token[ranked] == 0)
        depth += 1
    return order


def spelled(lists: pa.ListArray, names: pa.Array) -> pa.ListArray:
    """Tokens as a dictionary of the names that they use, which Parquet stores without comparing strings."""
    tokens = lists.flatten().to_numpy().astype(np.intp)
    is_used = np.zeros(len(names), bool)
    is_used[tokens] = True
    places = (is_used.cumsum() - 1).astype(np.int32)
    words = pa.DictionaryArray.from_arrays(places.take(tokens), names.filter(is_used), safe=False)
    return pa.ListArray.from_arrays(pc.subtract(lists.offsets, lists.offsets[0]), words)

"""The codes that a patient got together, as one row with a list."""

import numpy as np
import polars as pl
import pyarrow as pa


def grouped(keys: pl.DataFrame, entries: pl.Series) -> pl.DataFrame:
    """`keys`, which include `patient`, with the list of their `entries`. A patient's rows stay together.

    Polars' `group_by` takes several times as long where most groups are one row, as with dispensings. This
    sorts one number a row: bits of its patient, of its keys' hash, and its place. Where those bits collide, a
    group is left in several rows, as it is where two batches meet.
    """
    bits = keys.height.bit_length()
    patients = keys["patient"].to_numpy().view(np.uint64)
    packed = (patients - patients[0]) << (64 - bits)
    packed |= keys.hash_rows().to_numpy() >> (2 * bits) << bits
    packed |= np.arange(keys.height, dtype=np.uint64)
    packed.sort()
    order = pl.Series(packed & ((1 << bits) - 1)).cast(pl.get_index_type())
    keys = keys[order]
    differs = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    starts = keys.select(pl.arg_where(differs)).to_series()
    offsets = np.append(starts.to_numpy().astype(np.int64), keys.height)
    lists = pa.LargeListArray.from_arrays(offsets, entries.gather(order).to_arrow())
    return keys[starts].with_columns(entries=pl.Series(lists))

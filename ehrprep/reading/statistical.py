"""SAS, Stata and SPSS files, with their value labels and units of time."""

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat
from polars_readstat import ScanReadstat, scan_readstat

from ehrprep.reading.batching import rows_in_batch
from ehrprep.reading.storage import SAS_EPOCH, Storage, TimeUnit

# pyreadstat starts at the first page for every chunk, so its chunks are as large as memory allows.
CELLS_IN_SLOW_CHUNK = 10_000_000
_STATA_UNITS: dict[str, TimeUnit] = {
    **{"w": "week", "m": "month", "q": "quarter", "h": "half", "y": "year"},
    **{"c": "millisecond", "C": "leap millisecond", "b": "business day"},
}
# The formats QYR, MOYR and WKYR, which polars-readstat leaves as numbers.
_SPSS_PERIODS = (28, 29, 30)
_TRANSPORT_RECORD = 80


class UnusableError(Exception):
    """Its message follows the file's name, which for an unpacked copy only the caller knows."""


def _cut_short(promised: int, found: int) -> UnusableError:
    return UnusableError(
        f"is cut short: its header promises {promised:,} rows and it holds {found:,}. Copy it again"
    )


def open_statistical(path: Path) -> "Statistical | SasWithDeletedRows":
    if path.suffix.lower() != ".sas7bdat":
        return Statistical(path)
    # polars-readstat is many times faster, but takes deleted rows for rows, or fails on their pages.
    standing = pyreadstat.read_sas7bdat(path, metadataonly=True, encoding="latin1", output_format="dict")[1]
    try:
        reader = Statistical(path)
    except RuntimeError:
        return SasWithDeletedRows(path)
    return reader if reader.rows == standing.number_rows else SasWithDeletedRows(path)


def _sas_storage(length: int, shown_as: str | None) -> Storage:
    """A SAS number of four bytes is exact up to 2,097,152."""
    return Storage(
        day_zero=SAS_EPOCH,
        has_date_format=bool(re.search("DA|YY", shown_as or "")),
        rounded_from=2 ** (8 * length - 11) if 2 < length < 8 else None,
    )


class Statistical:
    def __init__(self, path: Path) -> None:
        self.path, self.format = path, path.suffix.lower()
        reader = ScanReadstat(str(path))
        self.header: list[str] = list(reader.schema)
        self.rows: int | None = reader.metadata.get("row_count")
        variables = reader.metadata.get("columns") or reader.metadata["variables"]
        described = {variable["name"]: variable for variable in variables}
        self.storage = [self._storage(described[name]) for name in self.header]
        if self.format == ".xpt":
            self._check_transport(sum(variable["storage_width"] for variable in variables))

    def _storage(self, variable: dict[str, Any]) -> Storage:
        if self.format in (".sas7bdat", ".xpt"):
            return _sas_storage(variable.get("length") or variable["storage_width"], variable["format"])
        labels = {value.strip(): label for value, label in (variable.get("value_labels") or {}).items()}
        if self.format != ".dta":
            return Storage(labels, "SPSS second" if variable.get("format_type") in _SPSS_PERIODS else None)
        unit = re.match(r"%-?(?:t(.)|d)", variable["format"] or "")
        return Storage(labels, _STATA_UNITS.get(unit[1]) if unit else None, SAS_EPOCH, bool(unit))

    def _check_transport(self, row_bytes: int) -> None:
        """The format has no row count. It ends with a whole row, padded with blanks to a whole record."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            first_row = content.find(b"HEADER RECORD*******OBS") + _TRANSPORT_RECORD
            if content.find(b"HEADER RECORD*******MEMB", first_row) >= 0:
                raise UnusableError("holds several data sets. Export each as a file of its own")
            size = len(content)
            padding = content[size - (size - first_row) % row_bytes :]
        if size % _TRANSPORT_RECORD or len(padding) >= _TRANSPORT_RECORD or padding.strip():
            raise UnusableError("is cut short: its last row is incomplete. Copy it again")

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        scan = scan_readstat(str(self.path)).select(self.header[position] for position in positions)
        found = 0
        for batch in scan.collect_batches(chunk_size=rows_in_batch(len(positions))):
            found += batch.height
            yield pl.DataFrame(
                _as_stored(values) if self.storage[position].time_unit else values
                for position, values in zip(positions, batch, strict=True)
            )
        # polars-readstat returns the first part of a truncated file without an error.
        if self.rows is not None and found < self.rows:
            raise _cut_short(self.rows, found)


def _as_stored(values: pl.Series) -> pl.Series:
    """polars-readstat takes Stata's weeks, months and years for days. This gives the numbers back."""
    if values.dtype == pl.Date:
        return (values - SAS_EPOCH).dt.total_days()
    if values.dtype == pl.Datetime:
        return values.dt.epoch("ms") - pl.Series([SAS_EPOCH]).dt.epoch("ms")[0]
    return values


class SasWithDeletedRows:
    def __init__(self, path: Path) -> None:
        self.path = path
        _, described = pyreadstat.read_sas7bdat(path, metadataonly=True, output_format="dict")
        self.header: list[str] = described.column_names
        self.rows: int = described.number_rows or 0
        self.storage = [
            _sas_storage(described.variable_storage_width[name], described.original_variable_types[name])
            for name in self.header
        ]

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        names = [self.header[position] for position in positions]
        size, found = max(1, CELLS_IN_SLOW_CHUNK // len(names)), 0
        for first in range(0, self.rows, size):
            chunk, _ = pyreadstat.read_sas7bdat(
                self.path, usecols=names, row_offset=first, row_limit=size, output_format="polars"
            )
            found += len(chunk)
            yield pl.DataFrame(chunk).select(names)
        if found != self.rows:
            raise _cut_short(self.rows, found)

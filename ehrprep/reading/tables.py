"""One table in one file, whatever its format, read in batches."""

import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from ehrcommon.errors import UserError
from ehrprep.reading.delimited import DelimitedText, refuse_broken_lines

BATCH_ROWS = 500_000
_EXTENSION = re.compile(
    r"\.(sas7bdat|dta|parquet|pq|(csv|tsv|txt|tab|dat|psv)(\.(gz|bz2|xz|zip))?|gz|bz2|xz|zip)$", re.IGNORECASE
)
_MISSING = [
    *("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "NaN", "NAN", "nan"),
    *("NONE", "None", "none", ".", "?", "-", r"\N"),
]


def table_name(path: Path) -> str | None:
    """The file's name in lower case without its extensions, or None if that is no table format."""
    name, count = _EXTENSION.subn("", path.name)
    return name.lower() if count else None


def plain_name(column: str) -> str:
    """`Person Id` is `person_id`. Letters outside ASCII become `?`, as Windows-1252 loses them."""
    return "_".join(column.lower().split()).encode("ascii", "replace").decode()


class _Parquet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: list[str] = pq.read_schema(path).names

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        names = [self.header[position] for position in positions]
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=names):
                yield pl.DataFrame(batch).select(pl.nth(batch.schema.names.index(name)) for name in names)


class _SasOrStata:
    def __init__(self, path: Path) -> None:
        from polars_readstat import ScanReadstat

        self.path = path
        reader = ScanReadstat(str(path))
        self.header: list[str] = list(reader.schema)
        self.rows: int = reader.metadata["row_count"]

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        from polars_readstat import scan_readstat

        scan = scan_readstat(str(self.path)).select(self.header[position] for position in positions)
        found = 0
        for batch in scan.collect_batches(chunk_size=BATCH_ROWS):
            found += batch.height
            yield batch
        # polars-readstat returns the first part of a truncated file without an error.
        if found != self.rows:
            raise UserError(
                f"{self.path} is cut short: its header promises {self.rows:,} rows and it holds {found:,}. "
                "Copy it again."
            )


@dataclass
class Table:
    path: Path
    columns: list[str]
    _reader: DelimitedText | _Parquet | _SasOrStata
    # Lines of the latest pass that were not rows of the table, by reason.
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def counts_days_from_1960(self) -> bool:
        return isinstance(self._reader, _SasOrStata)

    def place_of(self, row: int) -> str:
        """Where a message should point for a row of `read`, counted from zero."""
        if isinstance(self._reader, DelimitedText) and not self.skipped.total():
            return f"line {self._reader.header_line + row + 2}"
        return f"row {row + 1}"

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The columns in the types that the file gives them. Text files give untrimmed text."""
        for column in columns:
            if (count := self.columns.count(column)) != 1:
                problem = "more than one column" if count else "no column"
                raise UserError(f"{self.path} has {problem} named {column}.")
        self.skipped = Counter()
        try:
            positions = [self.columns.index(name) for name in columns]
            for batch in _one_ahead(self._reader.batches(positions, self.skipped)):
                batch.columns = list(columns)
                yield batch
        except _DAMAGED:
            raise _damaged(self.path) from None

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """A small table whole, as trimmed text that is null where missing. Any broken line is an error."""
        parts = [batch.select(given(batch[name]) for name in columns) for batch in self.batches(columns)]
        refuse_broken_lines(self.path, self.skipped)
        return pl.concat([pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), *parts])


def _one_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Reads the next batch on another core while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def trimmed(values: pl.Series) -> pl.Series:
    text = values.cast(pl.String)
    if values.dtype.is_float():
        text = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return text.str.strip_chars().replace("", None)


def given(values: pl.Series) -> pl.Series:
    """Trimmed text, null where R, SAS, SQL, pandas or a person marked the value as missing."""
    return trimmed(values).replace(_MISSING, None)


def refuse_first(table: Table, wrong: pl.Series, column: str, problem: str) -> None:
    """`wrong` holds numbers of rows of `read`."""
    if len(wrong):
        raise UserError(f"{table.path}, {table.place_of(wrong[0])}, column {column}: {problem}")


# The libraries' own messages may quote a patient's row, so they are never passed on.
_DAMAGED: tuple[Any, ...] = (
    *(OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pa.ArrowException, pl.exceptions.PolarsError, RuntimeError, ValueError),
)


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged, cut short, or not in the format that its name says. Copy it again.")


def open_table(path: Path, expect: Collection[str] = (), bare_tabs: bool = False) -> Table:
    """In a text file, the header is the line that holds most of the column names in `expect`.

    With `bare_tabs`, quotes in a tab-separated file are text like any other, unless its header has them too.
    """
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    # A file that may not be read should say so, and not look damaged.
    path.open("rb").close()
    reader: DelimitedText | _Parquet | _SasOrStata
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                reader = _Parquet(path)
            case ".sas7bdat" | ".dta":
                reader = _SasOrStata(path)
            case ".xlsx" | ".xls" | ".ods":
                raise UserError(f"{path} is a spreadsheet. Save it as CSV, with codes formatted as text.")
            case _:
                reader = DelimitedText(path, lambda name: plain_name(name) in expect, bare_tabs)
    except _DAMAGED:
        raise _damaged(path) from None
    return Table(path, [plain_name(name) for name in reader.header], reader)

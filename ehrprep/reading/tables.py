"""One table in one file, whatever its format, read in batches."""

import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from fastexcel import FastExcelError
from isal import isal_zlib
from pyreadstat import PyreadstatError, ReadstatError

from ehrcommon.errors import NO_ROOM, UserError
from ehrprep.reading import formats
from ehrprep.reading.batching import one_ahead, rows_in_batch
from ehrprep.reading.delimited import DelimitedText, refuse_broken_lines
from ehrprep.reading.headers import plain_name as plain_name
from ehrprep.reading.statistical import UnusableError, open_statistical
from ehrprep.reading.storage import Storage
from ehrprep.reading.workbooks import Workbook

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MISSING = [
    *("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "Null", "null", "NaN", "NAN", "nan"),
    *("NONE", "None", "none", ".", "?", "-", r"\N"),
]


class _Reader(Protocol):
    header: list[str]
    storage: list[Storage]

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]: ...


class _Parquet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: list[str] = pq.read_schema(path).names
        self.storage = [Storage()] * len(self.header)

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        names = [self.header[position] for position in positions]
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(rows_in_batch(len(names)), columns=names):
                yield pl.DataFrame(batch).select(pl.nth(batch.schema.names.index(name)) for name in names)


@dataclass
class Table:
    path: Path
    columns: list[str]
    _reader: _Reader
    # Columns that only the names of its folders hold, as in `year=2011/part-0.parquet`.
    _partitions: dict[str, str | None] = field(default_factory=dict)
    _unpacked: formats.Unpacked | None = None
    # Lines of the latest pass that were not rows of the table, by reason.
    skipped: Counter[str] = field(default_factory=Counter)

    def storage(self, column: str) -> Storage:
        return Storage() if column in self._partitions else self._reader.storage[self.columns.index(column)]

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
        stored = [name for name in columns if name not in self._partitions] or self.columns[:1]
        constants = {name: pl.lit(value, pl.String) for name, value in self._partitions.items()}
        with _naming_damage(self.path):
            positions = [self.columns.index(name) for name in stored]
            for batch in one_ahead(self._reader.batches(positions, self.skipped), self.path):
                batch.columns = stored
                whole = batch.with_columns(**constants)[list(columns)] if constants else batch
                # Text is read by its bytes, and short lines make many rows.
                parts = max(1, round(whole.height / rows_in_batch(len(columns))))
                yield from whole.iter_slices(-(-whole.height // parts)) if parts > 1 else [whole]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """A small table whole, as trimmed text that is null where missing. Any broken line is an error."""
        parts = [batch.select(given(batch[name]) for name in columns) for batch in self.batches(columns)]
        refuse_broken_lines(self.path, self.skipped)
        return pl.concat([pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), *parts])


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
    *(FastExcelError, PyreadstatError, ReadstatError),
)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UnusableError as error:
        raise UserError(f"{path} {error}.") from None
    except _DAMAGED as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise UserError(
                f"There is no room to unpack {path} in the temporary folder. Unpack it first, or set TMPDIR."
            ) from None
        raise UserError(
            f"{path} is damaged, cut short, or not in the format that its name says. Copy it again."
        ) from None


def _partitions(path: Path) -> dict[str, str | None]:
    folders = takewhile(lambda folder: "=" in folder.name, path.parents)
    pairs = (map(unquote, folder.name.split("=", 1)) for folder in folders)
    return {plain_name(name): None if value == _HIVE_NULL else value for name, value in pairs}


def same_bytes(first: Path, second: Path) -> bool:
    """Once unpacked."""
    with _naming_damage(second), formats.open_bytes(second) as other:
        for block in _blocks(first):
            if block != other.read(len(block)):
                return False
        return not other.read(1)


def _blocks(path: Path) -> Iterator[bytes]:
    with _naming_damage(path), formats.open_bytes(path) as stream:
        while block := stream.read(1 << 22):
            yield block


def open_table(path: Path, expect: Collection[str] = (), bare_tabs: bool = False) -> Table:
    """In a text file or a workbook, the header is the line that holds most of the column names in `expect`.

    With `bare_tabs`, quotes in a tab-separated file are text like any other, unless its header has them too.
    """
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    # A file that may not be read should say so, and not look damaged.
    path.open("rb").close()
    reader: _Reader
    with _naming_damage(path):
        ending = formats.format_of(path)
        is_binary = ending in formats.PARQUET + formats.STATISTICAL + formats.WORKBOOKS
        unpacked = formats.Unpacked.of(path) if is_binary and ending != path.suffix.lower() else None
        file = unpacked.path if unpacked else path
        if ending in formats.PARQUET:
            reader = _Parquet(file)
        elif ending in formats.STATISTICAL:
            reader = open_statistical(file)
        elif ending in formats.WORKBOOKS:
            reader = Workbook(file, path, expect)
        else:
            reader = DelimitedText(path, expect, bare_tabs)
    columns = [plain_name(name) for name in reader.header]
    partitions = {name: value for name, value in _partitions(path).items() if name not in columns}
    return Table(path, [*columns, *partitions], reader, partitions, unpacked)

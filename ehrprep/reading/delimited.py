"""Delimited text, plain or compressed, with every line accounted for."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Generator, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import webencodings
from pyarrow import csv as arrow_csv

from ehrcommon.errors import UserError
from ehrprep.reading.batching import one_ahead, rows_in_batch
from ehrprep.reading.formats import open_bytes
from ehrprep.reading.headers import count_expected, lines_that_mention
from ehrprep.reading.regular_lines import is_regular
from ehrprep.reading.storage import Storage
from ehrprep.reasons import Reason

LONGEST_LINE = 1 << 20
BLOCKS_IN_BATCH = 8
_PIECE_BYTES, _PIECES_IN_BLOCK = LONGEST_LINE, 8
_BATCH_BYTES = 32 << 20
MOST_BROKEN_LINES = 100_000
TAIL_BYTES = 200
HEADER_WITHIN_LINES = 50

BROKEN_LINES = (Reason.WRONG_WIDTH, Reason.INSIDE_QUOTES)
_LINE_END = re.compile(r"\r\n|\r|\n")


class _Line(NamedTuple):
    # In bytes of the text as UTF-8.
    start: int
    number: int


class DelimitedText:
    def __init__(self, path: Path, expect: Collection[str], bare_tabs: bool) -> None:
        self.path = path
        with open_bytes(self.path) as stream:
            head, _ = webencodings.decode(stream.read(LONGEST_LINE), "utf-8")
        lines = _LINE_END.split(head, HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
        if not head.strip():
            raise UserError(f"{path} is empty.")
        short = [(number, line) for number, line in enumerate(lines) if len(line) < csv.field_size_limit()]
        mentions = lines_that_mention([line for _, line in short[1:]], expect)
        splits = [
            (number, separator, next(csv.reader([line], delimiter=separator), []))
            for number, line in compress(short, [True, *mentions])
            for separator in ",;\t|"
        ]
        if not splits:
            raise UserError(f"{path} has no header line of under {csv.field_size_limit():,} characters.")
        self.header_line, self.separator, self.header = max(
            splits, key=lambda split: (count_expected(split[2], expect), -split[0], len(split[2]))
        )
        line_starts = [0, *(end.end() for end in islice(_LINE_END.finditer(head), self.header_line))]
        self._header_start = len(head[: line_starts[-1]].encode())
        self.storage = [Storage()] * len(self.header)
        self.quoted = not bare_tabs or self.separator != "\t" or lines[self.header_line].startswith('"')

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        """Polars reads as far as the lines are regular. Arrow, which counts odd ones, reads the rest."""
        if rest := (yield from self._regular_batches(positions)):
            yield from self._other_batches(positions, skipped, rest)

    def _regular_batches(self, positions: list[int]) -> Generator[pl.DataFrame, None, _Line | None]:
        """Returns the last line that it read, or else the header, if Arrow has to go on after it."""
        # Every block gets this header. Polars would take a row that starts with `x^` for compressed data.
        names = self.separator.join(map(str, range(len(self.header)))).encode() + b"\n"
        last = coming = _Line(self._header_start, self.header_line)
        waiting, waiting_bytes, is_whole = [], 0, True
        for block in one_ahead(self._blocks(names), self.path):
            if not (
                is_whole := bool(block) and is_regular(block, self.separator, len(self.header), self.quoted)
            ):
                break
            rows = self._parsed(block, positions)
            waiting.append(rows[1:] if coming.number == self.header_line else rows)
            start, number = coming.start - len(names), coming.number + rows.height
            last = _Line(start + block.rfind(b"\n", 0, -1) + 1, number - 1)
            coming = _Line(start + len(block), number)
            waiting_bytes += len(block)
            if waiting_bytes >= _BATCH_BYTES or sum(map(len, waiting)) >= rows_in_batch(len(positions)):
                yield pl.concat(waiting)
                waiting, waiting_bytes = [], 0
        if waiting:
            yield pl.concat(waiting)
        return None if is_whole else last

    def _blocks(self, prefix: bytes) -> Iterator[bytes]:
        """Whole lines from the header on. An empty block says that a line has no end in sight."""
        text, pieces = _Utf8(self._header_start), [prefix, b""]
        with open_bytes(self.path) as stream:
            while piece := stream.read(_PIECE_BYTES):
                piece = text(piece)
                if not (end := piece.rfind(b"\n") + 1):
                    yield b""
                    return
                if len(pieces) > _PIECES_IN_BLOCK:
                    yield b"".join([*pieces, memoryview(piece)[:end]])
                    pieces, piece = [prefix], piece[end:]
                pieces.append(piece)
        block = b"".join([*pieces, text(b"")])
        yield block if block.endswith(b"\n") else block + b"\n"

    def _parsed(self, block: bytes, positions: list[int]) -> pl.DataFrame:
        rows = pl.scan_csv(
            block,
            separator=self.separator,
            quote_char='"' if self.quoted else None,
            schema={str(position): pl.String for position in range(len(self.header))},
            null_values=[""],
        )
        return rows.select(map(str, positions)).collect()

    def _other_batches(
        self, positions: list[int], skipped: Counter[str], after: _Line
    ) -> Iterator[pl.DataFrame]:
        # Minding line breaks inside quotes doubles Arrow's work. It matters only if one falls between two
        # blocks, which Arrow refuses, and reading then goes on from that row in the careful way.
        given = 1  # Arrow is given the line before as a first row, because it refuses a file with no rows.
        for careful in (False, True):
            skipped.clear()
            seen = 0
            try:
                for batch in self._batches(positions, skipped, careful, after):
                    yield batch.slice(max(given - seen, 0))
                    seen += batch.height
                    given = max(given, seen)
                if skipped[Reason.INSIDE_QUOTES]:
                    skipped[Reason.CONTINUED] = min(
                        self._continued_lines(after), skipped[Reason.INSIDE_QUOTES]
                    )
                    skipped[Reason.INSIDE_QUOTES] -= skipped[Reason.CONTINUED]
                return
            except pa.ArrowInvalid:
                continue
        refuse_broken_lines(self.path, skipped)
        raise UserError(
            f"{self.path} has a line of over {LONGEST_LINE:,} bytes, or a quote that is never closed, "
            f"after line {after.number + given:,}."
        )

    def _continued_lines(self, first: _Line) -> int:
        """The line breaks that belong in their values. Rows that a stray quote swallowed bring separators."""
        breaks = pl.all().str.count_matches("\n", literal=True)
        swallowed = pl.all().str.count_matches(self.separator, literal=True) // max(len(self.header) - 1, 1)
        continued = pl.sum_horizontal((breaks.cast(pl.Int64) - swallowed).clip(0).sum())
        batches = self._batches(list(range(len(self.header))), Counter(), True, first)
        return sum(batch.select(continued).item() for batch in batches)

    def _batches(
        self, positions: list[int], skipped: Counter[str], careful: bool, first: _Line
    ) -> Iterator[pl.DataFrame]:
        names = [str(position) for position in range(len(self.header))]
        wanted = [names[position] for position in positions]

        def count_odd_row(row: arrow_csv.InvalidRow) -> str:
            is_note = row.actual_columns == 1 and "\n" not in row.text
            skipped[Reason.NOT_A_ROW if is_note else Reason.WRONG_WIDTH] += 1
            if not is_note and row.actual_columns < len(names):
                short_rows.append(row.text)
            return "skip" if skipped[Reason.WRONG_WIDTH] <= MOST_BROKEN_LINES else "error"

        short_rows: deque[str] = deque(maxlen=1)
        text, rows = _CountedUtf8(first.start), 0
        with open_bytes(self.path) as stream:
            reader = arrow_csv.open_csv(
                pa.TransformInputStream(pa.PythonFile(stream, "r"), text.counted),
                arrow_csv.ReadOptions(column_names=names, block_size=2 * LONGEST_LINE),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=careful,
                    ignore_empty_lines=False,
                    invalid_row_handler=count_odd_row,
                ),
                arrow_csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    check_utf8=False,
                    strings_can_be_null=True,
                    null_values=[""],
                ),
            )
            while blocks := list(islice(reader, BLOCKS_IN_BATCH)):
                batch = pl.DataFrame(pa.Table.from_batches(blocks))
                yield batch
                rows += batch.height
        if short_rows and text.tail.endswith(short_rows[0].encode()[-TAIL_BYTES:]):
            raise UserError(f"{self.path} is cut short: its last line is incomplete. Copy it again.")
        lines = text.line_ends + (not text.tail.endswith(b"\n"))
        skipped[Reason.INSIDE_QUOTES] = max(0, lines - rows - skipped.total())


def refuse_broken_lines(path: Path, skipped: Counter[str], allowed: float = 0) -> None:
    for reason in BROKEN_LINES:
        if skipped[reason] > allowed:
            raise UserError(f"{path}: {skipped[reason]:,} lines cannot be read: {reason}.")


class _Utf8:
    """Recodes a stream, and leaves out the first `skip` bytes of the result. An empty piece ends it.

    Codes, ids and dates are ASCII, so Windows-1252 needs no guess: its other letters are replaced.
    """

    def __init__(self, skip: int) -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8")
        self._skip = skip
        self._is_between_letters = False

    def __call__(self, piece: bytes) -> bytes:
        if not (self._is_between_letters and piece.isascii()):
            text = self._decoder.decode(piece, final=not piece)
            self._is_between_letters = piece[-1:].isascii() and self._decoder.encoding is webencodings.UTF8
            piece = text.encode()
        kept, self._skip = piece[self._skip :], max(0, self._skip - len(piece))
        return kept


class _CountedUtf8(_Utf8):
    line_ends, tail = 0, b""

    def counted(self, piece: pa.Buffer) -> bytes:
        recoded = self(piece.to_pybytes())
        self.tail = (self.tail + recoded[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.line_ends += int(np.count_nonzero(np.frombuffer(recoded, np.uint8) == ord("\n")))
        return recoded

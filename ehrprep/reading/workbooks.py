"""A table in an Excel workbook: on one sheet, or continued over several with the same header."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from ehrcommon.errors import UserError
from ehrprep.reading.delimited import HEADER_WITHIN_LINES
from ehrprep.reading.headers import count_expected
from ehrprep.reading.storage import Storage

ROWS_IN_FULL_SHEET = 1 << 20
_ROUNDED_FROM = 10**15


class _Header(NamedTuple):
    known: int
    sheet: str
    row: int
    names: list[str]


class Workbook:
    def __init__(self, path: Path, shown: Path, expect: Collection[str]) -> None:
        self.path, self.shown = path, shown
        book = fastexcel.read_excel(path)
        headers = []
        for sheet in book.sheet_names:
            top = book.load_sheet(
                sheet, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN_LINES, dtypes="string"
            )
            rows = enumerate([cell or "" for cell in row] for row in top.to_polars().rows())
            found = [_Header(count_expected(row, expect), sheet, at, row) for at, row in rows if any(row)]
            headers += [max(found, key=lambda header: header.known)] if found else []
        if not headers:
            raise UserError(f"{shown} is empty.")
        best = max(headers, key=lambda header: header.known)
        self.header = best.names
        self.storage = [Storage(rounded_from=_ROUNDED_FROM)] * len(self.header)
        self.sheets = [header for header in headers if header.names == best.names]
        self.other_tables = [each.sheet for each in headers if each not in self.sheets and each.known > 1]

    def batches(self, positions: list[int], skipped: Counter[str]) -> Iterator[pl.DataFrame]:
        if self.other_tables:
            raise UserError(
                f"{self.shown} has different tables on the sheets {self.sheets[0].sheet} and "
                f"{self.other_tables[0]}. Save each as a file of its own."
            )
        book = fastexcel.read_excel(self.path)
        for header in self.sheets:
            sheet = _cells(
                book.load_sheet(header.sheet, header_row=None, skip_rows=0, n_rows=None, dtypes="string")
            )
            if sheet.height >= ROWS_IN_FULL_SHEET and header is self.sheets[-1]:
                raise UserError(
                    f"{self.shown} fills its last sheet, so Excel has probably cut off the other rows. "
                    "Export the table as CSV from where it came."
                )
            yield sheet.slice(header.row + 1).select(pl.nth(positions))


def _cells(sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """A cell with an error is as unreadable as in the sheet's CSV file. `#N/A` marks a missing value."""
    cells, failures = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(cells).get_columns()
    errors: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for failure in failures.errors if failures else ():
        row, column = failure.offset_position
        errors[column, "#N/A" if "Error(NA)" in failure.detail else "#VALUE!"].append(row)
    for (column, text), rows in errors.items():
        columns[column].scatter(rows, text)
    return pl.DataFrame(columns)

"""Runs the files of `sql/quality/` on a cohort folder."""

import glob
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
from duckdb import ConstantExpression, StarExpression

from ehrcommon.cohort_format import implied_columns
from ehrcommon.interrupts import on_ctrl_c
from ehrprep.database import connect, records, sql_of
from ehrprep.quality.token_scan import HELD, SIZES, USES, Found, Tokens, scan

SCANNED = ("trajectories", "labelled")
_COUNTS_HELD = 16


class UnreadableError(Exception):
    """A query could not read its files. DuckDB's own message is dropped: it can quote a patient's row."""


@dataclass(frozen=True)
class Queries:
    cursor: duckdb.DuckDBPyConnection
    cohort: Path
    # The exact report and the one that may leave ask the same questions.
    answered: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    scanned: set[str] = field(default_factory=set)

    def rows(self, name: str, **parameters: object) -> list[dict[str, Any]]:
        if (key := f"{name} {parameters}") not in self.answered:
            with _reading(name) as query:
                self.answered[key] = records(self.cursor.execute(query, parameters))
        return self.answered[key]

    def table(self, name: str) -> pa.Table:
        with _reading(name) as query:
            return self.cursor.sql(query).to_arrow_table()

    def keep(self, name: str) -> None:
        """Stores a query's rows under its name, for later queries."""
        with _reading(name) as query:
            self.cursor.execute(f"CREATE TEMPORARY TABLE {name} AS {query}")

    def scan(self, table: str) -> None:
        """Reads a file's tokens once, for `<table>_sizes` and `<table>_uses`. See `token_scan.py`."""
        if table in self.scanned:
            return
        uses = [pl.DataFrame(schema=USES)]

        def sizes() -> Iterator[pa.RecordBatch]:
            for rows, counted in self._scan(
                table, threads, lambda tokens, row: (tokens.sizes(row), tokens.uses())
            ):
                uses.append(counted)
                if len(uses) > _COUNTS_HELD:
                    uses[:] = [_added(uses)]
                yield rows

        threads = self._threads()
        self._store(f"{table}_sizes", pa.RecordBatchReader.from_batches(SIZES, sizes()))
        self._store(f"{table}_uses", _added(uses).to_arrow())
        self.scanned.add(table)

    def holders(self, codes: list[tuple[str, bool]]) -> list[dict[str, Any]]:
        """The patients who have each code, in the last visit if its flag is set and else in any."""
        if (key := f"holders {codes}") not in self.answered:
            anywhere, last = (
                [code if flag == wanted else None for code, flag in codes] for wanted in (False, True)
            )
            held = self._scan("labelled", self._threads(), lambda tokens, _: tokens.held(anywhere, last))
            self._store("held_codes", pa.RecordBatchReader.from_batches(HELD, held))
            with _reading("audit_holders") as query:
                self.answered[key] = records(self.cursor.execute(query, {"codes": len(codes)}))
        return self.answered[key]

    def _threads(self) -> int:
        [(threads,)] = self.cursor.execute("SELECT current_setting('threads')").fetchall()
        return int(threads)

    def _scan(self, table: str, threads: int, count: Callable[[Tokens, int], Found]) -> Iterator[Found]:
        return scan(self.cohort / f"{table}.parquet", threads, count)

    def _store(self, name: str, rows: pa.Table | pa.RecordBatchReader) -> None:
        with _guarded(name):
            self.cursor.register("arriving", rows)
            self.cursor.execute(f"CREATE OR REPLACE TEMPORARY TABLE {name} AS FROM arriving")


def _added(uses: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(uses).group_by("code").sum()


@contextmanager
def _guarded(name: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error:
        raise UnreadableError(name) from None


@contextmanager
def _reading(name: str) -> Iterator[str]:
    with _guarded(name):
        yield sql_of(f"quality/{name}")


@contextmanager
def querying(cohort: Path, connection: duckdb.DuckDBPyConnection | Queries | None) -> Iterator[Queries]:
    """A build passes the same queries to validation and the report, so that its files are scanned once."""
    if isinstance(connection, Queries):
        yield connection
        return
    with ExitStack() as stack:
        database = connection or stack.enter_context(connect(cohort))
        # A cursor shares the connection's memory limit, and takes its own views and tables away with it.
        cursor = stack.enter_context(database.cursor())
        stack.enter_context(on_ctrl_c(cursor.interrupt))
        cursor.execute("SET enable_progress_bar = false")
        for table in ("trajectories", "labelled", "vocabulary", "decisions", "baseline"):
            path = glob.escape(str((cohort / f"{table}.parquet").resolve()))
            # An unreadable file fails just the queries that need it.
            with suppress(duckdb.Error):
                implied = [
                    ConstantExpression(value).alias(name)
                    for name, value in implied_columns(cohort, table).items()
                ]
                rows = cursor.read_parquet(path, hive_partitioning=False, file_row_number=table in SCANNED)
                stored = StarExpression(
                    exclude=[name for name in implied_columns(cohort, table) if name in rows.columns]
                )
                cursor.register(f"{table}_file", rows.select(stored, *implied))
        yield Queries(cursor, cohort)

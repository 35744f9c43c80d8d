"""Runs the files of `sql/quality/` on a cohort folder."""

import glob
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import ConstantExpression, StarExpression

from ehrcommon.cohort_format import implied_columns
from ehrcommon.interrupts import on_ctrl_c
from ehrprep.database import connect, records, sql_of


class UnreadableError(Exception):
    """A query could not read its files. DuckDB's own message is dropped: it can quote a patient's row."""


@dataclass(frozen=True)
class Queries:
    cursor: duckdb.DuckDBPyConnection
    # The exact report and the one that may leave ask the same questions.
    answered: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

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


@contextmanager
def _reading(name: str) -> Iterator[str]:
    try:
        yield sql_of(f"quality/{name}")
    except (duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error:
        raise UnreadableError(name) from None


@contextmanager
def querying(cohort: Path, connection: duckdb.DuckDBPyConnection | None) -> Iterator[Queries]:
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
                rows = cursor.read_parquet(path, hive_partitioning=False)
                stored = StarExpression(
                    exclude=[name for name in implied_columns(cohort, table) if name in rows.columns]
                )
                cursor.register(f"{table}_file", rows.select(stored, *implied))
        yield Queries(cursor)

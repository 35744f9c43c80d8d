"""A DuckDB connection that keeps to its memory limit, and runs the steps in `sql/`."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from ehrcommon.errors import NO_ROOM, UserError
from ehrcommon.interrupts import on_ctrl_c
from ehrprep.resources import fitting_threads, working_bytes


@contextmanager
def connect(
    beside: Path, memory_limit: str | None = None, threads: int | None = None
) -> Iterator[DuckDBPyConnection]:
    """Spills into a folder next to `beside` that only its owner can read."""
    fitting = fitting_threads(memory_limit, threads)
    config: dict[str, Any] = {
        "threads": fitting,
        # Those that read files ahead, which are otherwise four for each of the machine's cores.
        "async_threads": fitting,
        # Two builds on a large server would pin theirs to the same cores.
        "pin_threads": "off",
        "memory_limit": f"{working_bytes(memory_limit)}B",
        "preserve_insertion_order": False,
        # The steps name the large side of a join first. DuckDB's own guess is often wrong after an unnest.
        "disabled_optimizers": "join_order,build_side_probe_side",
        # It takes a staged table, whose first file is empty, for a tiny one, and would compare all pairs.
        "asof_loop_join_threshold": 0,
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
    }
    with (
        TemporaryDirectory(prefix=".spill-", dir=beside.resolve().parent) as spill,
        duckdb.connect(config=config | {"temp_directory": spill}) as connection,
        on_ctrl_c(connection.interrupt),
    ):
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.OutOfMemoryException:
            raise UserError("Memory or disk ran out. Raise --memory-limit, or free some disk.") from None
        except duckdb.IOException as error:
            for cause in NO_ROOM:
                if os.strerror(cause) in str(error):
                    raise OSError(cause, os.strerror(cause), spill) from None
            raise UserError(str(error)) from None


@cache
def sql_of(step: str) -> str:
    return files("ehrprep.sql").joinpath(f"{step}.sql").read_text(encoding="utf-8")


def run(connection: DuckDBPyConnection, *steps: str) -> DuckDBPyConnection:
    for step in steps:
        connection.execute(sql_of(step))
    return connection


def bind(connection: DuckDBPyConnection, **values: object) -> None:
    """Steps read these with `getvariable`, so that no value is ever pasted into SQL."""
    for name, value in values.items():
        connection.execute(f"SET VARIABLE {name} = ?", [value])


def load(connection: DuckDBPyConnection, table: str, frame: pl.DataFrame) -> None:
    connection.from_arrow(frame.to_arrow()).create(table)


def store_parquet(connection: DuckDBPyConnection, table: str, path: Path) -> None:
    connection.table(table).write_parquet(str(path), compression="lz4")


def view_parquet(connection: DuckDBPyConnection, view: str, *paths: Path) -> None:
    literal = [glob.escape(str(path)) for path in paths]
    connection.read_parquet(literal, hive_partitioning=False).create_view(view)


def records(result: DuckDBPyConnection) -> list[dict[str, Any]]:
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


@contextmanager
def in_schema(connection: DuckDBPyConnection, schema: str) -> Iterator[None]:
    """Steps inside see that schema's tables and the shared ones."""
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = '{schema},main'")
    yield
    connection.execute("SET search_path = 'main'")


@contextmanager
def shard_scope(connection: DuckDBPyConnection, schema: str) -> Iterator[None]:
    """A schema that lasts only as long as the block."""
    with in_schema(connection, schema):
        yield
    connection.execute(f"DROP SCHEMA {schema} CASCADE")


def gather(connection: DuckDBPyConnection, *tables: str) -> None:
    """Adds a shard's rows to the shared table `all_<table>`."""
    for table in tables:
        connection.execute(f"CREATE TABLE IF NOT EXISTS main.all_{table} AS FROM {table} LIMIT 0")
        connection.execute(f"INSERT INTO main.all_{table} FROM {table}")

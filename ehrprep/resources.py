"""The memory and the threads that a command may use. A command can ask before it loads any engine."""

import os
from functools import cache

from pydantic import ByteSize, TypeAdapter, ValidationError

from ehrcommon.errors import UserError

DEFAULT_MEMORY = "2GiB"
LEAST_MEMORY = "1GB"
_LEAST_MEMORY_WITH_A_CHILD = "2GB"
# Python, the libraries and the batches on their way in or out live outside DuckDB's own limit.
_RESERVED_BYTES = 600_000_000
_DUCKDB_SHARE = 0.8
# More than any machine has, and less than DuckDB can count.
_MOST_BYTES = 1 << 50
# DuckDB's documentation gives this as the least. Each thread holds blocks that cannot be spilled.
_BYTES_A_THREAD = 125_000_000
_POLARS_THREADS = "POLARS_MAX_THREADS"
_SIZE = TypeAdapter(ByteSize)


def working_bytes(memory_limit: str | None) -> int:
    """What is left to DuckDB of a limit on the whole process."""
    try:
        limit = _SIZE.validate_python(memory_limit or DEFAULT_MEMORY)
    except (ValidationError, OverflowError):
        raise UserError(f"--memory-limit takes a size such as 4GB, not {memory_limit!r}.") from None
    if limit < _SIZE.validate_python(LEAST_MEMORY):
        raise UserError(f"--memory-limit must be at least {LEAST_MEMORY}.")
    return int((min(limit, _MOST_BYTES) - _RESERVED_BYTES) * _DUCKDB_SHARE)


def has_room_for_a_child(memory_limit: str | None) -> bool:
    """Whether Great Expectations may wait in a process of its own, which takes 240 MB, while DuckDB works."""
    return working_bytes(memory_limit) >= working_bytes(_LEAST_MEMORY_WITH_A_CHILD)


def fitting_threads(memory_limit: str | None, threads: int | None) -> int:
    """As many as are asked for, or else one a core, as far as the memory allows."""
    if threads is not None and threads < 1:
        raise UserError("--threads must be at least 1.")
    return min(threads or usable_cores(), working_bytes(memory_limit) // _BYTES_A_THREAD)


def usable_cores() -> int:
    """`--threads` reaches every command through Polars' variable."""
    stated = os.environ.get(_POLARS_THREADS, "")
    return int(stated) if stated.isdecimal() and int(stated) else _granted_cores()


@cache
def _granted_cores() -> int:
    """DuckDB knows a container's quota, and the system knows the cores that a scheduler has granted."""
    import duckdb

    with duckdb.connect() as connection:
        ((in_quota,),) = connection.execute("SELECT current_setting('threads')").fetchall()
    granted = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(in_quota)
    return min(int(in_quota), len(granted))


def limit_libraries(memory_limit: str | None, threads: int | None) -> None:
    """Lowers the threads of PyArrow and Polars for the process. Polars keeps any that it has started."""
    import polars as pl
    import pyarrow as pa

    fitting = fitting_threads(memory_limit, threads)
    pa.set_cpu_count(min(fitting, pa.cpu_count()))
    if fitting < usable_cores():
        before = os.environ.get(_POLARS_THREADS)
        os.environ[_POLARS_THREADS] = str(fitting)
        pl.Config.reload_env_vars()
        # This starts them. The variable must not limit a later build's DuckDB.
        pl.thread_pool_size()
        if before is None:
            del os.environ[_POLARS_THREADS]
        else:
            os.environ[_POLARS_THREADS] = before

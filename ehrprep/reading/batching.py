"""How large a batch is, and how the next is read meanwhile."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
# A smaller file is read before a thread has paid for its start.
_LEAST_BYTES = 1 << 18
_MOST_ROWS, _MOST_CELLS = 250_000, 1_500_000


def rows_in_batch(columns: int) -> int:
    """A register's row with thirty diagnoses takes as much memory as many narrow ones."""
    return min(_MOST_ROWS, _MOST_CELLS // columns)


def one_ahead(items: Iterator[Item], file: Path) -> Iterator[Item]:
    """Makes the next item on another core while the caller works on this one."""
    if file.stat().st_size < _LEAST_BYTES:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item

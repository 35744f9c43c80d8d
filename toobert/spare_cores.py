"""Work beside the network. Its steps are too small to keep all the cores busy."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
_this_thread = threading.local()


@contextmanager
def on_spare_cores(work: Callable[[], Result], is_worth_it: bool = True) -> Iterator[Callable[[], Result]]:
    """Gives half of the threads to `work` and half to the block, which may call for the result.

    The halves stay as they are when one is done, since a sum's last bits depend on the number of threads.
    """
    threads, is_unwanted = torch.get_num_threads(), threading.Event()
    if threads == 1 or not is_worth_it:
        yield work
        return
    torch.set_num_threads(threads // 2)
    pool = ThreadPoolExecutor(1, initializer=setattr, initargs=(_this_thread, "is_unwanted", is_unwanted))
    try:
        with threadpool_limits(threads // 2, "blas"):
            yield pool.submit(work).result
    finally:
        is_unwanted.set()
        pool.shutdown()
        torch.set_num_threads(threads)


def stop_if_unwanted(*_: object) -> None:
    """Long work calls this often, so that an error or Ctrl-C in the block need not wait for it."""
    if hasattr(_this_thread, "is_unwanted") and _this_thread.is_unwanted.is_set():
        raise CancelledError

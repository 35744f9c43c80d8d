"""How Ctrl-C ends a command: soon, with one word, and with its scratch files removed."""

import signal
import sys
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

_cancellers: list[Callable[[], None]] = []


@contextmanager
def on_ctrl_c(cancel: Callable[[], None]) -> Iterator[None]:
    """For work that an exception does not stop: DuckDB waits for its threads to finish the query."""
    _cancellers.append(cancel)
    try:
        yield
    finally:
        _cancellers.remove(cancel)


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """The first Ctrl-C tidies up. A second kills, which costs nothing but scratch files."""
    is_pressed = False

    def stop(*_: object) -> None:
        nonlocal is_pressed
        is_pressed = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.excepthook, sys.unraisablehook = lambda *_: None, repeat_if_lost
        for cancel in _cancellers:
            cancel()
        # Polars raises one of its own, and another would cut the tidying short.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def repeat_if_lost(lost: "sys.UnraisableHookArgs") -> None:
        """No exception gets out of a finaliser, or of a callback from C."""
        if lost.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGINT, stop)
            Timer(0.05, interrupt_main).start()

    # A script's background jobs are started deaf to Ctrl-C, and stay so.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return
    signal.signal(signal.SIGINT, stop)
    try:
        yield
    except BaseException as ending:
        # DuckDB, PyArrow and half-done imports each turn the interrupt into an error of their own.
        if not is_pressed or (isinstance(ending, SystemExit) and not ending.code):
            raise
        print("\nInterrupted.", file=sys.stderr)
        # Python then dies of the signal, which also stops a shell's loop.
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

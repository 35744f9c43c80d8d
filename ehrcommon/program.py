"""The process around a command. This loads before typer does, so that Ctrl-C is quiet from the start."""

import atexit
import gc
import os
import sys
from importlib import import_module

from ehrcommon.errors import run_command_line
from ehrcommon.escaping import EscapingStream
from ehrcommon.interrupts import stopping_at_ctrl_c


def run_program(module: str) -> None:
    """Runs that module's `app`."""
    # Searches for cyclic garbage among the libraries' objects are a tenth of a short command, at both ends.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with stopping_at_ctrl_c():
        for stream in (sys.stdout, sys.stderr):
            # Windows pipes text in a small code page. A closed pipe must show before the command is over.
            stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
        sys.stdout, sys.stderr = EscapingStream(sys.stdout), EscapingStream(sys.stderr)
        # Windows's shells leave `~` to the program. Typer would also expand `$`, `%` and `[`, though quoted.
        arguments = [os.path.expanduser(word) if os.name == "nt" else word for word in sys.argv[1:]]  # noqa: PTH111
        run_command_line(lambda: import_module(module).app(arguments))

"""The `ehrprep` command. It loads next to nothing until `main` has taken charge of Ctrl-C."""

import os

from ehrcommon.lazy import lazy_names
from ehrcommon.program import run_program

__getattr__, __dir__ = lazy_names(__name__, {"commands": ("app",)})


def main() -> None:
    # A build needs no BLAS, whose idle threads would take time from it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_program(__name__)

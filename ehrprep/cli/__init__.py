"""The `ehrprep` command. It loads next to nothing until `main` has taken charge of Ctrl-C."""

import gc
import os

from ehrcommon.lazy import lazy_names
from ehrcommon.program import run_program

__getattr__, __dir__ = lazy_names(__name__, {"commands": ("app",)})


def main() -> None:
    # Idle BLAS threads and searches for cyclic garbage would take a tenth of a build, which needs neither.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    run_program(__name__)

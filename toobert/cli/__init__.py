"""The `toobert` command. It loads next to nothing until `main` has taken charge of Ctrl-C."""

import os

from ehrcommon.lazy import lazy_names
from ehrcommon.program import run_program

__getattr__, __dir__ = lazy_names(__name__, {"commands": ("app",)})


def main() -> None:
    # On Linux, PyTorch then asks for huge pages, which spare most of the page faults of large tensors.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    run_program(__name__)

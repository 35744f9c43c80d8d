"""The `toobert` command. It loads next to nothing until `main` has taken charge of Ctrl-C."""

from ehrcommon.lazy import lazy_names
from ehrcommon.program import run_program

__getattr__, __dir__ = lazy_names(__name__, {"commands": ("app",)})


def main() -> None:
    run_program(__name__)

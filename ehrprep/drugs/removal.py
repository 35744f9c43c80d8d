"""The classes that the built-in tasks act on. No choice between classes may lose one of them."""

import polars as pl

from ehrprep.task import BUILT_IN, load_task

LISTED = sorted(
    {
        code
        for task in map(load_task, BUILT_IN.glob("*.yaml"))
        for code in task.removed_drugs + task.never_control_drugs
    }
)


def is_listed(code: pl.Expr) -> pl.Expr:
    return code.str.contains(f"^({'|'.join(LISTED)})")


def is_too_short(code: pl.Expr) -> pl.Expr:
    """`C01EB` is: it holds both ivabradine, which is listed, and adenosine, which is not."""
    return code.is_in({listed[:length] for listed in LISTED for length in range(len(listed))})

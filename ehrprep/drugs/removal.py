"""The classes that the built-in tasks act on. No choice between classes may lose one of them."""

import polars as pl

LISTED = (
    *("C01A", "C01DX22", "C01EB17", "C03C", "C03D", "C09A", "C09B", "C09C", "C09D"),
    *("A10B", "A10BK", "N06D", "N06DA", "N06DX01"),
)


def is_listed(code: pl.Expr) -> pl.Expr:
    return code.str.contains(f"^({'|'.join(LISTED)})")


def is_too_short(code: pl.Expr) -> pl.Expr:
    """`C01EB` is: it holds both ivabradine, which is listed, and adenosine, which is not."""
    return code.is_in({listed[:length] for listed in LISTED for length in range(len(listed))})

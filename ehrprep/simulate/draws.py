"""Small random columns for both sources' tables."""

from collections.abc import Mapping

import numpy as np
import polars as pl


def pick(shares: Mapping[str, float], count: int, rng: np.random.Generator) -> pl.Series:
    """Text drawn by weight. The empty text stands for a missing value."""
    weights = np.array(list(shares.values()))
    texts = pl.Series([text or None for text in shares], dtype=pl.String)
    return texts.gather(rng.choice(len(weights), count, p=weights / weights.sum()))


def sometimes(chance: float, count: int, rng: np.random.Generator) -> pl.Series:
    return pl.Series(rng.random(count) < chance)


def day_number(date: str) -> int:
    return int(np.datetime64(date, "D").astype(int))


def as_date(days: pl.Expr) -> pl.Expr:
    return days.floor().cast(pl.Int32).cast(pl.Date)

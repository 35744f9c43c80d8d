"""Score tests that pick a few codes out of thousands."""

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import chdtri

RIDGE = 1.0


def screened(table: csc_array | csr_array, residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The chi-squared of adding each column to a logistic regression, ignoring overlap with what it has."""
    spread = variances @ table.power(2) - (variances @ table) ** 2 / variances.sum()
    return (residuals @ table) ** 2 / (spread + RIDGE)


def hurdle(candidates: int) -> float:
    """Of so many candidates that say nothing, one is expected to clear this chi-squared."""
    return float(chdtri(1, 1 / max(candidates, 20)))

"""Terms, and the log odds that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from toobert.inputs.histories import Histories
from toobert.inputs.vocabulary import Vocabulary
from toobert.terms.predictors import Predictors, order_of


@dataclass(frozen=True)
class Term:
    """`constant` and the `fact_names` name no code, the `CODE_KINDS` one, and `order` two."""

    kind: str
    codes: tuple[str, ...] = ()
    weight: float = 0.0

    def values(self, predictors: Predictors, vocabulary: Vocabulary) -> np.ndarray:
        ids = [vocabulary.ids[code] for code in self.codes]
        if self.kind == "order":
            return order_of(*(_column(predictors.last_visit, one) for one in ids))
        if self.codes:
            return _column(predictors.by_kind[self.kind], ids[0])
        if self.kind == "constant":
            return np.ones(len(predictors.facts))
        return predictors.facts[:, predictors.fact_names.index(self.kind)]


def _column(table: csc_array, column: int) -> np.ndarray:
    """SciPy's own indexing takes a millisecond, and a search reads thousands of columns."""
    values, entries = np.zeros(table.shape[0], table.dtype), slice(*table.indptr[column : column + 2])
    values[table.indices[entries]] = table.data[entries]
    return values


def log_odds(formulas: Sequence[Sequence[Term]], histories: Histories, vocabulary: Vocabulary) -> np.ndarray:
    """(formulas, patients)"""
    wanted = [vocabulary.ids[code] for terms in formulas for term in terms for code in term.codes]
    return log_odds_of(formulas, Predictors.of(histories, vocabulary, wanted), vocabulary)


def log_odds_of(
    formulas: Sequence[Sequence[Term]], predictors: Predictors, vocabulary: Vocabulary
) -> np.ndarray:
    weighted = ([term.weight * term.values(predictors, vocabulary) for term in terms] for terms in formulas)
    return np.stack([np.sum(parts, axis=0) for parts in weighted])

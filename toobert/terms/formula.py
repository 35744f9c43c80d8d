"""Terms, and the log odds that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
            return order_of(*predictors.last_visit[:, ids].toarray().T)
        if self.codes:
            return predictors.by_kind[self.kind][:, ids].toarray().ravel()
        if self.kind == "constant":
            return np.ones(len(predictors.facts))
        return predictors.facts[:, predictors.fact_names.index(self.kind)]


def log_odds(formulas: Sequence[Sequence[Term]], histories: Histories, vocabulary: Vocabulary) -> np.ndarray:
    """(formulas, patients)"""
    wanted = [vocabulary.ids[code] for terms in formulas for term in terms for code in term.codes]
    return log_odds_of(formulas, Predictors.of(histories, vocabulary, wanted), vocabulary)


def log_odds_of(
    formulas: Sequence[Sequence[Term]], predictors: Predictors, vocabulary: Vocabulary
) -> np.ndarray:
    weighted = ([term.weight * term.values(predictors, vocabulary) for term in terms] for terms in formulas)
    return np.stack([np.sum(parts, axis=0) for parts in weighted])

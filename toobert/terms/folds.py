"""Finds each fold's terms."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.folds import FoldLogits
from toobert.labels.study import Study
from toobert.settings import MAX_TOKENS
from toobert.terms.formula import Term, log_odds_of
from toobert.terms.predictors import Predictors
from toobert.terms.search import search


@dataclass(frozen=True, eq=False)
class FoldTerms:
    formulas: list[list[Term]]
    logits: FoldLogits
    agreed: list[dict[str, Any]]


def find_terms(study: Study, vocabulary: Vocabulary) -> FoldTerms:
    predictors = Predictors.of(study.histories(vocabulary).recent(MAX_TOKENS), vocabulary)
    formulas = [
        search(
            predictors.select(rows), vocabulary, study.labels[rows], study.weights[rows], study.patient[rows]
        )
        for rows in map(study.training, study.folds)
    ]
    logits = log_odds_of(formulas, predictors, vocabulary)
    held_out = [own[study.held_out(fold)] for fold, own in zip(study.folds, logits, strict=True)]
    agreed = _agreed(formulas, study, predictors, vocabulary)
    return FoldTerms(formulas, FoldLogits(study, held_out, logits[:, study.test]), agreed)


def _agreed(
    formulas: list[list[Term]], study: Study, predictors: Predictors, vocabulary: Vocabulary
) -> list[dict[str, Any]]:
    """The terms about codes that most folds chose, with the number of patients that each touches."""
    weights: dict[Term, list[float]] = {}
    for term in chain(*formulas):
        weights.setdefault(Term(term.kind, term.codes), []).append(term.weight)
    return [
        {
            "kind": term.kind,
            "codes": list(term.codes),
            "descriptions": [vocabulary.descriptions[vocabulary.ids[code]] for code in term.codes],
            "folds": len(found),
            "weight": round(float(np.mean(found)), 2),
            "patients": study.people(study.is_learned_from & (term.values(predictors, vocabulary) != 0)),
        }
        for term, found in weights.items()
        if term.codes and 2 * len(found) > len(formulas)
    ]

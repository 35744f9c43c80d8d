"""Chooses terms one at a time, each by a score test against the logistic regression on those before it."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from toobert.inputs.histories import FIRST_CODE
from toobert.inputs.timing import PATIENT_FACTS
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.screening import RIDGE, hurdle, screened
from toobert.spare_cores import stop_if_unwanted
from toobert.terms.formula import Term
from toobert.terms.predictors import CODE_KINDS, Predictors, order_of

PAIRED_CODES = 256
SHORTLIST = 32
MOST_TERMS = 100


def search(
    predictors: Predictors,
    vocabulary: Vocabulary,
    labels: np.ndarray,
    weights: np.ndarray,
    patient: np.ndarray,
) -> list[Term]:
    """Screening every candidate is the slow part, so one screening serves until its shortlist is used up."""
    candidates = _Candidates(predictors, vocabulary)
    is_read = np.count_nonzero(predictors.facts, axis=0) > 0
    is_read[: len(PATIENT_FACTS)] = True
    terms = [Term(kind) for kind in compress(predictors.fact_names, is_read)]
    most_terms = MOST_TERMS + is_read[len(PATIENT_FACTS) :].sum()
    fit = _Fit.of(predictors.facts.compress(is_read, axis=1), labels, weights / weights.mean())
    gained = True
    while gained:
        gained, (shortlist, hurdles) = False, candidates.screen(fit)
        columns = np.column_stack([term.values(predictors, vocabulary) for term in shortlist])
        while len(terms) < most_terms and (margins := fit.statistics(columns, patient) - hurdles).max() > 0:
            stop_if_unwanted()
            best = margins.argmax()
            terms.append(shortlist[best])
            fit, hurdles[best], gained = fit.with_column(columns[:, best]), np.inf, True
    weighted = zip([*terms, Term("constant")], fit.coefficients.tolist(), strict=True)
    return [replace(term, weight=weight) for term, weight in weighted]


@dataclass(frozen=True, eq=False)
class _Fit:
    design: np.ndarray  # (patients, terms), the constant last
    labels: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray  # weighted
    variances: np.ndarray  # of those residuals

    @classmethod
    def of(cls, columns: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "_Fit":
        design = np.column_stack([columns, np.ones(len(columns))])
        model = LogisticRegression(C=1 / RIDGE, solver="newton-cholesky").fit(design[:, :-1], labels, weights)
        coefficients = np.append(model.coef_, model.intercept_)
        risks = expit(design @ coefficients)
        return cls(
            design,
            labels,
            weights,
            coefficients,
            weights * (labels - risks),
            weights**2 * risks * (1 - risks),
        )

    def with_column(self, column: np.ndarray) -> "_Fit":
        return self.of(np.column_stack([self.design[:, :-1], column]), self.labels, self.weights)

    def statistics(self, columns: np.ndarray, patient: np.ndarray) -> np.ndarray:
        """The score test's chi-squared for adding each column, from the part of it that no term explains."""
        scaled = self.design.T * self.variances
        information = scaled @ self.design + RIDGE * np.eye(len(scaled))
        unexplained = columns - self.design @ np.linalg.solve(information, scaled @ columns)
        variance = self.variances @ unexplained**2
        if len(np.unique(patient)) < len(patient):
            # A patient's samples repeat each other's evidence. The variance over patients allows for
            # that, but alone it is too small for a rare code whose patients all stayed well.
            by_patient = csr_array((self.residuals, (patient, np.arange(len(patient))))) @ unexplained
            variance = np.maximum(variance, (by_patient**2).sum(0))
        return (self.residuals @ unexplained) ** 2 / (variance + RIDGE)


class _Candidates:
    def __init__(self, predictors: Predictors, vocabulary: Vocabulary) -> None:
        self.predictors, self.names = predictors, vocabulary.names
        patients = predictors.last_visit.count_nonzero(axis=0)
        self.paired = (
            FIRST_CODE + np.argsort(-patients[FIRST_CODE : len(vocabulary)], kind="stable")[:PAIRED_CODES]
        )
        self.last_visits = predictors.last_visit[:, self.paired].astype(np.int16).toarray(order="C")
        self.pairs = np.tril_indices(len(self.paired), -1)
        self.code_hurdle, self.pair_hurdle = (
            hurdle(int(np.count_nonzero(patients))),
            hurdle(len(self.pairs[0])),
        )

    def screen(self, fit: _Fit) -> tuple[list[Term], np.ndarray]:
        """The most promising terms and their hurdles, by a test that ignores overlap with the chosen ones."""
        residuals, variances = fit.residuals.astype(np.float32), fit.variances.astype(np.float32)
        terms = []
        for kind in CODE_KINDS:
            statistics = screened(self.predictors.by_kind[kind], residuals, variances)
            terms += [Term(kind, (self.names[code],)) for code in _best(statistics)]
        hurdles = [self.code_hurdle] * len(terms)

        sums = np.zeros((2, len(self.paired), len(self.paired)))
        for rarer, visits in enumerate(self.last_visits.T):
            rows = visits.nonzero()[0]
            order = order_of(visits[rows, None], self.last_visits[rows, :rarer]).astype(np.float32)
            sums[:, rarer, :rarer] = residuals[rows] @ order, variances[rows] @ abs(order)
        totals, spread = sums[:, *self.pairs]
        for pair in _best(totals**2 / (spread + RIDGE)):
            codes = tuple(self.names[self.paired[side[pair]]] for side in self.pairs)
            # Name the order that raises the odds.
            terms.append(Term("order", codes if totals[pair] > 0 else codes[::-1]))
            hurdles.append(self.pair_hurdle)
        return terms, np.array(hurdles)


def _best(statistics: np.ndarray) -> np.ndarray:
    return np.argsort(-statistics, kind="stable")[:SHORTLIST]

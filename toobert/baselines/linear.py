"""Ridge logistic regression, on everything or on age, sex, the history's length and covariates alone."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from toobert.baselines.features import Features
from toobert.baselines.tuning import best_setting, fold_logits
from toobert.labels.folds import FoldLogits
from toobert.labels.study import Study
from toobert.spare_cores import stop_if_unwanted

INVERSE_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


def logistic_regression(study: Study, features: Features) -> tuple[np.ndarray, FoldLogits]:
    """Also gives each fold's coefficients, the intercept last."""
    return _ridge(study, features.for_regression())


def demographics(study: Study, features: Features) -> tuple[np.ndarray, FoldLogits]:
    return _ridge(study, csr_array(features.demographics))


def _ridge(study: Study, table: csr_array) -> tuple[np.ndarray, FoldLogits]:
    table = table.astype(np.float64)
    model = LogisticRegression(solver="newton-cg", warm_start=True, tol=1e-5)

    def fitted(rows: np.ndarray, inverse_penalty: float) -> np.ndarray:
        stop_if_unwanted()
        model.set_params(C=inverse_penalty).fit(table[rows], study.labels[rows], study.weights[rows])
        return np.append(model.coef_, model.intercept_)

    def logits(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return table[rows] @ coefficients[:-1] + coefficients[-1]

    tried = study.trial_rows()[0]
    best = best_setting(study, ((one, partial(logits, fitted(tried, one))) for one in INVERSE_PENALTIES))
    coefficients = np.stack([fitted(study.training(fold), best) for fold in study.folds])
    return coefficients, fold_logits(study, (partial(logits, own) for own in coefficients))

"""Chooses a baseline's setting as a network's epoch is chosen: by the loss on the held-out fold."""

from collections.abc import Callable, Iterator

import numpy as np

from toobert.evaluation.calibration import log_losses
from toobert.evaluation.study import Study

# Gives the logits of some rows of the study.
Predictor = Callable[[np.ndarray], np.ndarray]


def tuned_scores(study: Study, candidates: Callable[[int], Iterator[Predictor]]) -> np.ndarray:
    """(folds, test patients). `candidates(fold)` fits ever more flexible models, until one does worse."""
    scores = []
    for fold in study.folds:
        held_out = study.held_out(fold)
        lowest_loss = np.inf
        for predict in candidates(fold):
            logits = predict(held_out)
            loss = np.average(log_losses(study.labels[held_out], logits), weights=study.weights[held_out])
            if loss >= lowest_loss:
                break
            lowest_loss, best = loss, study.calibration(fold, logits).score(predict(study.test))
        scores.append(best)
    return np.stack(scores)

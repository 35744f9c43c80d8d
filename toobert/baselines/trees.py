"""Gradient boosting on every feature, and a random forest on counts."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import torch
from scipy.sparse import csr_array, csr_matrix, hstack
from sklearn.ensemble import RandomForestClassifier

from toobert.baselines.features import Features
from toobert.baselines.tuning import Predictor, best_setting, fold_logits
from toobert.labels.calibration import logits_of
from toobert.labels.folds import FoldLogits
from toobert.labels.study import Study
from toobert.spare_cores import stop_if_unwanted

TREES = 100
MOST_PATIENTS_A_TREE = 10_000
SMALLEST_LEAVES = (30, 10, 3, 1)

MOST_ROUNDS, PATIENCE, UNJUDGED_ROUNDS = 800, 30, 50
LEAVES = (6, 31)
# A model may be exported. Scoring needs none of these lines, and a leaf's size can be a small count.
WITHOUT_COUNTS = re.compile(r"^(tree_sizes|(leaf|internal)_(count|weight))=.*\n", re.MULTILINE)
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.06,
    "feature_fraction": 0.3,
    "lambda_l2": 20,
    "max_bin": 31,
    "min_data_in_leaf": 20,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


def random_forest(study: Study, features: Features) -> tuple[None, FoldLogits]:
    table = hstack([features.counts, csr_array(features.demographics)], format="csr")

    def fitted(rows: np.ndarray, leaf: int, seed: int) -> Predictor:
        patients = min(len(rows), MOST_PATIENTS_A_TREE)
        forest = RandomForestClassifier(
            TREES,
            min_samples_leaf=leaf,
            max_samples=patients,
            n_jobs=torch.get_num_threads(),
            random_state=seed,
        )
        forest.fit(table[rows].tocsc(), study.labels[rows], study.weights[rows])
        return lambda scored: logits_of(forest.predict_proba(table[scored])[:, 1])

    tried = study.trial_rows()[0]
    # A leaf too large to split the patients at all would tie with the next, and end the search.
    leaves = [size for size in SMALLEST_LEAVES if size <= max(1, len(tried) / 10)]
    best = best_setting(study, ((leaf, fitted(tried, leaf, study.seed)) for leaf in leaves))
    return None, fold_logits(
        study, (fitted(study.training(fold), best, (study.seed + fold) % 2**32) for fold in study.folds)
    )


def gradient_boosting(study: Study, features: Features) -> tuple[list[str], FoldLogits]:
    """Also gives each fold's trees, in LightGBM's text format."""
    table, (tried, judging) = csr_matrix(features.for_trees()), study.trial_rows()
    common: dict[str, Any] = BOOSTING | {"num_threads": torch.get_num_threads(), "seed": study.seed % 2**30}

    def dataset(rows: np.ndarray, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            table[rows], study.labels[rows], reference, study.weights[rows], params=common
        )

    def logits(booster: lightgbm.Booster, rows: np.ndarray) -> np.ndarray:
        return np.asarray(booster.predict(table[rows], raw_score=True, num_threads=common["num_threads"]))

    def candidates() -> Iterator[tuple[tuple[int, int], Predictor]]:
        training, stop = dataset(tried), [lightgbm.early_stopping(PATIENCE, verbose=False)]
        judged = [dataset(judging, training)]
        for leaves in LEAVES:
            booster = lightgbm.train(
                common | {"num_leaves": leaves},
                training,
                MOST_ROUNDS,
                judged,
                callbacks=[*stop, stop_if_unwanted],
            )
            yield (leaves, booster.best_iteration), partial(logits, booster)

    leaves, rounds = best_setting(study, candidates()) if len(judging) else (LEAVES[0], UNJUDGED_ROUNDS)
    boosters = [
        lightgbm.train(
            common | {"num_leaves": leaves, "seed": common["seed"] + fold},
            dataset(study.training(fold)),
            rounds,
            callbacks=[stop_if_unwanted],
        )
        for fold in study.folds
    ]
    return [WITHOUT_COUNTS.sub("", booster.model_to_string()) for booster in boosters], fold_logits(
        study, (partial(logits, own) for own in boosters)
    )

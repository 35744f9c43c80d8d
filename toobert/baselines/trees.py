"""Gradient boosting on the most promising features, and a random forest on counts."""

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
from toobert.baselines.stored import COLUMN, boosted
from toobert.baselines.tuning import Predictor, best_setting, fold_logits
from toobert.labels.calibration import logits_of
from toobert.labels.folds import FoldLogits
from toobert.labels.screening import screened
from toobert.labels.study import Study
from toobert.spare_cores import stop_if_unwanted

TREES = 100
MOST_PATIENTS_A_TREE = 10_000
SMALLEST_LEAVES = (30, 10, 3, 1)

MOST_ROUNDS, PATIENCE, UNJUDGED_ROUNDS = 800, 30, 50
LEAVES = (6, 31)
SMALLEST_LEAF, MOST_COLUMNS = 20, 1200
# A model may be exported. Scoring needs none of these lines, and a leaf's size can be a small count.
WITHOUT_COUNTS = re.compile(r"^(tree_sizes|(leaf|internal)_(count|weight))=.*\n", re.MULTILINE)
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.06,
    "feature_fraction": 0.3,
    "lambda_l2": 20,
    "max_bin": 31,
    "min_data_in_leaf": SMALLEST_LEAF,
    "deterministic": True,
    "force_col_wise": True,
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
    table, (tried, judging) = features.for_trees(), study.trial_rows()
    common: dict[str, Any] = BOOSTING | {"num_threads": torch.get_num_threads(), "seed": study.seed % 2**30}

    def dataset(
        rows: np.ndarray, columns: np.ndarray, reference: lightgbm.Dataset | None
    ) -> lightgbm.Dataset:
        own, names = csr_matrix(table[rows][:, columns]), [f"{COLUMN}{column}" for column in columns]
        return lightgbm.Dataset(
            own, study.labels[rows], reference, study.weights[rows], feature_name=names, params=common
        )

    def logits(booster: lightgbm.Booster, rows: np.ndarray) -> np.ndarray:
        return boosted(booster, table[rows])

    def screen(rows: np.ndarray) -> np.ndarray:
        return _promising(table[rows], study.labels[rows], study.weights[rows], features.dense.shape[1])

    def candidates() -> Iterator[tuple[tuple[int, int], Predictor]]:
        training = dataset(tried, columns := screen(tried), None)
        judged, stop = [dataset(judging, columns, training)], lightgbm.early_stopping(PATIENCE, verbose=False)
        for leaves in LEAVES:
            settings = common | {"num_leaves": leaves}
            booster = lightgbm.train(
                settings, training, MOST_ROUNDS, judged, callbacks=[stop, stop_if_unwanted]
            )
            yield (leaves, booster.best_iteration), partial(logits, booster)

    def of_fold(fold: int) -> lightgbm.Booster:
        rows, settings = study.training(fold), common | {"num_leaves": leaves, "seed": common["seed"] + fold}
        return lightgbm.train(
            settings, dataset(rows, screen(rows), None), rounds, callbacks=[stop_if_unwanted]
        )

    leaves, rounds = best_setting(study, candidates()) if len(judging) else (LEAVES[0], UNJUDGED_ROUNDS)
    boosters = list(map(of_fold, study.folds))
    texts = [WITHOUT_COUNTS.sub("", booster.model_to_string()) for booster in boosters]
    return texts, fold_logits(study, (partial(logits, own) for own in boosters))


def _promising(table: csr_array, labels: np.ndarray, weights: np.ndarray, always: int) -> np.ndarray:
    """The last `always` columns, and those that go most with the labels. The rest add time and noise."""
    share = np.average(labels, weights=weights)
    statistics = screened(table, weights * (labels - share), weights**2 * share * (1 - share))
    # A parent with one code, or a window that holds the same visits as the next, repeats a column.
    _, distinct = np.unique(np.random.default_rng(0).random(len(labels)) @ table, return_index=True)
    filled = np.bincount(table.indices, minlength=table.shape[1])
    usable = distinct[filled[distinct] >= SMALLEST_LEAF]
    best = usable[np.argsort(-statistics[usable], kind="stable")[:MOST_COLUMNS]]
    return np.union1d(best, np.arange(table.shape[1] - always, table.shape[1]))

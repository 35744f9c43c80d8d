"""The two baselines of a blend, as a run stores them and scores with them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, csr_matrix

from toobert.baselines.features import Features

# Trees name each column by its place in the whole table.
COLUMN = "Column_"


def boosted(booster: Any, table: csr_array) -> np.ndarray:
    """The log odds of a LightGBM model, from `Features.for_trees`."""
    columns = [int(name.removeprefix(COLUMN)) for name in booster.feature_name()]
    own = csr_matrix(table[:, columns])
    return np.asarray(booster.predict(own, raw_score=True, num_threads=torch.get_num_threads()))


@dataclass(frozen=True, eq=False)
class Baselines:
    coefficients: np.ndarray  # (folds, columns), the intercept last
    trees: list[str]  # for each fold, in LightGBM's text format

    def logits(self, features: Features) -> dict[str, np.ndarray]:
        """(folds, samples) for each."""
        table = features.for_trees()
        linear = features.for_regression() @ self.coefficients[:, :-1].T + self.coefficients[:, -1]
        trees = np.stack([boosted(booster, table) for booster in self._boosters])
        return {"logistic_regression": linear.T, "gradient_boosting": trees}

    @cached_property
    def _boosters(self) -> list[Any]:
        # It loads scikit-learn, which takes a second and which a run without trees does without.
        import lightgbm

        return [lightgbm.Booster(model_str=text) for text in self.trees]

"""Trains any model of the comparison by name, and finds it again if it was trained before."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import sklearn
import torch
from torch import nn

from ehrcommon.errors import UserError
from toobert.baselines import linear, neural, trees
from toobert.baselines.features import features_of
from toobert.checkpoints import DamagedFile, checkpoint_path, load_tensors, save_tensors
from toobert.cohort import Cohort
from toobert.evaluation.study import Study
from toobert.finetuning import FoldResults, finetune, fit_folds
from toobert.pretraining import Pretrained, pretrain, untrained
from toobert.progress import console
from toobert.settings import Schedule, Settings
from toobert.training import Curve

CLASSICAL = {
    "demographics": linear.demographics,
    "logistic_regression": linear.logistic_regression,
    "random_forest": trees.random_forest,
    "gradient_boosting": trees.gradient_boosting,
}
NEURAL = {"mlp": neural.Perceptron, "bigru": neural.Recurrent}
SWAP_METHODS = ("rcs", "ccs", "rvs", "cvs")
PRETRAINED = ("mlm", *SWAP_METHODS)
MODELS = (*CLASSICAL, *NEURAL, "no_pretraining", *PRETRAINED)

# A network that starts from nothing needs a rate of its own: the paper's fine-tuning rate would starve it.
LEARNING_RATES = (3e-3, 1e-2)


@dataclass(frozen=True, eq=False)
class Trained:
    scores: np.ndarray  # (folds, test patients)
    curves: Curve = field(default_factory=list)
    networks: Sequence[nn.Module] = ()
    swap_rate: float | None = None


@dataclass(frozen=True, eq=False)
class Workbench:
    cohort: Cohort
    settings: Settings
    checkpoints: Path
    swap_rates: Sequence[float]  # to choose among
    warm_start: bool = False  # RCS starts from the weights of CCS
    share: float = 1.0

    @cached_property
    def study(self) -> Study:
        all_labels = self.settings.labels == "all"
        return Study.open(
            self.cohort.path, pretrain_labels=all_labels, share=self.share, seed=self.settings.seed
        )

    def pretrained(self, objective: str, swap_rate: float | None) -> Pretrained:
        start = self.pretrained("ccs", swap_rate) if objective == "rcs" and self.warm_start else None
        settings = self.settings.changed(objective=objective, pretraining={"swap_rate": swap_rate})
        return pretrain(self.cohort, settings, self.checkpoints, start)

    def train(self, model: str) -> Trained:
        console.print(
            f"{model}: {len(self.study.folds)} folds on {self.share:.0%} of the labels", style="bold"
        )
        if model in CLASSICAL:
            return Trained(self._classical(model))
        trained = self._finetuned(model) if model in PRETRAINED else self._from_nothing(model)
        return replace(trained, curves=[point | {"model": model} for point in trained.curves])

    def _finetuned(self, objective: str) -> Trained:
        candidates = []
        for rate in self.swap_rates if objective in SWAP_METHODS else [None]:
            pretrained = self.pretrained(objective, rate)
            candidates.append(
                (rate, pretrained, finetune(self.study, pretrained, self.settings, self.checkpoints))
            )
        rate, pretrained, best = max(candidates, key=lambda candidate: _held_out_auc(candidate[2]))
        return Trained(best.test_scores, pretrained.curves + best.curves, best.networks, rate)

    def _from_nothing(self, model: str) -> Trained:
        budget = self.settings.finetuning.model_dump(
            include={"epochs", "patience", "batch_size", "min_steps"}
        )
        schedules = (Schedule(**budget, learning_rate=rate, layer_decay=1) for rate in LEARNING_RATES)
        best = max((self._fit(model, schedule) for schedule in schedules), key=_held_out_auc)
        return Trained(best.test_scores, best.curves, best.networks)

    def _fit(self, model: str, schedule: Schedule) -> FoldResults:
        vocabulary, settings = self.cohort.vocabulary, self.settings.changed(finetuning=schedule.model_dump())
        if model not in NEURAL:
            return finetune(self.study, untrained(vocabulary, settings), settings, self.checkpoints)
        return fit_folds(
            model,
            lambda: NEURAL[model](len(vocabulary), settings.model),
            self.study,
            vocabulary.encode(self.study.labelled),
            schedule,
            settings,
            self.checkpoints,
        )

    def _classical(self, model: str) -> np.ndarray:
        study, features = self.study, features_of(self.study)
        counts = features.counts
        inputs = counts.indptr, counts.indices, counts.data, features.recency.data, features.demographics
        design = study.labels, study.weights, study.fold, study.is_learned_from, study.test
        path = checkpoint_path(
            self.checkpoints,
            (model, sklearn.__version__, study.seed, study.gives_risks, counts.shape),
            *map(torch.tensor, (*inputs, *design)),
        )
        with suppress(DamagedFile):
            return load_tensors(path)[0]["scores"].numpy()
        scores = CLASSICAL[model](study)
        save_tensors(path, {"scores": torch.from_numpy(scores)})
        return scores


def chosen(names: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """In the order of `allowed`, and all of them if none is named."""
    if unknown := [name for name in names if name not in allowed]:
        raise UserError(f"This experiment has no model {unknown[0]!r}. Choose from {', '.join(allowed)}.")
    return [name for name in allowed if name in names or not names]


def _held_out_auc(results: FoldResults) -> float:
    """Candidates share their folds, so a sum ranks them as a mean does."""
    return sum(area for area in results.held_out_aucs if area is not None)

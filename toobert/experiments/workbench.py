"""Trains any model of the comparison by name, and finds it again if it was trained before."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ehrcommon.errors import UserError
from toobert.baselines import linear, neural, trees
from toobert.baselines.features import Features
from toobert.fitting import Fitted, Rivals, features_of
from toobert.inputs.cohort import Cohort
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.folds import FoldLogits
from toobert.labels.study import Study
from toobert.progress import console, in_parts, part
from toobert.settings import Finetuning, Settings
from toobert.terms.folds import find_terms
from toobert.training.checkpoints import DamagedFile, checkpoint_path, load_tensors, save_tensors
from toobert.training.finetuning import FoldResults, Inputs, finetune, fit_folds
from toobert.training.loop import Curve
from toobert.training.pretraining import Pretrained, pretrain, untrained

CLASSICAL: dict[str, Callable[[Study, Features], tuple[object, FoldLogits]]] = {
    "demographics": linear.demographics,
    "logistic_regression": linear.logistic_regression,
    "random_forest": trees.random_forest,
    "gradient_boosting": trees.gradient_boosting,
}
NEURAL = {"mlp": neural.Perceptron, "bigru": neural.Recurrent}
SWAP_METHODS = ("rcs", "ccs", "rvs", "cvs")
PRETRAINED = ("mlm", *SWAP_METHODS)
NETWORKS = ("no_pretraining", *PRETRAINED)
WITHOUT_TERMS = (*CLASSICAL, *NEURAL, *NETWORKS)
MODELS = (*WITHOUT_TERMS, "terms", "toobert")

# A network that starts from nothing needs a rate of its own: the paper's fine-tuning rate would starve it.
LEARNING_RATES = (3e-3, 1e-2)
FROM_NOTHING: dict[str, Any] = {"layer_decay": 1, "embedding_epsilon": 1e-3}
Candidate = tuple[Pretrained, FoldResults, float | None]  # with its swap rate


@dataclass(frozen=True, eq=False)
class Trained:
    scores: np.ndarray  # (folds, test patients)
    curves: Curve = field(default_factory=list)
    networks: Sequence[nn.Module] = ()
    swap_rate: float | None = None

    @classmethod
    def of(cls, model: str, result: FoldResults, swap_rate: float | None = None) -> "Trained":
        curves = [point | {"model": model} for point in result.curves]
        return cls(result.logits.test_scores, curves, result.networks, swap_rate)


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
        start = None
        if objective == "rcs" and self.warm_start:
            with part(0.5):
                start = self.pretrained("ccs", swap_rate)
        settings = self.settings.changed(objective=objective, pretraining={"swap_rate": swap_rate})
        return pretrain(self.cohort, settings, self.checkpoints, start)

    def train(self, model: str) -> Trained:
        console.print(
            f"{model}: {len(self.study.folds)} folds on {self.share:.0%} of the labels", style="bold"
        )
        if model in CLASSICAL:
            return Trained(self._classical(model))
        if model == "terms":
            return Trained(find_terms(self.study, self._vocabulary).logits.test_scores)
        if model in PRETRAINED:
            _, result, rate = self._finetuned(model)
            return Trained.of(model, result, rate)
        if model != "toobert":
            return Trained.of(model, self._from_nothing(model))
        pretrained, result, rate = self._finetuned(self.settings.objective)
        rivals = Rivals.fit(self.study, self._vocabulary, self.settings)
        blended = Fitted.of(self.study, self.settings, pretrained, result, rivals).logits["toobert"]
        return Trained.of(model, replace(result, logits=blended), rate)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return self.cohort.vocabulary.for_model(self.settings.model)

    def _finetuned(self, objective: str) -> Candidate:
        """At the best swap rate. The curves start with pretraining's."""

        def at(rate: float | None) -> Candidate:
            with part(0.5):
                pretrained = self.pretrained(objective, rate)
            result = finetune(self.study, pretrained, self.settings, self.checkpoints)
            return pretrained, replace(result, curves=pretrained.curves + result.curves), rate

        rates: Sequence[float | None] = [None] if objective == "mlm" else self.swap_rates
        return max(in_parts(rates, at), key=lambda candidate: candidate[1].logits.held_out_auc)

    def _from_nothing(self, model: str) -> FoldResults:
        budget = self.settings.finetuning.model_dump(
            include={"epochs", "patience", "batch_size", "min_steps", "decay_steps", "fold_epochs", "hazards"}
        )
        schedules = [Finetuning(**budget, learning_rate=rate, **FROM_NOTHING) for rate in LEARNING_RATES]
        results = in_parts(schedules, partial(self._fit, model))
        return max(results, key=lambda result: result.logits.held_out_auc)

    def _fit(self, model: str, schedule: Finetuning) -> FoldResults:
        vocabulary, settings = self.cohort.vocabulary, self.settings.changed(finetuning=schedule.model_dump())
        if model not in NEURAL:
            return finetune(self.study, untrained(vocabulary, settings), settings, self.checkpoints)
        return fit_folds(
            model,
            lambda _: NEURAL[model](len(vocabulary), settings.model, self.study.background),
            self.study,
            Inputs(self.study.histories(vocabulary)),
            schedule,
            settings,
            self.checkpoints,
        )

    def _classical(self, model: str) -> np.ndarray:
        study = self.study
        design = study.labels, study.weights, study.fold, study.is_learned_from, study.test
        path = checkpoint_path(
            self.checkpoints,
            (
                model,
                version("scikit-learn"),
                version("lightgbm"),
                study.seed,
                study.gives_risks,
                self._vocabulary.names,
            ),
            *study.histories(self._vocabulary).tensors,
            *map(torch.tensor, design),
        )
        with suppress(DamagedFile):
            return load_tensors(path)[0]["scores"].numpy()
        scores = CLASSICAL[model](study, features_of(study, self._vocabulary))[1].test_scores
        save_tensors(path, {"scores": torch.from_numpy(scores)})
        return scores


def chosen(names: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """In the order of `allowed`, and all of them if none is named."""
    if unknown := [name for name in names if name not in allowed]:
        raise UserError(f"This experiment has no model {unknown[0]!r}. Choose from {', '.join(allowed)}.")
    return [name for name in allowed if name in names or not names]

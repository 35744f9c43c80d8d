"""Trains one classifier a fold, stopping early on the patients that the fold holds out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ehrcommon.errors import UserError
from toobert.checkpoints import checkpoint_path
from toobert.devices import choose_device, mixed_precision, seeded
from toobert.evaluation.calibration import Calibration, recalibrated_loss
from toobert.evaluation.metrics import auc
from toobert.evaluation.study import Study
from toobert.histories import Histories
from toobert.inference import score
from toobert.model import Classifier
from toobert.pretraining import Pretrained
from toobert.settings import Schedule, Settings
from toobert.training import Curve, Job, best_epoch, fit


@dataclass(frozen=True, eq=False)
class FoldResults:
    networks: list[nn.Module]
    calibrations: list[Calibration]
    test_scores: np.ndarray  # (folds, test patients)
    held_out_aucs: list[float | None]
    curves: Curve


def finetune(study: Study, pretrained: Pretrained, settings: Settings, work: Path) -> FoldResults:
    if not settings.model.fits(pretrained.settings.model):
        raise UserError("Fine-tuning cannot change the pretrained model's width, heads or depth.")

    prevalence = float(np.average(study.labels, weights=study.weights * study.is_learned_from))

    def make_network() -> Classifier:
        network = Classifier(len(pretrained.vocabulary), settings.model)
        network.encoder.load_state_dict(pretrained.network.encoder.state_dict())
        network.start_at_prevalence(prevalence)
        return network

    histories = pretrained.vocabulary.encode(study.labelled).recent(settings.model.history_limit)
    return fit_folds("toobert", make_network, study, histories, settings.finetuning, settings, work)


def fit_folds(
    name: str,
    make_network: Callable[[], nn.Module],
    study: Study,
    histories: Histories,
    schedule: Schedule,
    settings: Settings,
    work: Path,
) -> FoldResults:
    """A network maps `Histories` to logits. `histories` follows the rows of the study."""
    device = choose_device(settings.device)
    histories = histories.to(device)
    networks, calibrations, test_scores, aucs, curves = [], [], [], [], []
    for fold in study.folds:
        with seeded(settings.seed, fold):
            network = make_network().to(device)
        training, held_out = (
            _Examples.of(study, histories, rows) for rows in (study.training(fold), study.held_out(fold))
        )
        checkpoint = checkpoint_path(
            work,
            (name, network, settings.seed, settings.model, schedule, fold, device.type),
            *training.tensors,
            *held_out.tensors,
            *network.state_dict().values(),
        )
        job = Job(
            f"Training {name}, fold {fold}",
            training.histories.lengths,
            training.loss,
            held_out.measure if len(held_out.labels) else None,
            schedule,
            (settings.seed, fold),
        )
        curve = fit(network, job, checkpoint)

        calibration = study.calibration(fold, score(network, held_out.histories))
        test_scores.append(calibration.score(score(network, histories.select(study.test))))
        networks.append(network)
        calibrations.append(calibration)
        aucs.append(best_epoch(curve).get("held_out_auc"))
        curves += [{"model": name, "stage": "finetuning", "fold": fold} | epoch for epoch in curve]
    return FoldResults(networks, calibrations, np.stack(test_scores), aucs, curves)


@dataclass(frozen=True, eq=False)
class _Examples:
    histories: Histories
    labels: Tensor
    weights: Tensor

    @classmethod
    def of(cls, study: Study, histories: Histories, rows: np.ndarray) -> "_Examples":
        labels, weights = (
            torch.tensor(column[rows], device=histories.codes.device)
            for column in (study.labels, study.weights)
        )
        return cls(histories.select(rows), labels, weights / weights.mean())

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return *self.histories.tensors, self.labels, self.weights

    def loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        with mixed_precision(rows.device):
            logits = network(self.histories.select(rows))
        return F.binary_cross_entropy_with_logits(logits.float(), self.labels[rows], self.weights[rows])

    def measure(self, network: nn.Module) -> dict[str, float | None]:
        logits = score(network, self.histories)
        labels, weights = self.labels.cpu().numpy(), self.weights.cpu().numpy()
        return {
            "held_out_loss": recalibrated_loss(logits, labels, weights),
            "held_out_auc": auc(labels, logits, weights),
        }

"""Trains one classifier a fold, stopping early on patients that are held out."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.devices import choose_device, seeded, send, take
from toobert.inputs.histories import Histories
from toobert.labels.calibration import recalibrated_loss
from toobert.labels.folds import FoldLogits
from toobert.labels.metrics import auc
from toobert.labels.study import NO_FOLD, Study
from toobert.network.hazards import Hazards
from toobert.network.inference import score, score_folds, summaries_of
from toobert.network.model import Classifier
from toobert.progress import in_parts, part
from toobert.settings import Finetuning, Settings
from toobert.training.checkpoints import checkpoint_path
from toobert.training.loop import Curve, Job, Rows, fit
from toobert.training.pretraining import Pretrained
from toobert.training.start import start_at_regression

# Below this, five whole trainings cost little, and their mean is steadier than one.
FEWEST_SHARED_ROWS = 3000
# Patients with the outcome. Fewer would teach a reader that can forecast more noise than signal.
FEWEST_TO_TRAIN_A_READER = 1000
FOLD_RATE_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class FoldResults:
    networks: list[nn.Module]
    logits: FoldLogits
    curves: Curve
    horizon_shares: np.ndarray | None  # as in `Scores`, of the test samples, if the networks have hazards


@dataclass(frozen=True, eq=False)
class Inputs:
    """With `summaries`, the reader is left as it is, and only the layers above it learn."""

    histories: Histories
    summaries: Tensor | None = None

    def select(self, rows: Tensor | np.ndarray) -> "Inputs":
        return Inputs(self.histories.select(rows), None if self.summaries is None else self.summaries[rows])

    @torch.no_grad()
    def scored_by(self, network: nn.Module) -> np.ndarray:
        if self.summaries is None or not len(self.histories):
            return score(network, self.histories)
        summaries = send(self.summaries, next(network.eval().parameters()))
        batches = torch.arange(len(summaries)).split(4096)
        logits = [network(self.histories.select(rows), take(summaries, rows)) for rows in batches]
        return torch.cat(logits).cpu().numpy()


@part()
def finetune(study: Study, pretrained: Pretrained, settings: Settings, work: Path) -> FoldResults:
    prevalence = float(np.average(study.labels, weights=study.weights * study.is_learned_from))
    histories = study.histories(pretrained.vocabulary).recent(settings.model.tokens_read)
    follow_up = study.follow_up if settings.finetuning.hazards else None
    summaries = None
    with part(0.1, "Reading the histories"):
        if pretrained.network.forecast:
            summaries = summaries_of(pretrained.network.to(choose_device(settings.device)), histories)

    def make_network(rows: np.ndarray) -> Classifier:
        intervals = follow_up.shares.shape[1] if follow_up else 0
        network = Classifier(pretrained.vocabulary, settings.model, study.background, intervals)
        own = network.state_dict()
        known = pretrained.network.state_dict().items()
        carried = {name: weight for name, weight in known if name in own and own[name].shape == weight.shape}
        network.load_state_dict(carried, strict=False)
        network.start_at_prevalence(prevalence)
        if network.hazards and follow_up:
            followed = study.with_censored(rows)
            network.hazards.start_at_rates(
                *map(torch.tensor, (follow_up.events[followed], follow_up.shares[followed]))
            )
        if summaries is not None or network.key_codes:
            inputs = Inputs(histories, summaries).select(rows)
            start_at_regression(network, study, rows, inputs.histories, inputs.summaries)
        return network

    is_small = study.people(study.is_learned_from & (study.labels == 1)) < FEWEST_TO_TRAIN_A_READER
    inputs = Inputs(histories, summaries if is_small else None)
    rate_share = 1.0 if summaries is None else settings.finetuning.pretrained_rate_share
    return fit_folds("toobert", make_network, study, inputs, settings.finetuning, settings, work, rate_share)


@part()
def fit_folds(
    name: str,
    make_network: Callable[[np.ndarray], nn.Module],
    study: Study,
    inputs: Inputs,
    schedule: Finetuning,
    settings: Settings,
    work: Path,
    rate_share: float = 1.0,
) -> FoldResults:
    """`make_network` is given its training rows, and a network maps `Histories` to logits.

    `inputs` follows the rows of the study. `rate_share` is as in `Job`.
    """
    device = choose_device(settings.device)

    def made(fold: int, rows: np.ndarray) -> nn.Module:
        with seeded(settings.seed, fold + 1):
            return make_network(rows).to(device)

    def train(network: nn.Module, fold: int, rows: np.ndarray, judging: np.ndarray) -> Curve:
        is_timed = bool(getattr(network, "hazards", None))
        training = _Examples.of(study, inputs, rows, is_timed, settings.model.code_dropout)
        held_out = _Examples.of(study, inputs, judging, False, 0)
        checkpoint = checkpoint_path(
            work,
            (name, network, settings.seed, settings.model, schedule, fold, device.type),
            *training.tensors,
            *held_out.tensors,
            *network.state_dict().values(),
        )
        title = "Fine-tuning" if name == "toobert" else f"Training {name}"
        measure = held_out.measure if len(judging) else None
        job = Job(title, training.rows, measure, schedule, (settings.seed, fold + 1), rate_share)
        return fit(network, job, checkpoint)

    shared, judging = study.shared_rows()
    start, shared_curve = None, []
    if inputs.summaries is None and schedule.fold_epochs and len(shared) >= FEWEST_SHARED_ROWS:
        with part(0.8):
            shared_curve = train(start := made(NO_FOLD, shared), NO_FOLD, shared, judging)
        rate, rate_share = FOLD_RATE_SHARE * schedule.learning_rate, 1.0
        schedule = schedule.model_copy(update={"epochs": schedule.fold_epochs, "learning_rate": rate})
        if isinstance(start, Classifier):
            # The folds keep this reader, so that scoring reads a history once and not five times.
            own = np.flatnonzero((study.fold != NO_FOLD) & ~study.is_test)
            summaries = torch.full((len(inputs.histories), start.summary_width), torch.nan)
            summaries[own] = summaries_of(start, inputs.histories.select(own))
            inputs = Inputs(inputs.histories, summaries)

    def of_fold(fold: int) -> tuple[nn.Module, np.ndarray, Curve]:
        rows, held_out = study.training(fold), study.held_out(fold)
        network = deepcopy(start) if start else made(fold, rows)
        curve = shared_curve + train(network, fold, np.setdiff1d(rows, shared) if start else rows, held_out)
        keys = {"model": name, "stage": "finetuning", "fold": fold}
        points = [keys | point | {"epoch": epoch} for epoch, point in enumerate(curve, 1)]
        return network, inputs.select(held_out).scored_by(network), points

    networks, held_out_logits, curves = map(list, zip(*in_parts(study.folds, of_fold), strict=True))
    has_hazards = bool(getattr(networks[0], "hazards", None))
    tested = score_folds(
        networks, inputs.histories.select(study.test), len(study.horizons) if has_hazards else 1
    )
    logits = FoldLogits(study, held_out_logits, tested.logits)
    return FoldResults(networks, logits, list(chain(*curves)), tested.horizon_shares if has_hazards else None)


@dataclass(frozen=True, eq=False)
class _Examples:
    inputs: Inputs
    targets: tuple[Tensor, Tensor]  # labels and weights, or else a `FollowUp`'s events and shares
    code_dropout: float

    @classmethod
    def of(
        cls, study: Study, inputs: Inputs, rows: np.ndarray, is_timed: bool, code_dropout: float
    ) -> "_Examples":
        if is_timed and study.follow_up:
            rows = study.with_censored(rows)
            targets = torch.tensor(study.follow_up.events[rows]), torch.tensor(study.follow_up.shares[rows])
        else:
            weights = torch.tensor(study.weights[rows])
            targets = torch.tensor(study.labels[rows]), weights / weights.mean()
        return cls(inputs.select(rows), targets, code_dropout)

    @property
    def tensors(self) -> tuple[Tensor | None, ...]:
        return *self.inputs.histories.tensors, self.inputs.summaries, *self.targets

    def rows(self) -> Rows:
        return Rows(self.inputs.histories.lengths, self.loss)

    def loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        batch = self.inputs.select(rows)
        first, second = (send(target[rows], next(network.parameters())) for target in self.targets)
        if not isinstance(network, Classifier):
            logits = network(batch.histories.thinned(self.code_dropout))
            return F.binary_cross_entropy_with_logits(logits.float(), first, second)
        if batch.summaries is None:
            summaries = network.summarise(batch.histories.thinned(self.code_dropout))
        else:
            summaries = send(batch.summaries, first)
        outputs = network.outputs(batch.histories, summaries).float()
        loss = (Hazards.loss if network.hazards else F.binary_cross_entropy_with_logits)(
            outputs, first, second
        )
        return loss + network.key_codes.penalty() if network.key_codes else loss

    def measure(self, network: nn.Module) -> dict[str, float | None]:
        logits = self.inputs.scored_by(network)
        labels, weights = (target.numpy() for target in self.targets)
        return {
            "held_out_loss": recalibrated_loss(logits, labels, weights),
            "held_out_auc": auc(labels, logits, weights),
        }

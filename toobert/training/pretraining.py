"""Pretraining on the pretrain split: masked codes, plus the order objective."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ehrcommon.errors import UserError
from toobert.devices import choose_device, rank_and_processes, seeded
from toobert.inputs.cohort import Cohort
from toobert.inputs.histories import Histories, batches_by_length
from toobert.inputs.vocabulary import Vocabulary
from toobert.network.model import Pretrainer
from toobert.network.transfer import carry
from toobert.objectives.masking import Masked, mask_codes
from toobert.objectives.swaps import Swapped, Swapper
from toobert.progress import console
from toobert.settings import MAX_TOKENS, Pretraining, Settings
from toobert.training.checkpoints import checkpoint_path
from toobert.training.loop import Curve, Job, best_epoch, fit

LIMIT_QUANTILE = 0.7
# Code swaps teach more, but their cost grows with the square of a window's length.
LONGEST_FOR_CODE_SWAPS = 512
# A tenth of the patients, unless that is too few to judge by, or more than it takes.
MIN_MONITORED, MAX_MONITORED = 20, 10_000


@dataclass(frozen=True, eq=False)
class Pretrained:
    network: Pretrainer
    vocabulary: Vocabulary
    settings: Settings
    curves: Curve
    origins: Sequence[dict[str, Any]] = ()  # of the cohorts that it was pretrained on

    @property
    def order_accuracy(self) -> float | None:
        """On the monitoring patients, at the epoch that was kept."""
        return best_epoch(self.curves).get("order_accuracy") if self.curves else None

    def carried_to(self, vocabulary: Vocabulary, settings: Settings) -> "Pretrained":
        target = untrained(vocabulary, settings)
        self.copy_into(target)
        return replace(target, curves=self.curves, origins=self.origins)

    def copy_into(self, target: "Pretrained") -> None:
        if not self.settings.model.fits(target.settings.model):
            raise UserError("A pretrained model's width, heads and depth cannot be changed.")
        carry(self.network, self.vocabulary, target.network, target.vocabulary)


@dataclass(frozen=True)
class Examples:
    """Draws a window for each patient, and from it one masked and one possibly swapped copy."""

    limit: int
    tokens: int
    swapper: Swapper | None

    def draw(self, histories: Histories) -> tuple[Masked, Swapped | None]:
        windows = histories.random_window(self.limit)
        return mask_codes(windows, self.tokens), self.swapper.examples(windows) if self.swapper else None


def untrained(vocabulary: Vocabulary, settings: Settings) -> Pretrained:
    vocabulary = vocabulary.for_model(settings.model)
    with seeded(settings.seed):
        return Pretrained(Pretrainer(vocabulary, settings.model).eval(), vocabulary, settings, [])


def pretrain(cohort: Cohort, settings: Settings, work: Path, start: Pretrained | None = None) -> Pretrained:
    """Checkpoints go to `work`: a job that was finished there is loaded, and one that was killed goes on."""
    device, histories = choose_device(settings.device), cohort.pretraining()
    settings = settings.changed(objective=objective_for(histories, settings))
    model = untrained(cohort.vocabulary, settings)
    network = model.network
    network.start_at_frequencies(histories.codes)
    if start is not None:
        start.copy_into(model)
    checkpoint = checkpoint_path(
        work,
        (settings.seed, settings.objective, settings.model.dropout, settings.pretraining),
        (device.type, rank_and_processes()[1]),
        model.vocabulary.lineage,
        *histories.tensors,
        *network.state_dict().values(),
    )
    job = pretraining_job(histories, len(cohort.vocabulary), settings)
    curve = fit(network.to(device), job, checkpoint)
    curves = [{"model": "toobert", "stage": "pretraining", "fold": None} | epoch for epoch in curve]
    return replace(model, curves=curves, origins=[*(start.origins if start else ()), cohort.origin])


def length_limit(histories: Histories, schedule: Pretraining) -> int:
    quantile = histories.lengths.kthvalue(math.ceil(LIMIT_QUANTILE * len(histories))).values
    return schedule.length_limit or min(int(quantile), MAX_TOKENS)


def objective_for(histories: Histories, settings: Settings) -> str:
    if settings.objective != "auto":
        return settings.objective
    return "ccs" if length_limit(histories, settings.pretraining) <= LONGEST_FOR_CODE_SWAPS else "rvs"


def pretraining_job(histories: Histories, tokens: int, settings: Settings) -> Job:
    schedule, objective = settings.pretraining, objective_for(histories, settings)
    limit = length_limit(histories, schedule)
    training, monitored = _set_aside(histories, settings.seed)
    swapper = Swapper.for_objective(objective, schedule.swap_rate, training, tokens)
    examples, share = Examples(limit, tokens, swapper), own_share(training)
    console.print(
        f"Pretraining ({objective}) on {len(training):,} patients, {len(monitored):,} held out, "
        f"at most {limit} tokens at a time"
    )

    def weighted(mlm_loss: Tensor, order_loss: Tensor) -> Tensor:
        return schedule.mlm_weight * mlm_loss + schedule.order_weight * order_loss

    def loss(network: nn.Module, rows: Tensor) -> Tensor:
        outputs = network(*examples.draw(share.select(rows)))
        return weighted(outputs.mlm_loss, outputs.order_loss)

    def measure(network: nn.Module) -> dict[str, float | None]:
        sums, counts = torch.zeros(2, 3, dtype=torch.float64)
        for rows in batches_by_length(monitored.lengths, math.ceil(len(monitored) / 128), shuffle=False):
            masked, swapped = examples.draw(monitored.select(rows))
            sizes = torch.tensor([len(masked.targets), *[len(swapped.labels) if swapped else 0] * 2])
            sums += torch.stack(network(masked, swapped)).cpu() * sizes
            counts += sizes
        mlm_loss, order_loss, accuracy = sums / counts.clamp(min=1)
        losses = {"held_out_loss": weighted(mlm_loss, order_loss).item(), "mlm_loss": mlm_loss.item()}
        return {**losses, "order_accuracy": accuracy.item() if counts[2] else None} if swapper else {**losses}

    lengths = share.lengths.clamp(max=limit)
    return Job("Pretraining", lengths, loss, measure if len(monitored) else None, schedule, (settings.seed,))


def _set_aside(histories: Histories, seed: int) -> tuple[Histories, Histories]:
    count = min(len(histories) // 10, MAX_MONITORED)
    count = count if count >= MIN_MONITORED else 0
    with seeded(seed):
        rows = torch.randperm(len(histories))
    return histories.select(rows[count:]), histories.select(rows[:count])


def own_share(histories: Histories) -> Histories:
    """Processes must take equally many steps, so the last shares wrap around to the first patients."""
    rank, processes = rank_and_processes()
    rows = torch.arange(math.ceil(len(histories) / processes)) * processes + rank
    return histories.select(rows % len(histories))

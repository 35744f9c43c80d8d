"""Pretraining on the pretrain split: masked codes, plus the order objective."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ehrcommon.errors import UserError
from toobert.checkpoints import checkpoint_path
from toobert.cohort import Cohort
from toobert.devices import choose_device, mixed_precision, rank_and_processes, seeded
from toobert.histories import Histories, batches_by_length
from toobert.masking import Masked, mask_codes
from toobert.model import Pretrainer
from toobert.progress import console
from toobert.settings import MAX_TOKENS, Settings
from toobert.swaps import Swapped, Swapper
from toobert.training import Curve, Job, best_epoch, fit
from toobert.vocabulary import Vocabulary

LIMIT_QUANTILE = 0.7
# A tenth of the patients, unless that is too few to judge by, or more than it takes.
MIN_MONITORED, MAX_MONITORED = 20, 10_000


@dataclass(frozen=True, eq=False)
class Pretrained:
    network: Pretrainer
    vocabulary: Vocabulary
    settings: Settings
    curves: Curve
    origin: dict[str, Any] | None = None  # of the cohort that it was pretrained on

    @property
    def order_accuracy(self) -> float | None:
        """On the monitoring patients, at the epoch that was kept."""
        return best_epoch(self.curves).get("order_accuracy") if self.curves else None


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
    with seeded(settings.seed):
        return Pretrained(Pretrainer(len(vocabulary), settings.model).eval(), vocabulary, settings, [])


def pretrain(cohort: Cohort, settings: Settings, work: Path, start: Pretrained | None = None) -> Pretrained:
    """Checkpoints go to `work`: a job that was finished there is loaded, and one that was killed goes on."""
    device, histories = choose_device(settings.device), cohort.pretraining()
    network = untrained(cohort.vocabulary, settings).network
    network.start_at_frequencies(histories.codes)
    if start is not None:
        if start.vocabulary.tokens != cohort.vocabulary.tokens or not start.settings.model.fits(
            settings.model
        ):
            raise UserError("A warm start needs a model with the same vocabulary, width, heads and depth.")
        network.load_state_dict(start.network.state_dict())
    checkpoint = checkpoint_path(
        work,
        (settings.seed, settings.objective, settings.model.dropout, settings.pretraining),
        (device.type, rank_and_processes()[1]),
        *histories.tensors,
        *network.state_dict().values(),
    )
    job = pretraining_job(histories.to(device), len(cohort.vocabulary), settings)
    curve = fit(network.to(device), job, checkpoint)
    curves = [{"model": "toobert", "stage": "pretraining", "fold": None} | epoch for epoch in curve]
    return Pretrained(network, cohort.vocabulary, settings, curves, cohort.origin)


def length_limit(histories: Histories) -> int:
    quantile = histories.lengths.cpu().kthvalue(math.ceil(LIMIT_QUANTILE * len(histories))).values
    return min(int(quantile), MAX_TOKENS)


def pretraining_job(histories: Histories, tokens: int, settings: Settings) -> Job:
    schedule = settings.pretraining
    limit = schedule.length_limit or length_limit(histories)
    training, monitored = _set_aside(histories, settings.seed)
    swapper = Swapper.for_objective(settings.objective, schedule.swap_rate, training, tokens)
    examples, share = Examples(limit, tokens, swapper), own_share(training)
    console.print(
        f"Pretraining ({settings.objective}) on {len(training):,} patients, {len(monitored):,} held out, "
        f"at most {limit} tokens at a time"
    )

    def weighted(mlm_loss: Tensor, order_loss: Tensor) -> Tensor:
        return schedule.mlm_weight * mlm_loss + schedule.order_weight * order_loss

    def loss(network: nn.Module, rows: Tensor) -> Tensor:
        batch = examples.draw(share.select(rows))
        with mixed_precision(rows.device):
            outputs = network(*batch)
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

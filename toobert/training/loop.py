"""The one training loop, for pretraining, fine-tuning and the neural baselines."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ehrcommon.errors import UserError
from toobert.devices import mixed_precision, rank_and_processes, seeded
from toobert.inputs.histories import batches_by_length
from toobert.progress import console, part, reach
from toobert.settings import Schedule
from toobert.training.checkpoints import DamagedFile, load_tensors, prefixed, save_tensors, under
from toobert.training.optimiser import Optimiser

WARM_UP_SHARE = 0.05
SMALLEST_BATCH = 8

Curve = list[dict[str, Any]]


class Rows(NamedTuple):
    lengths: Tensor  # of this process's training rows; every process has equally many
    loss: Callable[[nn.Module, Tensor], Tensor]  # of the network on some of those rows


@dataclass(frozen=True)
class Job:
    title: str
    rows: Callable[[], Rows]  # for the next epoch
    measure: Callable[[nn.Module], dict[str, float | None]] | None  # gives `held_out_loss` at least
    schedule: Schedule
    seed: tuple[int, ...]
    rate_share: float = 1.0  # for the weights that have a good start


@part()
def fit(network: nn.Module, job: Job, checkpoint: Path) -> Curve:
    """Leaves `network` with its best epoch's weights, or the last one's if nothing is held out.

    An epoch's random numbers follow from its number, so a resumed job equals an unbroken one.
    """
    rank, processes = rank_and_processes()
    optimiser = Optimiser(network, job.schedule, job.rate_share)
    curve, best = _resume(checkpoint, network, optimiser)
    if curve:
        console.print(f"{job.title}: resuming after epoch {len(curve)}")
    # A batch in which no row can be swapped leaves the order head unused.
    trained = DistributedDataParallel(network, find_unused_parameters=True) if processes > 1 else network

    while not _is_finished(curve, job.schedule):
        epoch = len(curve) + 1
        reach(len(curve) / job.schedule.epochs)
        with seeded(*job.seed, epoch, rank), part(1 / job.schedule.epochs, job.title):
            measures = {"epoch": epoch, "training_loss": train_epoch(trained, optimiser, job, epoch)}
        curve.append(measures | _measure(network, job))
        if best_epoch(curve)["epoch"] == epoch:
            best = {name: weight.clone() for name, weight in network.state_dict().items()}
        if rank == 0:
            state = {} if _is_finished(curve, job.schedule) else _state(network, optimiser)
            save_tensors(checkpoint, prefixed("best", best) | state, curve)

    network.load_state_dict(best)
    network.eval()
    return curve


def best_epoch(curve: Curve) -> dict[str, Any]:
    return min(curve, key=lambda epoch: epoch.get("held_out_loss", -epoch["epoch"]))


def train_epoch(network: nn.Module, optimiser: Optimiser, job: Job, epoch: int) -> float:
    lengths, loss_of = job.rows()
    steps = _steps_an_epoch(len(lengths), job.schedule)
    batches = batches_by_length(lengths, steps, shuffle=True)
    device = next(network.parameters()).device
    total = torch.zeros((), device=device)
    decay = job.schedule.weight_decay * min(1, (job.schedule.decay_steps or steps) / steps)
    network.train()
    for step, rows in enumerate(batches):
        with mixed_precision(device):
            loss = loss_of(network, rows)
        loss.backward()
        done = (epoch - 1 + (step + 0.5) / steps) / job.schedule.epochs
        optimiser.step(_annealing(done) if job.schedule.anneal else 1, decay)
        total += loss.detach()
        reach((step + 1) / steps)
    if not total.isfinite():
        raise UserError(f"{job.title} diverged in epoch {epoch}. Lower the learning rate.")
    return total.item() / steps


def _steps_an_epoch(rows: int, schedule: Schedule) -> int:
    """A small cohort gets smaller batches, or it would take too few steps to learn."""
    rows_each = math.ceil(schedule.batch_size / rank_and_processes()[1])
    return max(math.ceil(rows / rows_each), min(schedule.min_steps, rows // SMALLEST_BATCH))


def _annealing(done: float) -> float:
    return min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))


def _is_finished(curve: Curve, schedule: Schedule) -> bool:
    if not curve:
        return False
    return len(curve) >= min(schedule.epochs, best_epoch(curve)["epoch"] + schedule.patience)


def _measure(network: nn.Module, job: Job) -> dict[str, Any]:
    """Every epoch sees the same held-out masks and swaps, and every process the same result."""
    if job.measure is None:
        return {}
    rank, processes = rank_and_processes()
    network.eval()
    with seeded(*job.seed), torch.no_grad():
        shared = [job.measure(network) if rank == 0 else {}]
    if processes > 1:
        distributed.broadcast_object_list(shared)
    return shared[0]


def _state(network: nn.Module, optimiser: Optimiser) -> dict[str, Tensor]:
    tensors = prefixed("last", network.state_dict())
    for name, weight in network.named_parameters():
        tensors |= prefixed(f"optimiser/{name}", optimiser.state.get(weight, {}))
    return tensors


def _resume(path: Path, network: nn.Module, optimiser: Optimiser) -> tuple[Curve, dict[str, Tensor]]:
    if not path.exists():
        return [], {}
    try:
        tensors, curve = load_tensors(path)
    except DamagedFile:
        console.print(f"The checkpoint {path} is damaged, so this part starts again.")
        return [], {}
    network.load_state_dict(under("last", tensors) or under("best", tensors))
    for name, weight in network.named_parameters():
        state = under(f"optimiser/{name}", tensors)
        optimiser.state[weight] = {key: value.to(weight.device) for key, value in state.items()}
    return curve, under("best", tensors)

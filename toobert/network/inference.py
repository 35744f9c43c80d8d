"""Runs a network over many patients, in float32 on every device."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.inputs.histories import Histories, batches_by_length
from toobert.network.hazards import Hazards
from toobert.network.model import Classifier, Reader

BATCH_SIZE = 256


@torch.no_grad()
def in_batches(
    network: nn.Module, compute: Callable[[Histories], Tensor], histories: Histories
) -> np.ndarray:
    """`compute` gives one row a patient, by way of `network`."""
    if not len(histories):
        return np.empty(0, dtype=np.float32)
    network.eval()
    batches = batches_by_length(histories.lengths, math.ceil(len(histories) / BATCH_SIZE), shuffle=False)
    results = torch.cat([compute(histories.select(rows)) for rows in batches])
    return results.cpu()[torch.cat(batches).argsort()].numpy()


def score(network: nn.Module, histories: Histories) -> np.ndarray:
    """A logit for each patient."""
    return in_batches(network, network, histories)


def summaries_of(network: Reader, histories: Histories) -> Tensor:
    return torch.from_numpy(in_batches(network, network.summarise, histories)).view(-1, network.summary_width)


class Scores(NamedTuple):
    logits: np.ndarray  # (folds, patients), of the longest horizon
    # (folds, patients, horizons): the share of the longest horizon's risk that comes by each. It never falls.
    horizon_shares: np.ndarray


def score_folds(networks: Sequence[nn.Module], histories: Histories, horizons: int = 1) -> Scores:
    """Folds that have one reader in common read each history once."""
    first = networks[0]
    is_shared = isinstance(first, Classifier) and all(map(first.reads_like, networks[1:]))

    def of_batch(batch: Histories) -> Tensor:
        """(patients, folds, 1 + horizons)"""
        given = (first.summarise(batch),) if is_shared and isinstance(first, Reader) else ()
        return torch.stack([_logit_and_shares(one, batch, given, horizons) for one in networks], dim=1)

    found = in_batches(nn.ModuleList(networks), of_batch, histories)
    found = found.reshape(len(histories), len(networks), 1 + horizons).swapaxes(0, 1)
    return Scores(found[:, :, 0].astype(np.float32), found[:, :, 1:])


def _logit_and_shares(
    network: nn.Module, batch: Histories, given: tuple[Tensor, ...], horizons: int
) -> Tensor:
    if not (isinstance(network, Classifier) and network.hazards):
        return F.pad(network(batch, *given)[:, None], (0, horizons), value=1)
    risks = Hazards.risks(network.outputs(batch, *given).double()).unflatten(1, (horizons, -1))[:, :, -1]
    return torch.column_stack([risks[:, -1].logit(1e-7), risks / risks[:, -1:]])

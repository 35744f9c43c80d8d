"""Trajectories a second in pretraining: ordinary PyTorch beside toobert, on the same patients.

In both, a trajectory passes through the paper's model twice a step, once masked and once for the order
head, with dropout and an Adam update. Only toobert's time includes drawing windows, masks and swaps.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.devices import choose_device, seeded
from toobert.inputs.cohort import load_cohort
from toobert.inputs.histories import PAD, Histories
from toobert.inputs.tokens import Tokens, lay_out
from toobert.inputs.vocabulary import Vocabulary
from toobert.network.model import Encoder, Layer
from toobert.objectives.masking import Masked
from toobert.objectives.pretrainer import Pretrainer
from toobert.objectives.swaps import ORDER_HIDDEN, Swapper
from toobert.settings import Settings, resolve_settings
from toobert.training.loop import train_epoch
from toobert.training.optimiser import Optimiser
from toobert.training.pretraining import Examples, pretraining_job, untrained

BATCH_SIZE = 128
LENGTH_LIMITS = {"stay": 86, "window": 274}
OBJECTIVES = ("mlm", "rcs", "ccs", "rvs", "cvs")
IGNORED = -100


def plain_layer(layer: Layer, queries: Tensor, inputs: Tensor, present: Tensor) -> Tensor:
    """A textbook transformer layer on padded tensors, with the weights of ours."""

    def dropout(vectors: Tensor) -> Tensor:
        return F.dropout(vectors, layer.dropout.p, layer.training)

    asked, keys, values = map(layer.by_head, (layer.query(queries), layer.key(inputs), layer.value(inputs)))
    mixed = F.scaled_dot_product_attention(asked, keys, values, attn_mask=present[:, None, None])
    hidden = layer.attention_norm(queries + dropout(layer.output(mixed.transpose(1, 2).flatten(2))))
    return layer.output_norm(hidden + dropout(layer.feed_forward(hidden)))


def plain_encoding(encoder: Encoder, tokens: Tokens, layers: int | None = None) -> Tensor:
    """(patients, length, width) after so many layers, or after all."""
    embedding = encoder.embedding
    codes = F.embedding_bag(embedding.lineage, embedding.codes, mode="sum", padding_idx=PAD)
    slots = embedding.slots(tokens.histories)[torch.arange(len(tokens.ids))[:, None], tokens.visits]
    vectors = F.embedding(tokens.ids, embedding.scale * codes) + slots
    vectors = F.dropout(embedding.norm(vectors), embedding.dropout.p, encoder.training)
    for layer in encoder.stack[:layers]:
        vectors = plain_layer(layer, vectors, vectors, tokens.ids != PAD)
    return vectors


def plain_mlm_loss(network: Pretrainer, masked: Masked) -> Tensor:
    targets = torch.full_like(masked.tokens.ids, IGNORED)
    targets[masked.wanted.nonzero()[:, 0], masked.columns[masked.wanted]] = masked.targets
    logits = network.code_head(plain_encoding(network.encoder, masked.tokens))
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED)


def ordinary_rate(
    patients: Histories, vocabulary: Vocabulary, settings: Settings, limit: int, steps: int
) -> float:
    """Random padded batches, logits at every position, and a Bi-GRU order head over the tokens."""
    network, tokens = untrained(vocabulary, settings).network.train(), len(vocabulary)
    reader = nn.GRU(settings.model.width, ORDER_HIDDEN, batch_first=True, bidirectional=True)
    head = nn.Linear(2 * ORDER_HIDDEN, 1)
    optimiser = torch.optim.Adam(nn.ModuleList([network, reader, head]).parameters(), lr=7e-5)
    swapper = Swapper.for_objective(settings.objective, settings.pretraining.swap_rate, patients, tokens)
    draws = [torch.randperm(len(patients))[:BATCH_SIZE] for _ in range(steps)]
    batches = [Examples(limit, tokens, swapper).draw(patients.select(rows)) for rows in draws]

    def train_on(count: int) -> None:
        for masked, swapped in batches[:count]:
            loss = plain_mlm_loss(network, masked)
            if swapped:
                states = reader(plain_encoding(network.encoder, lay_out(swapped.histories)))[1]
                logits = head(states.transpose(0, 1).flatten(1)).flatten()
                loss = loss + F.binary_cross_entropy_with_logits(logits, swapped.labels.float())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    # The better of two passes, so that a slow start cannot flatter toobert.
    return sum(map(len, draws)) / min(_seconds(lambda: train_on(steps)) for _ in range(2))


def toobert_rate(patients: Histories, vocabulary: Vocabulary, settings: Settings) -> float:
    """The second epoch of the loop that `toobert pretrain` runs."""
    network = untrained(vocabulary, settings).network.to(choose_device(settings.device))
    job = pretraining_job(patients, len(vocabulary), settings)
    optimiser = Optimiser(network, settings.pretraining)
    train_epoch(network, optimiser, job, 1)
    return len(job.rows().lengths) / _seconds(lambda: train_epoch(network, optimiser, job, 2))


def measure(
    cohort: Path,
    limit: int | None = None,
    objectives: Sequence[str] = OBJECTIVES,
    presets: Sequence[str] = ("default", "paper"),
    patients: int = 5000,
    ordinary_steps: int = 4,
) -> list[dict[str, Any]]:
    """One row for each objective and preset. The limit is the paper's for the cohort's kind of visit."""
    source = load_cohort(cohort)
    limit = limit or LENGTH_LIMITS[source.manifest.source.visit_unit]
    histories, vocabulary = source.pretraining(), source.vocabulary
    schedule = {"length_limit": limit, "batch_size": BATCH_SIZE, "min_steps": 1, "forecast_weight": 0}
    rows = []
    with seeded():
        sample = histories.select(torch.randperm(len(histories))[:patients])
        mean_tokens = sample.random_window(limit).lengths.float().mean().item()
        for objective in objectives:
            ordinary = ordinary_rate(
                sample, vocabulary, resolve_settings("paper", objective=objective), limit, ordinary_steps
            )
            for preset in presets:
                ours = toobert_rate(
                    sample, vocabulary, resolve_settings(preset, objective=objective, pretraining=schedule)
                )
                shape = {"limit": limit, "mean_tokens": round(mean_tokens), "vocabulary": len(vocabulary)}
                rates = {"ordinary": ordinary, "toobert": ours, "speedup": ours / ordinary}
                rows.append({"objective": objective, "preset": preset} | shape | rates)
    return rows


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started

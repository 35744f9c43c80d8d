"""A standard transformer encoder whose last layer is computed only where something reads it."""

from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.devices import send, take
from toobert.inputs.histories import CLS, PAD, SEP, Histories, places
from toobert.inputs.timing import VISIT_FACTS, visit_facts
from toobert.inputs.vocabulary import Vocabulary
from toobert.settings import ModelSettings

TRAINED_VISIT_NUMBERS = 256


class Tokens(NamedTuple):
    """`CLS V1 SEP … Vn SEP`, padded to (patients, length). CLS and padding have visit number 0."""

    ids: Tensor
    visits: Tensor
    histories: Histories  # for the times of those visits


def lay_out(histories: Histories) -> Tokens:
    lengths, number = histories.lengths, histories.visit_number + 1
    ids = lengths.new_full((len(histories), int(lengths.max())), PAD)
    visits = torch.zeros_like(ids)
    code_number = number[histories.code_visit]
    code_column = places(histories.code_counts) + code_number
    ids[:, 0] = CLS
    ids[histories.code_patient, code_column] = histories.codes
    visits[histories.code_patient, code_column] = code_number
    separator_column = code_column[histories.first_codes] + histories.visit_sizes
    ids[histories.visit_patient, separator_column] = SEP
    visits[histories.visit_patient, separator_column] = number
    return Tokens(ids, visits, histories)


class Dropout(nn.Dropout):
    """Takes four decisions from each random number: on a CPU, drawing them is most of dropout's cost."""

    def forward(self, vectors: Tensor) -> Tensor:
        if vectors.is_cuda or not self.training or not self.p:
            return super().forward(vectors)
        numbers = torch.empty(vectors.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        noise = numbers.view(torch.int16)[: vectors.numel()].view(vectors.shape).to(vectors.dtype)
        return vectors * noise.ge_(round(self.p * 2**16) - 2**15).mul_(1 / (1 - self.p))


class Embedding(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings) -> None:
        super().__init__()
        self.lineage = vocabulary.lineage
        # Small weights times a scale, as in the first transformer, learn faster than large weights.
        self.scale = settings.width**0.5
        ids, summed = self.lineage.shape
        self.codes = nn.Parameter(0.5 * torch.randn(ids, settings.width) / (self.scale * summed**0.5))
        self.visit_numbers = nn.Parameter(torch.zeros(TRAINED_VISIT_NUMBERS, settings.width))
        self.time = nn.Parameter(torch.zeros(VISIT_FACTS, settings.width)) if settings.time else None
        self.dropout = Dropout(settings.dropout)

    def code_vectors(self) -> Tensor:
        """Each id's own vector plus its parents'."""
        vectors = take(self.codes, self.lineage).unflatten(0, self.lineage.shape)
        return (vectors * send(self.lineage[:, :, None] != PAD, vectors)).sum(1)

    def slots(self, histories: Histories) -> Tensor:
        """What stays with a visit's place when its codes are swapped: (patients, 1 + visits, width)."""
        count, width = int(histories.visit_counts.max().clamp(min=1)) + 1, self.codes.shape[1]
        number = torch.arange(count)
        angles = number[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
        sinusoid = send(torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), self.codes)
        slots = take(self.visit_numbers, number.clamp(max=TRAINED_VISIT_NUMBERS - 1)) + sinusoid
        if self.time is None:
            return slots.expand(len(histories), -1, -1)
        facts = torch.zeros(len(histories), count, VISIT_FACTS)
        facts[histories.visit_patient, histories.visit_number + 1] = visit_facts(histories)
        return slots + send(facts.to(slots.dtype), slots) @ self.time

    def forward(self, tokens: Tokens, slots: Tensor) -> Tensor:
        summed = take(self.scale * self.code_vectors(), tokens.ids)
        summed.add_(take(slots.flatten(0, 1), _flat_slots(tokens, slots)))
        return self.dropout(summed).unflatten(0, tokens.ids.shape)


def _flat_slots(tokens: Tokens, slots: Tensor) -> Tensor:
    """Each token's row in the slots of all patients, laid end to end."""
    patients, count, _ = slots.shape
    return (tokens.visits + count * torch.arange(patients)[:, None]).flatten()


class Layer(nn.Module):
    """Each head is as wide as the model, as in the paper."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.heads, width = settings.heads, settings.width
        self.query = nn.Linear(width, self.heads * width)
        # The softmax would cancel a key bias, and the output's bias does the work of a value bias.
        self.key = nn.Linear(width, self.heads * width, bias=False)
        self.value = nn.Linear(width, self.heads * width, bias=False)
        self.output = nn.Linear(self.heads * width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
        self.output_norm = nn.LayerNorm(width)
        self.dropout = Dropout(settings.dropout)

    def folded_queries(self, queries: Tensor) -> Tensor:
        """q·(Kx) = (Kᵀq)·x, so the inputs can be every head's keys: (patients, queries * heads, width)."""
        width = queries.shape[2]
        key = self.key.weight.view(self.heads, width, width).mT
        weight = key @ self.query.weight.view(self.heads, width, width)
        bias = key @ self.query.bias.view(self.heads, width, 1)
        return F.linear(queries, weight.flatten(0, 1), bias.flatten()).view(len(queries), -1, width)

    def forward(self, queries: Tensor, wanted: Tensor, inputs: Tensor, present: Tensor) -> Tensor:
        """The outputs, end to end, for the `wanted` ones of (patients, queries, width)."""
        width, shared, rows = inputs.shape[2], inputs[:, None], wanted.flatten().nonzero()
        asked = self.folded_queries(queries)[:, None].to(shared.dtype)
        mask = send(present[:, None, None], inputs)
        # CUDA's lean attention takes bfloat16 only at widths that eight divides.
        with torch.autocast(inputs.device.type, enabled=False):
            mixed = F.scaled_dot_product_attention(asked, shared, shared, attn_mask=mask)
        mixed = take(mixed.reshape(-1, self.heads * width), rows)
        # Likewise the value projection folds into the output's, so the inputs serve as values.
        output = self.output.weight.view(width, self.heads, width).transpose(0, 1)
        weight = (output @ self.value.weight.view(self.heads, width, width)).transpose(0, 1).flatten(1)
        attended = self.dropout(F.linear(mixed, weight, self.output.bias))
        hidden = self.attention_norm(take(queries.flatten(0, 1), rows) + attended)
        return self.output_norm(hidden + self.dropout(self.feed_forward(hidden)))


class Encoder(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings) -> None:
        super().__init__()
        self.embedding = Embedding(vocabulary, settings)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.depth))

    @property
    def stack(self) -> list[Layer]:
        return cast(list[Layer], list(self.layers))

    def at_tokens(self, tokens: Tokens) -> Tensor:
        """A vector for every token, end to end."""
        inputs, present, _ = self._last_inputs(tokens)
        return self.layers[-1](inputs, present, inputs, present)

    def at_columns(self, tokens: Tokens, columns: Tensor, wanted: Tensor) -> Tensor:
        """A vector for the `wanted` ones of each patient's `columns`, end to end."""
        inputs, present, _ = self._last_inputs(tokens)
        queries = inputs.gather(1, send(columns, inputs)[:, :, None].expand(-1, -1, inputs.shape[2]))
        return self.layers[-1](queries, wanted, inputs, present)

    def at_visits(self, tokens: Tokens) -> Tensor:
        """A vector for every visit, end to end: its tokens are pooled before the last layer, not after it."""
        inputs, present, slots = self._last_inputs(tokens)
        slot, rows = _flat_slots(tokens, slots), len(slots) * slots.shape[1]
        sums = inputs.new_zeros(rows, inputs.shape[2]).index_add_(0, send(slot, inputs), inputs.flatten(0, 1))
        sizes = torch.bincount(slot, minlength=rows).view(len(slots), -1, 1)[:, 1:]
        # A plain mean would shrink the codes of a large visit beside the slot that they share.
        shared, counted = slots[:, 1:], send(sizes.to(inputs.dtype), inputs)
        own = sums.view(slots.shape)[:, 1:] - counted * shared
        return self.layers[-1](
            shared + own / counted.clamp(min=1).sqrt(), sizes[:, :, 0] > 0, inputs, present
        )

    @torch.no_grad()
    def attention(self, patient: Histories) -> tuple[Tensor, Tensor, Tensor]:
        """The last layer's weights (heads, query, key) for one patient, with token ids and visit numbers."""
        tokens = lay_out(patient)
        inputs, _, _ = self._last_inputs(tokens)
        length, width = inputs.shape[1:]
        queries = self.stack[-1].folded_queries(inputs)
        scores = (queries @ inputs.mT).view(length, -1, length).transpose(0, 1) / width**0.5
        return scores.softmax(2).cpu(), tokens.ids[0], tokens.visits[0]

    def _last_inputs(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        slots = self.embedding.slots(tokens.histories)
        inputs, present = self.embedding(tokens, slots), tokens.ids != PAD
        for layer in self.stack[:-1]:
            outputs = layer(inputs, present, inputs, present).to(inputs.dtype)
            rows = send(present.flatten().nonzero().flatten(), inputs)
            inputs = inputs.flatten(0, 1).index_copy(0, rows, outputs).view(inputs.shape)
        return inputs, present, slots

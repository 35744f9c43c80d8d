"""A standard transformer encoder whose last layer is computed only where something reads it."""

from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.histories import CLS, PAD, SEP, Histories, places
from toobert.settings import ModelSettings

TRAINED_VISIT_NUMBERS = 256


class Tokens(NamedTuple):
    """`CLS V1 SEP … Vn SEP`, padded to (patients, length). CLS and padding have visit number 0."""

    ids: Tensor
    visits: Tensor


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
    return Tokens(ids, visits)


def rows_where(vectors: Tensor, wanted: Tensor) -> Tensor:
    """`vectors[wanted]` for a two-dimensional mask, with a faster backward pass."""
    return vectors.flatten(0, 1).index_select(0, wanted.flatten().nonzero().flatten())


class Dropout(nn.Dropout):
    """Takes four decisions from each random number: on a CPU, drawing them is most of dropout's cost."""

    def forward(self, vectors: Tensor) -> Tensor:
        if vectors.is_cuda or not self.training or not self.p:
            return super().forward(vectors)
        numbers = torch.empty(vectors.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        noise = numbers.view(torch.int16)[: vectors.numel()].view(vectors.shape).to(vectors.dtype)
        return vectors * noise.ge_(round(self.p * 2**16) - 2**15).mul_(1 / (1 - self.p))


class Embedding(nn.Module):
    def __init__(self, tokens: int, settings: ModelSettings) -> None:
        super().__init__()
        # Small weights times a scale, as in the first transformer, learn faster than large weights.
        self.scale = settings.width**0.5
        self.codes = nn.Parameter(0.5 * torch.randn(tokens, settings.width) / self.scale)
        self.visit_numbers = nn.Parameter(torch.zeros(TRAINED_VISIT_NUMBERS, settings.width))
        self.dropout = Dropout(settings.dropout)

    def slots(self, count: int) -> Tensor:
        """What stays with a visit's place when its codes are swapped: (count, width)."""
        number, width = torch.arange(count, device=self.codes.device), self.codes.shape[1]
        angles = number[:, None] * 10_000 ** (-torch.arange(0, width, 2, device=number.device) / width)
        sinusoid = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        return self.visit_numbers.index_select(0, number.clamp(max=TRAINED_VISIT_NUMBERS - 1)) + sinusoid

    def forward(self, tokens: Tokens) -> Tensor:
        slots = self.slots(int(tokens.visits.max()) + 1).index_select(0, tokens.visits.flatten())
        summed = (self.scale * self.codes).index_select(0, tokens.ids.flatten()).add_(slots)
        return self.dropout(summed).unflatten(0, tokens.ids.shape)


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
        width, shared = inputs.shape[2], inputs[:, None]
        mixed = F.scaled_dot_product_attention(
            self.folded_queries(queries)[:, None], shared, shared, attn_mask=present[:, None, None]
        )
        mixed = rows_where(mixed.reshape(*wanted.shape, self.heads * width), wanted)
        # Likewise the value projection folds into the output's, so the inputs serve as values.
        output = self.output.weight.view(width, self.heads, width).transpose(0, 1)
        weight = (output @ self.value.weight.view(self.heads, width, width)).transpose(0, 1).flatten(1)
        attended = self.dropout(F.linear(mixed, weight, self.output.bias))
        hidden = self.attention_norm(rows_where(queries, wanted) + attended)
        return self.output_norm(hidden + self.dropout(self.feed_forward(hidden)))


class Encoder(nn.Module):
    def __init__(self, tokens: int, settings: ModelSettings) -> None:
        super().__init__()
        self.embedding = Embedding(tokens, settings)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.depth))

    @property
    def stack(self) -> list[Layer]:
        return cast(list[Layer], list(self.layers))

    def at_tokens(self, tokens: Tokens) -> Tensor:
        """A vector for every token, end to end."""
        inputs, present = self._last_inputs(tokens)
        return self.layers[-1](inputs, present, inputs, present)

    def at_columns(self, tokens: Tokens, columns: Tensor, wanted: Tensor) -> Tensor:
        """A vector for the `wanted` ones of each patient's `columns`, end to end."""
        inputs, present = self._last_inputs(tokens)
        queries = inputs.gather(1, columns[:, :, None].expand(-1, -1, inputs.shape[2]))
        return self.layers[-1](queries, wanted, inputs, present)

    def at_visits(self, tokens: Tokens) -> Tensor:
        """A vector for every visit, end to end: its tokens are pooled before the last layer, not after it."""
        inputs, present = self._last_inputs(tokens)
        patients, slots = len(inputs), int(tokens.visits.max().clamp(min=1)) + 1
        slot = (tokens.visits + slots * torch.arange(patients, device=inputs.device)[:, None]).flatten()
        sums = inputs.new_zeros(patients * slots, inputs.shape[2]).index_add_(0, slot, inputs.flatten(0, 1))
        sizes = torch.bincount(slot, minlength=patients * slots).view(patients, slots, 1)[:, 1:]
        # A plain mean would shrink the codes of a large visit beside the visit number that they share.
        shared = self.embedding.slots(slots)[1:]
        own = sums.view(patients, slots, -1)[:, 1:] - sizes * shared
        return self.layers[-1](
            shared + own / sizes.clamp(min=1).to(own.dtype).sqrt(), sizes[:, :, 0] > 0, inputs, present
        )

    @torch.no_grad()
    def attention(self, patient: Histories) -> tuple[Tensor, Tensor, Tensor]:
        """The last layer's weights (heads, query, key) for one patient, with token ids and visit numbers."""
        tokens = lay_out(patient.to(self.embedding.codes.device))
        inputs, _ = self._last_inputs(tokens)
        length, width = inputs.shape[1:]
        queries = self.stack[-1].folded_queries(inputs)
        scores = (queries @ inputs.mT).view(length, -1, length).transpose(0, 1) / width**0.5
        return scores.softmax(2).cpu(), tokens.ids[0].cpu(), tokens.visits[0].cpu()

    def _last_inputs(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        inputs, present = self.embedding(tokens), tokens.ids != PAD
        for layer in self.stack[:-1]:
            outputs = layer(inputs, present, inputs, present).to(inputs.dtype)
            inputs = inputs.masked_scatter(present[:, :, None], outputs)
        return inputs, present

"""The network, from codes to risks.

`Embedding` gives each token a vector, and the `Encoder`'s layers mix them. The `Reader` sums a history up
in one vector, and the `Classifier` turns that into log odds. A last layer is computed only where read.
"""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.devices import send, take
from toobert.inputs.background import NO_BACKGROUND, Background
from toobert.inputs.histories import PAD, Histories, starts
from toobert.inputs.timing import (
    CODE_FACTS,
    PATIENT_FACTS,
    VISIT_FACTS,
    code_facts,
    patient_facts,
    visit_facts,
)
from toobert.inputs.tokens import Tokens, lay_out
from toobert.inputs.vocabulary import Vocabulary
from toobert.network.background import BackgroundWeights
from toobert.network.hazards import Hazards
from toobert.network.kernels.attention import folded_attention, folded_output
from toobert.network.kernels.dropout import Dropout
from toobert.network.kernels.recurrent import BiGRU
from toobert.network.key_codes import KeyCodes
from toobert.settings import ModelSettings

TRAINED_VISIT_NUMBERS = 256
CLASSIFIER_HIDDEN = 64
MIXER_HIDDEN = 192
SUMMARY_WIDTH = 64


def with_parents(vectors: Tensor, lineage: Tensor) -> Tensor:
    """Each id's own vector plus its parents'."""
    return F.embedding_bag(send(lineage, vectors), vectors, mode="sum", padding_idx=PAD)


class Embedding(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings) -> None:
        super().__init__()
        self.lineage = vocabulary.lineage
        ids, summed = self.lineage.shape
        # Small weights times a scale, as in the first transformer, learn faster than large weights.
        self.scale: float = 1.0 if settings.normed_embedding else settings.width**0.5
        size = 1.0 if settings.normed_embedding else 0.5
        self.codes = nn.Parameter(size * torch.randn(ids, settings.width) / (self.scale * summed**0.5))
        self.norm = nn.LayerNorm(settings.width) if settings.normed_embedding else nn.Identity()
        self.visit_numbers = nn.Parameter(torch.zeros(TRAINED_VISIT_NUMBERS, settings.width))
        self.time = nn.Parameter(torch.zeros(VISIT_FACTS, settings.width)) if settings.time else None
        self.dropout = Dropout(settings.dropout)

    def code_vectors(self) -> Tensor:
        return with_parents(self.codes, self.lineage)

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
        return self.dropout(self.norm(summed)).unflatten(0, tokens.ids.shape)


def _flat_slots(tokens: Tokens, slots: Tensor) -> Tensor:
    """Each token's row in the slots of all patients, laid end to end."""
    patients, count, _ = slots.shape
    return (tokens.visits + count * torch.arange(patients)[:, None]).flatten()


class Layer(nn.Module):
    """A standard post-norm transformer layer."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.heads, self.is_wide, width = settings.heads, settings.wide_heads, settings.width
        inner = self.heads * width if self.is_wide else width
        self.query = nn.Linear(width, inner)
        # The softmax would cancel a key bias, and the output's bias does the work of a value bias.
        self.key = nn.Linear(width, inner, bias=False)
        self.value = nn.Linear(width, inner, bias=False)
        self.output = nn.Linear(inner, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
        self.output_norm = nn.LayerNorm(width)
        self.dropout = Dropout(settings.dropout)

    def by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(self, queries: Tensor, wanted: Tensor, inputs: Tensor, present: Tensor) -> Tensor:
        """The outputs, end to end, for the `wanted` ones of (patients, queries, width)."""
        rows, mask = wanted.flatten().nonzero(), send(present[:, None, None], inputs)
        if self.is_wide:
            mixed = folded_attention(self.query, self.key, queries, inputs, mask)
            attended = folded_output(self.value, self.output, take(mixed, rows))
        else:
            asked, keys, values = map(
                self.by_head, (self.query(queries), self.key(inputs), self.value(inputs))
            )
            mixed = F.scaled_dot_product_attention(asked, keys, values, mask)
            attended = self.output(take(mixed.transpose(1, 2).flatten(2).flatten(0, 1), rows))
        hidden = self.attention_norm(take(queries.flatten(0, 1), rows) + self.dropout(attended))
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
        layer = self.stack[-1]
        queries, keys = (layer.by_head(project(inputs))[0] for project in (layer.query, layer.key))
        scores = queries @ keys.mT / keys.shape[2] ** 0.5
        return scores.softmax(2).cpu(), tokens.ids[0], tokens.visits[0]

    def _last_inputs(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        slots = self.embedding.slots(tokens.histories)
        inputs, present = self.embedding(tokens, slots), tokens.ids != PAD
        for layer in self.stack[:-1]:
            outputs = layer(inputs, present, inputs, present).to(inputs.dtype)
            rows = send(present.flatten().nonzero().flatten(), inputs)
            inputs = inputs.flatten(0, 1).index_copy(0, rows, outputs).view(inputs.shape)
        return inputs, present, slots


class Sums(nn.Module):
    """Adds to the GRU's summary what attention is poor at: sums over all of a patient's codes."""

    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings, summary_width: int) -> None:
        super().__init__()
        self.reads_time, self.lineage = settings.time, vocabulary.lineage
        # They start at 0, so that a rare code adds no noise by which its patients could be learned by heart.
        self.codes = nn.Parameter(torch.zeros(len(self.lineage), settings.width))
        inputs = summary_width + CODE_FACTS * (settings.width + 1) + len(PATIENT_FACTS)
        self.mixer = nn.Sequential(
            nn.Linear(inputs, MIXER_HIDDEN),
            nn.GELU(),
            Dropout(settings.dropout),
            nn.Linear(MIXER_HIDDEN, SUMMARY_WIDTH),
        )
        self.direct = nn.Linear(inputs, SUMMARY_WIDTH)
        self.dropout = Dropout(settings.dropout)

    def forward(self, summary: Tensor, histories: Histories) -> Tensor:
        code_vectors = with_parents(self.codes, self.lineage)
        patient, code, _ = histories.distinct_codes
        weights, facts = code_facts(histories, self.reads_time), self.reads_time * patient_facts(histories)
        totals = torch.zeros(len(histories), CODE_FACTS).index_add_(0, patient, weights)
        # Sums grow with the root of their terms, and the mixer wants inputs of about unit size.
        weights = send(
            (weights / (totals[patient] + 4).sqrt()).to(code_vectors.dtype).T.contiguous(), summary
        )
        code, firsts = send(code, summary), send(starts(patient.bincount(minlength=len(histories))), summary)
        sums = [
            F.embedding_bag(code, code_vectors, firsts, mode="sum", per_sample_weights=own) for own in weights
        ]
        facts = send(torch.cat([totals.log1p() - 1, facts], dim=1).to(summary.dtype), summary)
        inputs = torch.cat([self.dropout(torch.cat([summary, *sums], dim=1)), facts], dim=1)
        return self.direct(inputs) + self.mixer(inputs)


class Reader(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings, summarises: bool = True) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(vocabulary, settings)
        if summarises:
            self.reader = BiGRU(settings.width, settings.reader_width)
            self.sums = Sums(vocabulary, settings, self.reader.output_width) if settings.sums else None
            self.summary_width = SUMMARY_WIDTH if self.sums else self.reader.output_width

    def summarise(self, histories: Histories) -> Tensor:
        """One vector a patient."""
        histories = histories.recent(self.settings.tokens_read)
        read = as_classified(histories, self.settings)
        if self.settings.classifier_reads == "tokens":
            summary = self.reader(self.encoder.at_tokens(lay_out(read)), read.lengths)
        else:
            summary = self.reader(self.encoder.at_visits(lay_out(read)), read.visit_counts)
        return self.sums(summary, histories) if self.sums else summary

    def reads_like(self, other: nn.Module) -> bool:
        """Whether the two give the same summaries."""
        theirs, parts = other.state_dict(), ("encoder.", "reader.", "sums.")
        return all(
            own.equal(theirs[name]) for name, own in self.state_dict().items() if name.startswith(parts)
        )


class Classifier(Reader):
    """With `intervals`, it gives the hazards of the outcome and of death in each."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: ModelSettings,
        background: Background = NO_BACKGROUND,
        intervals: int = 0,
    ) -> None:
        super().__init__(vocabulary, settings)
        self.head = nn.Sequential(Dropout(settings.dropout), nn.Linear(self.summary_width, CLASSIFIER_HIDDEN))
        self.background = BackgroundWeights(background, CLASSIFIER_HIDDEN)
        self.output = nn.Linear(CLASSIFIER_HIDDEN, 1)
        self.fact_weights = nn.Parameter(torch.zeros(len(PATIENT_FACTS))) if settings.time else None
        self.probe = nn.Linear(SUMMARY_WIDTH, 1) if settings.sums else None
        self.hazards = Hazards(self.summary_width + CLASSIFIER_HIDDEN, intervals) if intervals else None
        count = settings.key_codes
        self.key_codes = KeyCodes(len(vocabulary.names), count, settings.time) if count else None

    def start_at_prevalence(self, share: float) -> None:
        """Otherwise the first steps teach it to the encoder, which then gives every input one output."""
        nn.init.constant_(self.output.bias, 0 if self.hazards else math.log(share / (1 - share)))

    def outputs(self, histories: Histories, summary: Tensor | None = None) -> Tensor:
        """Log odds or, with intervals, log hazards as `Hazards` gives them."""
        histories = histories.recent(self.settings.tokens_read)
        summary = self.summarise(histories) if summary is None else summary
        direct, hidden = self.background(histories)
        hidden = F.relu(self.head(summary) + hidden)
        logits = self.output(hidden).flatten() + direct
        if self.probe:
            logits = logits + self.probe(summary).flatten()
        if self.key_codes:
            logits = logits + self.key_codes(histories)
        if self.fact_weights is not None:
            facts = patient_facts(histories).to(self.fact_weights.dtype)
            logits = logits + send(facts, logits) @ self.fact_weights
        return self.hazards(logits, torch.cat([summary, hidden], dim=1)) if self.hazards else logits

    def forward(self, histories: Histories, summary: Tensor | None = None) -> Tensor:
        """The log odds of the outcome, by the longest horizon if there is one."""
        outputs = self.outputs(histories, summary)
        return Hazards.risks(outputs)[:, -1].logit(1e-7) if self.hazards else outputs


def as_classified(histories: Histories, settings: ModelSettings) -> Histories:
    """The part of each history that a classifier's encoder reads."""
    if not settings.repeats:
        histories = histories.recent(settings.tokens_read).without_repeats()
    return histories.recent(settings.history_limit)


def mean_visit_vectors(encoder: Encoder, histories: Histories) -> Tensor:
    """One vector a patient from an encoder that has no classifier yet."""
    visits = encoder.at_visits(lay_out(histories)).cpu()
    sums = torch.zeros(len(histories), visits.shape[1])
    return sums.index_add(0, histories.visit_patient, visits) / histories.visit_counts.clamp(min=1)[:, None]


def layers_from_top(network: nn.Module) -> list[list[nn.Parameter]]:
    """Parameters for layer-wise rate decay: the heads, each encoder layer, then the embedding."""
    if not isinstance(network, Reader):
        return [list(network.parameters())]
    weights = dict(network.named_parameters())
    summed = [weights.pop("sums.codes")] if "sums.codes" in weights else []
    heads = [weight for name, weight in weights.items() if not name.startswith("encoder.")]
    layers = [list(layer.parameters()) for layer in reversed(network.encoder.layers)]
    return [heads, *layers, [*network.encoder.embedding.parameters(), *summed]]

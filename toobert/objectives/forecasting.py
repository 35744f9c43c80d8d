"""The forecasting objective: the time to each token's next record, and to death, with censoring.

Each token has a hazard that is constant within each of a few spans of time. A token that the history holds
has a hazard of its own kind, since coming back is not like coming for the first time.

Far more patients have a disease than come down with it. So the vectors for first records also learn to name
the codes that were hidden from a history.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toobert.devices import send, take
from toobert.inputs.histories import Histories
from toobert.inputs.records import Futures
from toobert.inputs.timing import CODE_FACTS, code_facts
from toobert.inputs.vocabulary import Vocabulary
from toobert.network.model import SUMMARY_WIDTH, with_parents

EDGES = torch.tensor([0, 31, 92, 183, 366, 731, 1827, 3653])
SPANS = len(EDGES) - 1
# Chronic codes come back so often that they would otherwise take most of the loss.
RETURN_WEIGHT = 0.3
LOG_RATE_LIMIT = 8
# The log rate of a token that joined the vocabulary after pretraining.
UNLEARNED = -40.0


class Seen(NamedTuple):
    """The distinct codes of each history."""

    row: Tensor
    code: Tensor
    facts: Tensor  # (codes, `CODE_FACTS`)

    @classmethod
    def of(cls, histories: Histories, tokens: int) -> "Seen":
        row, code, _ = histories.distinct_codes
        return cls(*(column[code < tokens] for column in (row, code, code_facts(histories))))

    def places_of(self, futures: Futures) -> Tensor:
        """Where each event's code stands here, or -1 if it is a first record."""
        keys = F.pad(self.row << 32 | self.code, (0, 1), value=2**62)
        wanted = futures.row << 32 | futures.code
        places = torch.searchsorted(keys, wanted)
        return places.masked_fill_(keys[places] != wanted, -1)


def days_in_spans(days: Tensor) -> Tensor:
    """(rows, `SPANS`): how much of the first so many days lies in each span."""
    return (days[:, None] - EDGES[:-1]).clamp(min=0).minimum(EDGES.diff()).float()


def span_of(days: Tensor) -> Tensor:
    """`SPANS` for a day beyond the last."""
    return torch.bucketize(days, EDGES[1:])


def span_losses(expected: Tensor, event_span: Tensor) -> Tensor:
    """Minus the log chance of no event before a span, and of one in it. `expected` is hazard times days.

    The day within the span is not used, since many sources date by month or by interview.
    """
    span = torch.arange(SPANS, device=expected.device)
    happened = -torch.log(-torch.expm1(-expected.clamp(min=1e-12)))
    return (expected * (span < event_span[:, None]) + happened * (span == event_span[:, None])).sum(1)


class ForecastHead(nn.Module):
    first_rates: Tensor
    log_holders: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.lineage = vocabulary.lineage[: len(vocabulary)]
        self.register_buffer("first_rates", torch.full((len(vocabulary), SPANS), UNLEARNED))
        self.register_buffer("log_holders", torch.zeros(len(vocabulary)), persistent=False)
        # For each id: vectors for a first record and for a return, and what its own past adds to a return.
        self.parts = SUMMARY_WIDTH, SUMMARY_WIDTH, SPANS, CODE_FACTS
        self.codes = nn.Parameter(torch.zeros(len(vocabulary.names), sum(self.parts)))
        self.death = nn.Parameter(torch.zeros(sum(self.parts)))
        self.pace = nn.Linear(SUMMARY_WIDTH, 2 * SPANS)
        self.past = nn.Linear(CODE_FACTS, SPANS)
        nn.init.zeros_(self.pace.weight)

    @torch.no_grad()
    def start_at_rates(self, seen: Seen, futures: Futures) -> None:
        """The mean daily rates of first records. A token with few events borrows the spans' common shape."""
        tokens, days = len(self.first_rates), days_in_spans(futures.followed).sum(0) + 1
        is_first = seen.places_of(futures) < 0
        cells = (futures.code * (SPANS + 1) + span_of(futures.days))[is_first]
        counts = cells.bincount(minlength=tokens * (SPANS + 1)).view(tokens, -1)[:, :SPANS]
        self.log_holders.copy_((seen.code.bincount(minlength=tokens) + 0.1).log())
        shape = (counts.sum(0) + days / days.sum()) / (counts.sum() + 1)
        shares = (counts + 20 * shape) / (counts.sum(1, keepdim=True) + 20)
        self.first_rates.copy_(((counts.sum(1, keepdim=True) + 0.2) * shares / days).log())

    def log_rates(self, summaries: Tensor, seen: Seen, wanted: Tensor) -> Tensor:
        """(rows, `wanted` tokens, `SPANS`), of daily hazards."""
        first, pace, base, returns = self._terms(summaries, seen)
        rates = first[:, wanted, None] + pace[:, None] + base[wanted]
        place = torch.full((len(base),), -1).index_copy_(0, wanted, torch.arange(len(wanted)))[seen.code]
        rates[seen.row[place >= 0], place[place >= 0]] = returns[place >= 0]
        return rates

    def forward(
        self, summaries: Tensor, seen: Seen, futures: Futures, is_hidden: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Two sums of losses: over moments and tokens, and over the `seen` codes that were hidden."""
        with torch.autocast(summaries.device.type, enabled=False):
            first, pace, base, returns = self._terms(summaries.to(self.codes.dtype), seen)
            days = send(days_in_spans(futures.followed).to(first.dtype), first)
            places, spans = seen.places_of(futures), span_of(futures.days)
            is_first, return_spans = places < 0, torch.full_like(seen.row, SPANS)
            return_spans[places[~is_first]] = spans[~is_first]
            losses = span_losses(_rates(returns) * take(days, seen.row), send(return_spans, first))

            row, code = futures.row[is_first], futures.code[is_first]
            held, coming = seen.row * len(base) + seen.code, row * len(base) + code
            own = take(first.view(-1, 1), coming) + take(pace, row) + take(base, code)
            firsts = span_losses(_rates(own) * take(days, row), send(spans[is_first], first))
            # Nearly every token is neither in the history nor to come, and their losses are one product.
            absent = (_rates(_without(first, torch.cat([held, coming]))) @ base.exp()) * _rates(pace) * days
            forecast = absent.sum() + firsts.sum() + RETURN_WEIGHT * losses.sum()
            if is_hidden is None:
                return forecast, torch.zeros_like(forecast)
            chances = _without(first + self.log_holders, held[~is_hidden]).log_softmax(1)
            return forecast, -take(chances.view(-1, 1), held[is_hidden]).sum()

    def _terms(self, summaries: Tensor, seen: Seen) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A first record's log rate is the sum of (rows, tokens), (rows, spans) and (tokens, spans)."""
        own = with_parents(self.codes, self.lineage[1:])
        new, again, shifts, past = torch.cat([self.death[None], own]).split(self.parts, dim=1)
        pace, return_pace = self.pace(summaries).chunk(2, dim=1)
        base, facts = self.first_rates + shifts, send(seen.facts.to(summaries.dtype), summaries)
        returns = take((summaries @ again.T).view(-1, 1), seen.row * len(base) + seen.code)
        returns = returns + (facts * take(past, seen.code)).sum(1, keepdim=True) + self.past(facts)
        # Most codes that return do so within a few years, however rare they are.
        return summaries @ new.T, pace, base, returns + take(return_pace, seen.row) - 7


def _without(logs: Tensor, cells: Tensor) -> Tensor:
    return logs.flatten().index_fill(0, send(cells, logs), -torch.inf).view_as(logs)


def _rates(logs: Tensor) -> Tensor:
    return logs.clamp(max=LOG_RATE_LIMIT).exp()

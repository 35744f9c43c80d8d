"""Causal attention among the few codes that tell most about one outcome.

The encoder spreads its attention over a hundred codes, and a few thousand labels cannot teach it which
pairs of them matter. Among a few dozen codes they can.
"""

import torch
from torch import Tensor, nn

from toobert.devices import send
from toobert.inputs.histories import Histories
from toobert.inputs.timing import CODE_FACTS, code_facts

ATTENTION_WIDTH = 8


class KeyCodes(nn.Module):
    places: Tensor

    def __init__(self, ids: int, count: int, reads_time: bool) -> None:
        super().__init__()
        self.count, self.reads_time, self.lasso = count, reads_time, 0.0
        # Each id's place among the key codes. All the others share one more place, which nothing reads.
        self.register_buffer("places", torch.full((ids,), count))
        self.weights = nn.Parameter(torch.zeros(count, CODE_FACTS))
        self.queries = nn.Parameter(0.1 * torch.randn(count, ATTENTION_WIDTH))
        self.keys = nn.Parameter(0.1 * torch.randn(count, ATTENTION_WIDTH))

    def choose(self, codes: Tensor, lasso: float) -> None:
        self.places[codes], self.lasso = torch.arange(len(codes)), lasso

    def penalty(self) -> Tensor:
        return self.lasso * torch.cat([own.flatten() for own in self.parameters()]).abs().sum()

    def forward(self, histories: Histories) -> Tensor:
        """What to add to the log odds. As in the encoder, a code stands in the last visit that holds it."""
        row, code, _ = histories.distinct_codes
        visit = histories.visit_number[histories.last_visit_of_codes] + 1
        known = torch.column_stack([visit, code_facts(histories, self.reads_time)]).to(self.weights.dtype)
        table = self.weights.new_zeros(len(histories), self.count + 1, 1 + CODE_FACTS)
        table[send(row, table), self.places[send(code, table)]] = send(known, table)
        visits, facts = table[:, :-1, 0], table[:, :-1, 1:]
        attends = (visits[:, :, None] > visits[:, None, :]) & (visits[:, None, :] > 0)
        # No softmax: an earlier code must count the same however many others there are.
        scores = self.queries @ self.keys.T
        return (
            facts.flatten(1) @ self.weights.flatten() + attends.flatten(1).to(scores.dtype) @ scores.flatten()
        )

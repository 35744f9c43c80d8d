"""The paper's two networks without attention. They read codes alone."""

import torch
from torch import Tensor, nn

from toobert.devices import send
from toobert.inputs.histories import Histories
from toobert.network.recurrent import BiGRU
from toobert.settings import ModelSettings


class Perceptron(nn.Module):
    """Hidden layers of 250 and 100, on the log counts of a whole history."""

    def __init__(self, tokens: int, settings: ModelSettings) -> None:
        super().__init__()
        self.tokens = tokens
        self.layers = nn.Sequential(
            nn.Linear(tokens, 250),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(250, 100),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(100, 1),
        )

    def forward(self, histories: Histories) -> Tensor:
        cells = histories.code_patient * self.tokens + histories.codes
        counts = torch.bincount(cells, minlength=len(histories) * self.tokens).view(-1, self.tokens)
        return self.layers(send(counts.float().log1p(), next(self.parameters()))).flatten()


class Recurrent(nn.Module):
    """A Bi-GRU of 64 over the visits that the transformer reads, each the sum of its codes' vectors."""

    def __init__(self, tokens: int, settings: ModelSettings) -> None:
        super().__init__()
        self.limit = settings.history_limit
        self.visits = nn.EmbeddingBag(tokens, settings.width, mode="sum")
        nn.init.normal_(self.visits.weight, std=0.1)
        self.reader = BiGRU(settings.width, 64)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(self.reader.output_width, 1))

    def forward(self, histories: Histories) -> Tensor:
        histories = histories.recent(self.limit)
        visits = self.visits(
            send(histories.codes, self.visits.weight), send(histories.first_codes, self.visits.weight)
        )
        return self.head(self.reader(visits, histories.visit_counts)).flatten()

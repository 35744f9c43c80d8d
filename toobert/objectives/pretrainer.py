"""The network with the head of each objective on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from toobert.inputs.histories import Histories
from toobert.inputs.records import Futures
from toobert.inputs.vocabulary import Vocabulary
from toobert.network.model import Reader
from toobert.objectives.forecasting import ForecastHead, Seen
from toobert.objectives.masking import CodeHead, Masked
from toobert.objectives.swaps import OrderHead, Swapped
from toobert.settings import ModelSettings

Cut = tuple[Histories, Futures]


class Losses(NamedTuple):
    """Means over masked codes, over the rows that could be swapped, and the last two over moments."""

    mlm_loss: Tensor
    order_loss: Tensor
    order_accuracy: Tensor
    forecast_loss: Tensor
    hidden_loss: Tensor


class Pretrainer(Reader):
    """Only forecasting reads a whole patient, so without it the encoder alone is pretrained."""

    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings, forecasts: bool = False) -> None:
        super().__init__(vocabulary, settings, summarises=forecasts)
        self.code_head = CodeHead(settings.width, len(vocabulary))
        self.order = OrderHead(settings.width)
        self.forecast = ForecastHead(vocabulary) if forecasts else None

    def forward(self, masked: Masked | None, swapped: Swapped | None, cut: Cut | None = None) -> Losses:
        """Zero where there is no example."""
        none = self.code_head.bias.new_zeros(())
        mlm = self.code_head.loss(self.encoder, masked) if masked else none
        order, accuracy = self.order(self.encoder, swapped) if swapped else (none, none)
        if not (cut and self.forecast):
            return Losses(mlm, order, accuracy, none, none)
        histories, futures = cut
        seen = Seen.of(histories, self.code_head.out_features)
        is_hidden = None
        if self.training and self.settings.code_dropout:
            is_hidden = torch.rand(len(seen.code)) < self.settings.code_dropout
            histories = histories.without_codes(is_hidden)
        forecast, hidden = self.forecast(self.summarise(histories), seen, futures, is_hidden)
        return Losses(mlm, order, accuracy, forecast / len(histories), hidden / len(histories))

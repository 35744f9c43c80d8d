"""A first look at the whole records: whether there is anything to forecast, and how often it happens."""

from dataclasses import dataclass

import torch
from torch import Tensor

from toobert.devices import seeded
from toobert.inputs.records import Futures, Moments, Records
from toobert.objectives.forecasting import EDGES, RETURN_WEIGHT, Seen

SURVEYED_MOMENTS = 10_000
FEWEST_PATIENTS = 50


@dataclass(frozen=True, eq=False)
class Survey:
    records: Records
    seen: Seen
    futures: Futures
    followed_share: float  # of the moments that are drawn
    events_a_moment: float  # which scales the loss to that of one event, whatever the source

    @classmethod
    def of(cls, records: Records, tokens: int, seed: int) -> "Survey | None":
        drawn = min(SURVEYED_MOMENTS, 2 * len(records))
        with seeded(seed):
            moments = records.draw(drawn, torch.arange(len(records)))
        if len(moments.patient.unique()) < FEWEST_PATIENTS:
            return None
        histories, futures = records.cut(moments)
        seen, count = Seen.of(histories, tokens), len(histories)
        events = (
            torch.where(seen.places_of(futures) >= 0, RETURN_WEIGHT, 1.0)[futures.days <= EDGES[-1]]
            .sum()
            .item()
        )
        return cls(records, seen, futures, count / drawn, events / count) if events else None

    def moments(self, patients: Tensor) -> Moments:
        """As many as there are patients, so that every process takes equally many steps."""
        moments = self.records.draw(round(len(patients) / self.followed_share), patients)
        drawn = torch.randperm(len(moments.day))
        return moments.select(drawn[torch.arange(len(patients)) % len(drawn)] if len(drawn) else drawn)

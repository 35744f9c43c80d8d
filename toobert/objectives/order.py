"""Which codes tend to come before which: the statistics behind the conditional swaps."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from toobert.inputs.histories import PAD, Histories, places, starts

# Only pairs among the commonest codes are counted. Rarer codes meet too seldom to show an order.
TABLE_CODES = 4096
PAIRS_AT_ONCE = 2**22


class VisitSets(NamedTuple):
    """Visits as sets over each patient's own distinct codes, which are few whatever the vocabulary."""

    distinct: Tensor  # (patients, distinct) their ids, padded
    holds: Tensor  # (patients, visits, distinct) 1 or 0
    local: Tensor  # (codes,) each code's place in `distinct`

    @classmethod
    def of(cls, histories: Histories) -> "VisitSets":
        patient = histories.code_patient
        owner, code, which = histories.distinct_codes
        counts = torch.bincount(owner, minlength=len(histories))
        distinct = code.new_full((len(histories), int(counts.max())), PAD)
        distinct[owner, places(counts)] = code
        local = which - starts(counts)[patient]
        shape = len(histories), int(histories.visit_counts.max()), distinct.shape[1]
        holds = torch.zeros(shape)
        holds[patient, histories.visit_number[histories.code_visit], local] = 1
        return cls(distinct, holds, local)


@dataclass(frozen=True, eq=False)
class OrderStatistics:
    """D[a, b] = max(0, C[a, b] - C[b, a]), where C counts how often a stands in an earlier visit than b."""

    table: Tensor

    @classmethod
    def count(cls, histories: Histories, vocabulary_size: int) -> "OrderStatistics":
        side = min(vocabulary_size, TABLE_CODES)
        table = torch.zeros(side, side, dtype=torch.int64)
        if side < vocabulary_size:
            histories = histories.keep_codes(histories.codes < side)
        for rows in _chunks(histories, side):
            distinct, holds, _ = VisitSets.of(histories.select(rows))
            before = ((holds.cumsum(1) - holds).mT @ holds).long()  # (patients, distinct, distinct)
            table.view(-1).index_add_(0, _cells(distinct, side).flatten(), before.flatten())
        counts = table.float()
        del table
        return cls((counts - counts.T).clamp_(min=0))

    def among(self, codes: Tensor) -> Tensor:
        """D for every pair of each row's (patients, distinct) codes: (patients, distinct, distinct)."""
        return self.table.take(_cells(codes, len(self.table)))


def _chunks(histories: Histories, vocabulary_size: int) -> tuple[Tensor, ...]:
    """Patients of like length with several visits, as many at a time as keeps their pairs in bounds."""
    rows = histories.lengths.argsort(stable=True)
    rows = rows[histories.visit_counts[rows] > 1]
    lengths = histories.lengths[rows]
    chunk = (lengths * lengths.clamp(max=vocabulary_size)).cumsum(0) // PAIRS_AT_ONCE
    return rows.split(chunk.unique_consecutive(return_counts=True)[1].tolist()) if len(rows) else ()


def _cells(codes: Tensor, side: int) -> Tensor:
    """Places in the flat table. A code beyond it goes to the row or column of padding."""
    codes = codes.masked_fill(codes >= side, PAD)
    return codes[:, :, None] * side + codes[:, None, :]

"""Which codes tend to come before which: the statistics behind the conditional swaps."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from toobert.inputs.histories import PAD, Histories, places, starts

# Pairs among the commonest codes stand in a square table. Of the rest, only those that occur are kept.
TABLE_CODES = 4096
PAIRS_AT_ONCE = 2**23


class VisitSets(NamedTuple):
    """Visits as sets over each patient's own distinct codes, which are few whatever the vocabulary."""

    distinct: Tensor  # (patients, distinct) their ids, padded
    holds: Tensor  # (patients, visits, distinct) 1 or 0
    local: Tensor  # (codes,) each code's place in `distinct`

    @classmethod
    def of(cls, histories: Histories) -> "VisitSets":
        patient = histories.code_patient
        keys, key_place = (patient << 32 | histories.codes).unique(return_inverse=True)
        counts = torch.bincount(keys >> 32, minlength=len(histories))
        distinct = keys.new_full((len(histories), int(counts.max())), PAD)
        distinct[keys >> 32, places(counts)] = keys & 0xFFFFFFFF
        local = key_place - starts(counts)[patient]
        shape = len(histories), int(histories.visit_counts.max()), distinct.shape[1]
        holds = torch.zeros(shape)
        holds[patient, histories.visit_number[histories.code_visit], local] = 1
        return cls(distinct, holds, local)


@dataclass(frozen=True, eq=False)
class OrderStatistics:
    """D[a, b] = max(0, C[a, b] - C[b, a]), where C counts how often a stands in an earlier visit than b."""

    table: Tensor
    rare_pairs: Tensor  # ascending a << 32 | b
    rare_values: Tensor

    @classmethod
    def count(cls, histories: Histories, vocabulary_size: int) -> "OrderStatistics":
        side = min(vocabulary_size, TABLE_CODES)
        table = torch.zeros(side * side, dtype=torch.float64)
        # The last key, which is no pair, lets every search end on an entry.
        pairs, values = [torch.tensor([2**62])], [table.new_zeros(1)]
        for rows in _chunks(histories, vocabulary_size):
            distinct, holds, _ = VisitSets.of(histories.select(rows))
            before = ((holds.cumsum(1) - holds).mT @ holds).double()  # (patients, distinct, distinct)
            table.index_add_(0, _cells(distinct, side).flatten(), before.flatten())
            if side < vocabulary_size:
                rare = _has_rare_code(distinct, side) & (before > 0)
                pairs.append(_keys(distinct)[rare])
                values.append(before[rare])
                if sum(map(len, pairs[1:])) > max(len(pairs[0]), PAIRS_AT_ONCE):
                    pairs, values = ([total] for total in _totals(pairs, values))

        square = table.view(side, side)
        square[PAD] = square[:, PAD] = 0
        keys, counts = _totals(pairs, values)
        reversed_keys = (keys & 0xFFFFFFFF) << 32 | keys >> 32
        excess = (counts - _look_up(keys, counts, reversed_keys)).float()
        kept = (excess > 0) | (keys == keys[-1])
        return cls((square - square.T).clamp(min=0).float(), keys[kept], excess[kept])

    def among(self, codes: Tensor) -> Tensor:
        """D for every pair of each row's (patients, distinct) codes: (patients, distinct, distinct)."""
        side = len(self.table)
        weights = self.table.take(_cells(codes, side))
        if codes.max() >= side:
            rare = _has_rare_code(codes, side)
            weights[rare] = _look_up(self.rare_pairs, self.rare_values, _keys(codes)[rare])
        return weights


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


def _has_rare_code(codes: Tensor, side: int) -> Tensor:
    return (codes >= side)[:, :, None] | (codes >= side)[:, None, :]


def _keys(codes: Tensor) -> Tensor:
    return codes[:, :, None] << 32 | codes[:, None, :]


def _totals(keys: list[Tensor], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    distinct, place = torch.cat(keys).unique(return_inverse=True)
    return distinct, values[0].new_zeros(len(distinct)).index_add_(0, place, torch.cat(values))


def _look_up(keys: Tensor, values: Tensor, wanted: Tensor) -> Tensor:
    place = torch.searchsorted(keys, wanted)
    return values[place] * (keys[place] == wanted)

"""Whole records, which can be cut at any moment into a history and what came after it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from toobert.inputs.histories import PAD, YEAR, Histories, is_new, places, sorted_pairs, spans, starts
from toobert.inputs.patients import sexes
from toobert.inputs.vocabulary import Vocabulary

# Padding is never recorded, so among the things that can happen its id stands for death.
DEATH = PAD
NEVER = 2**22
# A random moment follows a visit by up to this many days, and mostly by few.
LONGEST_PAUSE = 2 * YEAR
GROUPS_AT_ONCE = 50_000


class Moments(NamedTuple):
    patient: Tensor
    day: Tensor
    followed: Tensor  # days after it in which a record would have been seen

    def select(self, rows: Tensor) -> "Moments":
        return Moments(*(column[rows] for column in self))


class Futures(NamedTuple):
    """Each token's next record after each moment, and death, as far as the patient is followed."""

    row: Tensor  # (events,)
    code: Tensor  # (events,)
    days: Tensor  # (events,) from 1
    followed: Tensor  # (moments,)


@dataclass(frozen=True, eq=False)
class Records:
    """An entry is one record of one token. Entries are sorted by patient, visit, code and day."""

    sizes: Tensor  # (patients,) entries
    codes: Tensor  # (entries,)
    days: Tensor  # (entries,) on which it became known
    visit_days: Tensor  # (entries,) on which its visit began
    previous_days: Tensor  # (entries,) of the patient's previous record of that token
    is_new_in_visit: Tensor  # (entries,)
    visit_counts: Tensor  # (patients,)
    visits_known: Tensor  # (visits,) the first day on which each was known, sorted by patient and that day
    people: Tensor  # (patients, 5) sex, since when it is known, birth, since when that is known, death
    periods: Tensor  # (periods, 3) patient, first and last day of follow-up
    index_days: Tensor  # (index dates, 2) patient and day
    complete_from: int  # every kind of record is kept from this day on
    days_after_record: int  # at most so long after a record is the patient known to be followed

    @classmethod
    def of(cls, table: pa.Table, vocabulary: Vocabulary) -> "Records":
        # A few patients at a time: sorting them needs many times their memory, and is faster in the cache.
        groups = _numbers(pc.list_value_length(table["record_dates"]))
        counts = (starts(groups) // GROUPS_AT_ONCE).unique_consecutive(return_counts=True)[1]
        parts = (table.slice(*rows) for rows in torch.column_stack([starts(counts), counts]).tolist())
        pieces = zip(*(_entries(part, vocabulary) for part in parts), strict=True)
        sizes, codes, days, visit_days, previous, is_new_in_visit, visits, known = map(torch.cat, pieces)
        dates = (_numbers(table[name]) for name in ("sex_known", "birth_date", "birth_known", "death_date"))
        return cls(
            *(sizes, codes, days, visit_days, previous, is_new_in_visit, visits, known),
            torch.column_stack([sexes(table).long(), *dates]),
            torch.column_stack([_flat(table["followed_from"]), _flat(table["followed_until"])[:, 1]]),
            _flat(table["index_dates"]),
            int(_numbers(table["complete_from"], -NEVER).max()),
            int(_numbers(table["days_after_record"]).min()),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def tensors(self) -> tuple[Tensor | int, ...]:
        return tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def draw(self, count: int, among: Tensor) -> Moments:
        """Moments of the patients `among`: half at the task's index dates, if any, and the rest after visits.

        A moment's chance depends on nothing after it. One moment for each patient, drawn from all their
        visits, would favour the days after which little happens, and so make every risk too low.
        """
        is_among = torch.zeros(len(self), dtype=torch.bool).index_fill_(0, among, True)
        indexed = self._followed(*self.index_days[is_among[self.index_days[:, 0]]].T)
        indexed = indexed.select(torch.randperm(len(indexed.day))[: count // 2])
        patient, day, number = self._visit_patient, self.visits_known, places(self.visit_counts)
        # Otherwise the few with very many visits would give most of the moments.
        chances = (is_among[patient] & (day >= self.complete_from)) / (number + 1).double().sqrt()
        running, lots = chances.cumsum(0), 1 - torch.rand(count - len(indexed.day), dtype=torch.float64)
        drawn = torch.searchsorted(running, lots * running[-1]) if running[-1] else patient[:0]
        pauses = (LONGEST_PAUSE * torch.rand(len(drawn)) ** 4).long()
        random = self._followed(patient[drawn], day[drawn] + pauses)
        return Moments(*map(torch.cat, zip(indexed, random, strict=True)))

    def lengths(self, moments: Moments) -> Tensor:
        """The visits before each moment."""
        return self._visits_by(moments.patient, moments.day) - self._visits_by(moments.patient, -NEVER)

    def cut(self, moments: Moments) -> tuple[Histories, Futures]:
        sizes = self.sizes[moments.patient]
        entries, row = spans(self._firsts[moments.patient], sizes), torch.repeat_interleave(sizes)
        days, now = self.days.index_select(0, entries), moments.day.int().index_select(0, row)
        past = ((days <= now) & self.is_new_in_visit.index_select(0, entries)).nonzero().flatten()
        ago = (now[past] - self.visit_days[entries[past]]).clamp(min=0)
        visits, visit_sizes = (row[past] << 32 | ago).unique_consecutive(return_counts=True)
        sex, sex_known, birth, birth_known, death = self.people[moments.patient].T
        histories = Histories(
            self.codes[entries[past]].long(),
            visit_sizes,
            (visits >> 32).bincount(minlength=len(sizes)),
            (visits & 0xFFFFFFFF).float(),
            ((moments.day - birth) / YEAR).masked_fill(birth_known > moments.day, torch.nan),
            (sex * (sex_known <= moments.day)).float(),
            torch.zeros(len(sizes), 0),
        )
        coming = ((days > now) & (self.previous_days.index_select(0, entries) <= now)).nonzero().flatten()
        coming = coming[days[coming] - now[coming] <= moments.followed[row[coming]]]
        dead = (death - moments.day <= moments.followed).nonzero().flatten()
        return histories, Futures(
            torch.cat([row[coming], dead]),
            torch.cat([self.codes[entries[coming]].long(), torch.full_like(dead, DEATH)]),
            torch.cat([days[coming] - now[coming], (death - moments.day)[dead]]),
            moments.followed,
        )

    @cached_property
    def _firsts(self) -> Tensor:
        return starts(self.sizes)

    @cached_property
    def _visit_patient(self) -> Tensor:
        return torch.repeat_interleave(self.visit_counts)

    @cached_property
    def _visit_keys(self) -> Tensor:
        return self._visit_patient << 32 | self.visits_known + NEVER

    def _visits_by(self, patient: Tensor, day: Tensor | int) -> Tensor:
        return torch.searchsorted(self._visit_keys, patient << 32 | day + NEVER, right=True)

    def _followed(self, patient: Tensor, day: Tensor) -> Moments:
        """Those on which the patient is alive and observed, and stays so for a day at least."""
        owner, first, last = self.periods.T
        period = torch.searchsorted(owner << 32 | first + NEVER, patient << 32 | day + NEVER, right=True) - 1
        end = last[period].minimum(self.people[patient, 4])
        if self.days_after_record < NEVER:
            visit = self._visits_by(patient, day) - 1
            latest = self.visits_known[visit].where(
                (visit >= 0) & (self._visit_patient[visit] == patient), -NEVER
            )
            end = end.minimum(latest + self.days_after_record)
        return Moments(patient, day, end - day).select(
            (period >= 0) & (owner[period] == patient) & (end > day)
        )


def _entries(table: pa.Table, vocabulary: Vocabulary) -> tuple[Tensor, ...]:
    """The fields of `Records`, as far as `visits_known`."""
    groups = pc.list_flatten(table["visit_codes"])
    group = torch.repeat_interleave(_numbers(pc.list_value_length(groups)))
    codes = vocabulary.read_as(pc.list_flatten(groups))
    is_read = (codes != PAD) & (codes < len(vocabulary))
    group, codes = group[is_read], codes[is_read]
    owner, days = _flat(table["record_dates"]).T
    visit_days = _flat(table["visit_dates"])[:, 1]
    visit = (owner << 32 | visit_days + NEVER).unique(return_inverse=True)[1]
    patient, visit, days, visit_days = (
        own.index_select(0, group) for own in (owner, visit, days, visit_days)
    )

    # The file is sorted by day, so stable sorts keep each token's records in order.
    keys, by_token = sorted_pairs(patient, codes)
    previous = torch.empty_like(days)
    previous[by_token] = days[by_token].roll(1).masked_fill(is_new(keys), -NEVER)
    known = torch.full((len(owner),), NEVER).scatter_reduce_(0, visit, days, "amin")
    known = (
        (torch.zeros_like(known).scatter_(0, visit, patient) << 32 | known + NEVER)[known < NEVER]
        .sort()
        .values
    )
    keys, order = sorted_pairs(visit, codes)
    return (
        patient.bincount(minlength=len(table)),
        *(own.int().index_select(0, order) for own in (codes, days, visit_days, previous)),
        is_new(keys),
        (known >> 32).bincount(minlength=len(table)),
        (known & 0xFFFFFFFF) - NEVER,
    )


def _numbers(column: pa.ChunkedArray, missing: int = NEVER) -> Tensor:
    return torch.tensor(column.cast(pa.int32()).fill_null(missing).to_numpy(), dtype=torch.int64)


def _flat(lists: pa.ChunkedArray) -> Tensor:
    """(values, 2): the row that each value is in, and the value."""
    rows = torch.repeat_interleave(_numbers(pc.list_value_length(lists)))
    return torch.column_stack([rows, _numbers(pc.list_flatten(lists))])

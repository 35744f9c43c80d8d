"""Patients' visits and codes as flat tensors, so that memory follows the tokens."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

SPECIAL_TOKENS = ("[PAD]", "[CLS]", "[SEP]", "[MASK]")
PAD, CLS, SEP, MASK = range(len(SPECIAL_TOKENS))
FIRST_CODE = len(SPECIAL_TOKENS)
YEAR = 365.25


def starts(sizes: Tensor) -> Tensor:
    return sizes.cumsum(0) - sizes


def places(sizes: Tensor) -> Tensor:
    """Each item's place in its group: sizes 2, 3 give 0, 1, 0, 1, 2."""
    return spans(torch.zeros_like(sizes), sizes)


def spans(firsts: Tensor, sizes: Tensor) -> Tensor:
    """Runs of indices, end to end: firsts 7, 2 and sizes 2, 3 give 7, 8, 2, 3, 4."""
    shifts = (firsts - starts(sizes)).repeat_interleave(sizes)
    return shifts + torch.arange(len(shifts))


def is_new(keys: Tensor) -> Tensor:
    """Whether each differs from the one before it."""
    return keys.diff(prepend=keys[:1] - 1) != 0


def sorted_pairs(groups: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """A key for each pair, ascending by group and then by code, and the stable order that sorts them so."""
    if not len(codes):
        return codes, codes
    keys, bits = groups * (codes.max() + 1) + codes, len(codes).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return keys.sort(stable=True)
    # NumPy sorts plain numbers several times faster than either library finds their order.
    packed = torch.from_numpy(np.sort((keys << bits | torch.arange(len(keys))).numpy()))
    return packed >> bits, packed & 2**bits - 1


@dataclass(frozen=True, eq=False)
class Histories:
    """A cohort or one batch, always on the CPU. Visits run oldest first, and the codes of a visit ascend.

    Each sample counts as a patient here, and may have no visit.
    """

    codes: Tensor  # (codes,)
    visit_sizes: Tensor  # (visits,) codes in each visit
    visit_counts: Tensor  # (patients,) visits of each patient
    days_before: Tensor  # (visits,) from each visit to the index date, or else to the last visit
    age: Tensor  # (patients,) on that day; NaN if unknown
    sex: Tensor  # (patients,) 1 for female, -1 for male, 0 if unknown
    covariates: Tensor  # (patients, columns), as `Background.encode` gives them

    @classmethod
    def join(cls, parts: list["Histories"]) -> "Histories":
        return cls(*map(torch.cat, zip(*(part.tensors for part in parts), strict=True)))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self.visit_counts)

    @cached_property
    def visit_patient(self) -> Tensor:
        return torch.repeat_interleave(self.visit_counts)

    @cached_property
    def visit_number(self) -> Tensor:
        return places(self.visit_counts)

    @cached_property
    def code_visit(self) -> Tensor:
        return torch.repeat_interleave(self.visit_sizes)

    @cached_property
    def code_patient(self) -> Tensor:
        return torch.repeat_interleave(self.code_counts)

    @cached_property
    def first_visits(self) -> Tensor:
        return starts(self.visit_counts)

    @cached_property
    def last_visits(self) -> Tensor:
        return self.visit_counts.cumsum(0) - 1

    @cached_property
    def first_codes(self) -> Tensor:
        return starts(self.visit_sizes)

    @cached_property
    def code_counts(self) -> Tensor:
        return self._per_patient(self.visit_sizes)

    @cached_property
    def distinct_codes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each pair of patient and code, in order, and for each of `codes` the place of its pair."""
        keys, order = sorted_pairs(self.code_patient, self.codes)
        is_first = is_new(keys)
        firsts = order[is_first]
        which = torch.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)
        return self.code_patient[firsts], self.codes[firsts], which

    @cached_property
    def last_visit_of_codes(self) -> Tensor:
        """For each of the `distinct_codes`."""
        _, code, which = self.distinct_codes
        return torch.zeros_like(code).scatter_reduce_(0, which, self.code_visit, "amax")

    @property
    def lengths(self) -> Tensor:
        """Tokens in `CLS V1 SEP … Vn SEP`."""
        return 1 + self.code_counts + self.visit_counts

    def select(self, rows: Tensor | np.ndarray) -> "Histories":
        rows = torch.as_tensor(rows)
        counts = self.visit_counts[rows]
        visits = spans(self.first_visits[rows], counts)
        sizes = self.visit_sizes[visits]
        codes = self.codes[spans(self.first_codes[visits], sizes)]
        facts = self.age[rows], self.sex[rows], self.covariates[rows]
        return Histories(codes, sizes, counts, self.days_before[visits], *facts)

    def with_contents_of(self, visits: Tensor) -> "Histories":
        """Each visit takes another's codes, and keeps its own time."""
        sizes = self.visit_sizes[visits]
        return replace(self, codes=self.codes[spans(self.first_codes[visits], sizes)], visit_sizes=sizes)

    def keep_codes(self, kept: Tensor) -> "Histories":
        """Drops the other codes, and the visits that this empties."""
        sizes = torch.bincount(self.code_visit[kept], minlength=len(self.visit_sizes))
        counts = self._per_patient((sizes > 0).long())
        return self._with_visits(self.codes[kept], sizes[sizes > 0], counts, self.days_before[sizes > 0])

    def without_codes(self, is_dropped: Tensor) -> "Histories":
        """Drops some of the `distinct_codes` from every visit that holds them."""
        return self.keep_codes(~is_dropped[self.distinct_codes[2]])

    def without_repeats(self) -> "Histories":
        """Each code stays only in the patient's latest visit that holds it."""
        return self.keep_codes(self.last_visit_of_codes[self.distinct_codes[2]] == self.code_visit)

    def thinned(self, share: float) -> "Histories":
        """Without a random share of the codes, so that no model can learn a patient by heart."""
        return self.keep_codes(torch.rand(len(self.codes)) >= share) if share else self

    def with_codes(self, codes: Tensor) -> "Histories":
        """The same visits holding other codes, sorted so that no order inside a visit tells of a change."""
        keys = np.sort((self.code_visit << 32 | codes).numpy())
        return replace(self, codes=torch.from_numpy(keys) & 0xFFFFFFFF)

    def recent(self, limit: int) -> "Histories":
        """The latest whole visits that fit `limit` tokens. An oversized visit keeps its commonest codes."""
        if (self.lengths <= limit).all():
            return self
        first = self._first_recent_visits(limit)
        return self._cut(first, self.visit_counts - first, limit, at_random=False)

    def random_window(self, limit: int) -> "Histories":
        """As many whole visits as fit, from a random first one. An oversized visit gives a random part.

        The window's last visit becomes the index date, so that no input tells how long the record goes on.
        """
        choices = self._first_recent_visits(limit) + 1
        first = (torch.rand(len(self), dtype=torch.float64) * choices).long()
        inside = self.visit_number >= first[self.visit_patient]
        fits = inside & (self._running_total((self.visit_sizes + 1) * inside) < limit)
        counts = self._per_patient(fits.long()).clamp(min=1).minimum(self.visit_counts)
        window = self._cut(first, counts, limit, at_random=True)
        days_left = window.days_before[window.last_visits]
        days_before = window.days_before - days_left[window.visit_patient]
        return replace(window, days_before=days_before, age=window.age - days_left / YEAR)

    def _first_recent_visits(self, limit: int) -> Tensor:
        tokens = self.visit_sizes + 1
        length_from_here = self.lengths[self.visit_patient] - self._running_total(tokens) + tokens
        too_old = self._per_patient((length_from_here > limit).long())
        return too_old.minimum(self.visit_counts - 1).clamp(min=0)

    def _cut(self, first: Tensor, counts: Tensor, limit: int, at_random: bool) -> "Histories":
        visits = spans(self.first_visits + first, counts)
        sizes, firsts = self.visit_sizes[visits].clamp(max=limit - 2), self.first_codes[visits]
        if at_random:
            choices = self.visit_sizes[visits] - sizes + 1
            firsts = firsts + (torch.rand_like(choices, dtype=torch.float64) * choices).long()
        return self._with_visits(self.codes[spans(firsts, sizes)], sizes, counts, self.days_before[visits])

    def _with_visits(self, codes: Tensor, sizes: Tensor, counts: Tensor, days_before: Tensor) -> "Histories":
        return Histories(codes, sizes, counts, days_before, self.age, self.sex, self.covariates)

    def _per_patient(self, values: Tensor) -> Tensor:
        return torch.zeros_like(self.visit_counts).index_add_(0, self.visit_patient, values)

    def _running_total(self, values: Tensor) -> Tensor:
        return values.cumsum(0) - starts(self._per_patient(values))[self.visit_patient]


def batches_by_length(lengths: Tensor, count: int, shuffle: bool) -> list[Tensor]:
    """Splits the rows into `count` batches of like length, which need little padding."""
    if not shuffle:
        return [rows for rows in lengths.argsort(stable=True).tensor_split(count) if len(rows)]
    # The jitter gives a patient other companions in each epoch.
    jittered = lengths * (1 + 0.1 * torch.rand(len(lengths)))
    batches = jittered.argsort(stable=True).tensor_split(count)
    return [batches[place] for place in torch.randperm(count).tolist()]

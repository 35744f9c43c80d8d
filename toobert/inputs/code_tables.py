"""How often and how lately each patient had each code, as sparse tables of (patients, ids)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from toobert.inputs.histories import PAD, YEAR, Histories
from toobert.inputs.timing import fading
from toobert.inputs.vocabulary import Vocabulary


def families(vocabulary: Vocabulary, wanted: list[int] | None = None) -> csr_array:
    """(ids, ids): True from each code to itself and its parents, or to the `wanted` ones of those."""
    # SciPy keeps the type of index that it is given, and indices are most of the memory here.
    lineage = vocabulary.lineage.int().numpy()
    child, level = np.nonzero(lineage != PAD if wanted is None else np.isin(lineage, wanted))
    cells = child.astype(np.int32), lineage[child, level]
    return csr_array((np.ones(len(child), bool), cells), (len(lineage), len(lineage)))


@dataclass(frozen=True, eq=False)
class CodeTables:
    histories: Histories
    holds: csr_array  # (visits, ids)

    @classmethod
    def of(cls, histories: Histories, ids: int, groups: csr_array | None = None) -> "CodeTables":
        """With `groups` from `families`, a visit holds a parent if it holds any of its codes."""
        codes = histories.codes.int().numpy()
        bounds = np.append(histories.first_codes, len(codes)).astype(np.int32)
        holds = csr_array((np.ones(len(codes), bool), codes, bounds), (len(bounds) - 1, ids))
        return cls(histories, holds if groups is None else holds @ groups)

    def counts(self, within_days: float = np.inf) -> csr_array:
        """The visits that hold each id."""
        is_inside = (self.histories.days_before < within_days).numpy()
        cells = self._visit_patient[is_inside], np.flatnonzero(is_inside).astype(np.int32)
        shape = len(self.histories), len(is_inside)
        return csr_array((np.ones(is_inside.sum(), np.float32), cells), shape) @ self.holds

    def recency(self) -> csr_array:
        """It halves with each year since the last such visit."""
        return self._at_last_visit(fading(self.histories.days_before, YEAR).numpy())

    def last_visit(self) -> csr_array:
        """Counted from 1."""
        return self._at_last_visit(self.histories.visit_number.numpy() + 1)

    def _at_last_visit(self, of_visits: np.ndarray) -> csr_array:
        visits = self._last_visits
        return csr_array(
            (of_visits.astype(np.float32)[visits.data], visits.indices, visits.indptr), visits.shape
        )

    @cached_property
    def _visit_patient(self) -> np.ndarray:
        return self.histories.visit_patient.int().numpy()

    @cached_property
    def _last_visits(self) -> csr_array:
        # Sorted by id and then by visit, so each run of one id and patient ends in the latest visit.
        visit, code = self.holds.tocsc().tocoo().coords
        patient = self._visit_patient[visit]
        ends = np.flatnonzero(np.diff(patient, append=-1) | np.diff(code, append=-1))
        return csr_array(
            (visit[ends], (patient[ends], code[ends])), (len(self.histories), self.holds.shape[1])
        )

"""Histories as sparse tables."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, hstack

from toobert.inputs.code_tables import CodeTables, families
from toobert.inputs.histories import Histories
from toobert.inputs.timing import patient_facts
from toobert.inputs.vocabulary import Vocabulary

WINDOW_DAYS = (30, 90, 180, 365)


@dataclass(frozen=True)
class Features:
    """The sparse tables have a column for each id. A parent counts the visits of all its codes."""

    demographics: np.ndarray  # age, sex, the history's length and span, and the covariates
    totals: np.ndarray  # the logs of the visits and codes in each window and ever, and of the distinct codes
    counts: csr_array  # log(1 + visits with the code)
    windows: list[csr_array]  # the same within each of `WINDOW_DAYS`
    recency: csr_array  # halves with each year since the code's last visit

    @classmethod
    def of(cls, histories: Histories, vocabulary: Vocabulary) -> "Features":
        tables, family = CodeTables.of(histories, len(vocabulary.names)), families(vocabulary)
        limits, days = (*WINDOW_DAYS, np.inf), histories.days_before
        counts = [tables.counts(limit) for limit in limits]
        totals = [
            histories.visit_patient[days < limit].bincount(minlength=len(histories)) for limit in limits
        ]
        totals += [*(each.sum(1) for each in counts), np.diff(counts[-1].indptr)]
        *windows, ever = ((each @ family).log1p() for each in counts)
        facts = patient_facts(histories), histories.visit_counts == 0, histories.covariates
        return cls(
            torch.column_stack(facts).numpy(),
            np.log1p(np.column_stack(totals)).astype(np.float32),
            ever,
            windows,
            tables.recency(),
        )

    @property
    def dense(self) -> np.ndarray:
        return np.hstack([self.demographics, self.totals])

    def for_regression(self) -> csr_array:
        """The penalty is one for all columns, so the few dense ones are scaled up to escape most of it."""
        dense = csr_array(3 * self.dense)
        return hstack(
            [self.counts, self.recency, *(0.5 * window for window in self.windows), dense], format="csr"
        )

    def for_trees(self) -> csr_array:
        return hstack([self.counts, *self.windows, self.recency, csr_array(self.dense)], format="csr")

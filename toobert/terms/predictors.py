"""All that forward selection can choose from: facts about the patient, and about each code or parent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from toobert.inputs.code_tables import CodeTables, families
from toobert.inputs.histories import Histories
from toobert.inputs.timing import PATIENT_FACTS, patient_facts
from toobert.inputs.vocabulary import Vocabulary

# What a term can read of one code: that it was ever recorded, how long ago, or in how many visits.
CODE_KINDS = ("ever", "recent", "count")


@dataclass(frozen=True, eq=False)
class Predictors:
    """The tables are (patients, ids), with an entry where a patient has that code or one of its children."""

    facts: np.ndarray  # (patients, `fact_names`)
    last_visit: csc_array  # counted from 1
    by_kind: dict[str, csc_array]

    @classmethod
    def of(
        cls, histories: Histories, vocabulary: Vocabulary, wanted: list[int] | None = None
    ) -> "Predictors":
        """Only the `wanted` ids get entries, or by default all."""
        tables = CodeTables.of(histories, len(vocabulary.names), families(vocabulary, wanted))
        counts = tables.counts().tocsc()
        values = counts.sign(), tables.recency().tocsc(), counts.log1p() / math.log(2)
        return cls(
            np.column_stack([patient_facts(histories), histories.visit_counts == 0, histories.covariates]),
            tables.last_visit().tocsc(),
            dict(zip(CODE_KINDS, values, strict=True)),
        )

    @property
    def fact_names(self) -> list[str]:
        columns = range(self.facts.shape[1] - len(PATIENT_FACTS) - 1)
        return [*PATIENT_FACTS, "no_visits", *(f"covariate_{column}" for column in columns)]

    def select(self, rows: np.ndarray) -> "Predictors":
        by_kind = {kind: table[rows] for kind, table in self.by_kind.items()}
        return Predictors(self.facts[rows], self.last_visit[rows], by_kind)


def order_of(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    """From two codes' last visits: 1 if `then` is later, -1 if `first` is, 0 if they tie or one is absent."""
    return np.sign(then - first) * (np.minimum(first, then) > 0)

"""What a model reads beside a history. It is settled by the training samples, and stored with the run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ehrcommon.baseline import read_baseline
from ehrcommon.disclosure import Disclosure
from ehrcommon.errors import UserError
from ehrcommon.manifest import Manifest
from toobert.inputs.covariates import Category, Covariate, Number
from toobert.inputs.histories import Histories
from toobert.inputs.timing import PERSON_FACTS, person_facts
from toobert.progress import console

KEYS = ["patient_id", "sample"]


@dataclass(frozen=True)
class Background:
    covariates: tuple[Covariate, ...] = ()
    # Age and sex otherwise come with each visit, or not at all.
    has_empty_histories: bool = False

    @classmethod
    def fit(cls, manifest: Manifest, labelled: pa.Table, baseline: pa.Table) -> "Background":
        is_training = pc.not_equal(labelled["split"], "test")
        kinds: dict[str, type[Covariate]] = {"number": Number, "category": Category}
        ids = labelled["patient_id"].filter(is_training)
        covariates = (
            _fitted(kinds[entry.kind], entry.name, baseline[entry.name].filter(is_training), ids)
            for entry in manifest.covariates
        )
        visits = pc.list_value_length(labelled["visit_dates"]).filter(is_training).to_numpy()
        return cls(tuple(covariates), not visits.all())

    @property
    def width(self) -> int:
        return PERSON_FACTS * self.has_empty_histories + sum(one.width for one in self.covariates)

    def columns(self, histories: Histories) -> Tensor:
        """(samples, `width`)"""
        if not self.has_empty_histories:
            return histories.covariates
        return torch.column_stack([person_facts(histories), histories.covariates])

    def encode(self, baseline: pa.Table) -> Tensor:
        """`Histories.covariates` for these rows."""
        parts = [one.columns(baseline[one.name]) for one in self.covariates]
        return torch.from_numpy(np.hstack([np.zeros((len(baseline), 0), np.float32), *parts]))

    def read(self, cohort: Path, labelled: pa.Table) -> pa.Table:
        """The baseline rows of samples that a trained model is to score."""
        kinds = {entry.name: entry.kind for entry in Manifest.read(cohort).covariates}
        if lacking := [one for one in self.covariates if kinds.get(one.name) != one.kind]:
            raise UserError(
                f"The model reads covariates that {cohort} lacks: "
                f"{', '.join(f'{one.name} (a {one.kind})' for one in lacking)}. Build the cohort with them."
            )
        baseline = baseline_of(cohort, labelled)
        for line in self.unread(baseline):
            console.print(line)
        return baseline

    def unread(self, baseline: pa.Table) -> Iterator[str]:
        """A sentence for each covariate that has values which the model cannot use."""
        for one in self.covariates:
            column = baseline[one.name]
            if isinstance(one, Number):
                if one.low == one.high:
                    yield f"The model ignores the value of {one.name}: too few patients differ in it."
            elif unseen := int((one.places(column) < 0).sum()) - column.null_count:
                yield (
                    f"{unseen:,} of {len(column):,} values of {one.name} are not among the model's "
                    "categories. It reads them as average."
                )


NO_BACKGROUND = Background()


def _fitted(kind: type[Covariate], name: str, column: pa.ChunkedArray, ids: pa.ChunkedArray) -> Covariate:
    """A model may be exported, so it keeps no category or flag of few patients: they read as average."""
    fitted = kind.fit(name, column)
    rare = [rows for rows in fitted.members(column) if Disclosure().is_few(len(ids.filter(rows).unique()))]
    if not rare:
        return fitted
    if kind is Number:
        return Number.fit(name, column[:0])
    return kind.fit(name, column.filter(~np.any(rare, axis=0)))


def baseline_of(cohort: Path, labelled: pa.Table) -> pa.Table:
    """The covariates and described phenotypes of some patients' samples, which are in `SAMPLE_ORDER`."""
    keys = labelled.select(KEYS)
    if (baseline := read_baseline(cohort)) is None:
        return keys
    baseline = baseline.filter(pc.is_in(baseline["patient_id"], keys["patient_id"].combine_chunks()))
    if not all(baseline[key].equals(keys[key]) for key in KEYS):
        raise UserError(f"{cohort} does not have one baseline row for each sample. Run ehrprep validate.")
    return baseline

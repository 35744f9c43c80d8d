"""Whose labels a model may train on, stop on and be tested on. Every model reads them from here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ehrcommon.cohort_format import FORMAT, read_manifest, read_table
from ehrcommon.errors import UserError
from toobert.evaluation.calibration import Calibration, fit_calibration
from toobert.evaluation.censoring import censoring_weights

NO_FOLD = -1


@dataclass(frozen=True, eq=False)
class Study:
    """Arrays follow the rows of `labelled`."""

    labelled: pa.Table
    codes: pa.Array
    manifest: dict[str, Any]
    seed: int
    labels: np.ndarray
    weights: np.ndarray
    fold: np.ndarray
    is_learned_from: np.ndarray
    test: np.ndarray

    folds = range(FORMAT["folds"])

    @classmethod
    def open(
        cls, cohort: Path, *, pretrain_labels: bool = True, share: float = 1.0, seed: int = 0
    ) -> "Study":
        """`share` keeps that share of each fold's and the pretraining split's cases and controls."""
        manifest = read_manifest(cohort)
        if manifest.get("purpose") == "scoring":
            raise UserError(f"{cohort} was built for scoring and has no labels. Use toobert predict on it.")
        labelled = read_table(cohort, "labelled").sort_by("patient_id")
        labels = labelled["label"].fill_null(0).to_numpy().astype(np.float32)
        weights = labelled["label"].is_valid().to_numpy().astype(np.float32)
        if manifest["task"]["design"] == "fixed_horizon":
            weights *= censoring_weights(labelled)
        is_test = pc.equal(labelled["split"], "test").to_numpy()
        is_finetune = pc.equal(labelled["split"], "finetune").to_numpy()
        fold = np.where(is_finetune, labelled["fold"].fill_null(NO_FOLD).to_numpy(), NO_FOLD)
        allowed = np.flatnonzero((weights > 0) & (~is_test if pretrain_labels else is_finetune))
        is_learned_from = np.zeros(len(labelled), dtype=bool)
        is_learned_from[allowed] = _sample(2 * fold[allowed] + labels[allowed], share, seed)
        codes = read_table(cohort, "vocabulary", ["code"])["code"].combine_chunks().sort()
        study = cls(
            labelled, codes, manifest, seed, labels, weights, fold, is_learned_from, np.flatnonzero(is_test)
        )
        study._require_enough_patients(cohort)
        return study

    @property
    def gives_risks(self) -> bool:
        return self.manifest["task"]["design"] == "fixed_horizon"

    def training(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.is_learned_from & (self.fold != fold))

    def held_out(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.is_learned_from & (self.fold == fold))

    def calibration(self, fold: int, held_out_logits: np.ndarray) -> Calibration:
        """Next-visit cohorts sample on the outcome, so there is no risk to calibrate to."""
        if not self.gives_risks:
            return Calibration()
        rows = self.held_out(fold)
        return fit_calibration(held_out_logits, self.labels[rows], self.weights[rows])

    def predictions(self, model: str, scores: np.ndarray) -> pa.Table:
        """`scores` is (folds, test patients)."""
        rows = np.tile(self.test, len(self.folds))
        return pa.table(
            {
                "patient_id": self.labelled["patient_id"].take(rows),
                "model": pa.repeat(model, len(rows)),
                "fold": pa.array(np.repeat(self.folds, len(self.test)), pa.int8()),
                "label": self.labelled["label"].take(rows),
                "score": pa.array(np.ravel(scores), pa.float64()),
                "weight": self.weights[rows],
            }
        )

    def _require_enough_patients(self, cohort: Path) -> None:
        advice = "Build it from more patients, or with a lower --min-visits."
        if self.gives_risks:
            advice = "Build it from more patients, or with a horizon that ends before follow-up does."
        if not len(self.test):
            raise UserError(f"{cohort} has no labelled test patient. {advice}")
        for fold in self.folds:
            if not len(self.held_out(fold)):
                raise UserError(f"Fold {fold} of {cohort} has no patient with a usable label. {advice}")
            if len(np.unique(self.labels[self.training(fold)])) < 2:
                raise UserError(f"Fold {fold} of {cohort} lacks cases or controls to train on. {advice}")


def _sample(strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """At least one of each stratum. A smaller share's patients are among a larger one's."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    is_kept = np.empty(len(strata), dtype=bool)
    is_kept[order] = np.arange(len(strata)) < np.repeat(starts + share * sizes, sizes)
    return is_kept

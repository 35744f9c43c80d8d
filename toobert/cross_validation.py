"""Judges a small study on all its patients, each by a model that learned nothing from them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from ehrcommon.cohort_format import FORMAT, read_table
from ehrcommon.errors import UserError
from toobert.evaluation.samples import Judged, Samples
from toobert.evaluation.summary import judged_test_split
from toobert.fitting import Fitted, fit_from, fit_models
from toobert.inputs.cohort import Cohort
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.study import NO_FOLD, Study, both_labels, dealt, groups_of
from toobert.progress import console, in_parts, part
from toobert.settings import Settings
from toobert.training.pretraining import Pretrained, pretrain

ENOUGH_FOR_A_TEST_SPLIT = 300
# Patients or groups of each label. With these, every fold has both labels to learn from and to hold out.
FEWEST_OF_A_LABEL = 10
OUTSIDERS_A_PATIENT = 2
FOLDS = FORMAT["folds"]
# A model's patients are dealt into these in turn. Forecasting learns outcomes, so it may read only those
# of no fold. The other half choose the epoch, the blend and the calibration.
INNER_FOLDS = np.array([NO_FOLD, 0, NO_FOLD, 1, NO_FOLD, 2])


@dataclass(frozen=True, eq=False)
class CrossValidation:
    cohort: Cohort
    study: Study
    settings: Settings
    unit: np.ndarray  # each sample's group, or else its patient
    fold: np.ndarray  # in which each sample is judged

    @classmethod
    def planned(cls, cohort: Cohort, study: Study, settings: Settings) -> "CrossValidation | None":
        """None where the test split is to be judged instead."""
        if not _is_wanted(study, settings):
            return None
        unit = groups_of(study.labelled, study.patient)
        is_known = study.weights > 0
        if min(len(np.unique(unit[is_known & (study.labels == one)])) for one in (0, 1)) < FEWEST_OF_A_LABEL:
            rows = "patients" if unit.max() == study.patient.max() else "groups"
            console.print(
                f"There are too few {both_labels(study.gives_risks, rows)} to cross-validate, which takes "
                f"{FEWEST_OF_A_LABEL} of each. The test split is used instead."
            )
            return None
        plan = cls(cohort, study, settings, unit, dealt(unit, study.labels, is_known, settings.seed) % FOLDS)
        if not all(len(plan.without(plan.fold == fold)[0].vocabulary.table) for fold in range(FOLDS)):
            console.print(
                "Too few codes are common enough to cross-validate. The test split is used instead."
            )
            return None
        return plan

    @part()
    def run(self, work: Path) -> tuple[Cohort, Fitted, Judged]:
        """The model of all patients, with its view of the cohort, and the scores that stand for it."""
        console.print(
            "Cross-validating: five models each leave out a fifth of the patients, and a sixth is kept."
        )
        shared = self._pretrained_on_outsiders(work)

        def fitted_without(fold: int) -> tuple[Cohort, Fitted]:
            cohort, study = self.without(self.fold == fold)
            if not shared:
                return cohort, fit_models(cohort, study, self.settings, work)
            start = shared.carried_to(cohort.vocabulary, shared.settings) if fold == NO_FOLD else shared
            return cohort, fit_from(start, study, shared.settings, work)

        def judged_in(fold: int) -> Judged:
            fitted = fitted_without(fold)[1]
            return judged_test_split(fitted.study, fitted.predictions())

        with part():
            with part(FOLDS / (FOLDS + 1)):
                parts = in_parts(range(FOLDS), judged_in)
            cohort, fitted = fitted_without(NO_FOLD)
        return cohort, fitted, self._joined(parts, fitted.study)

    def _pretrained_on_outsiders(self, work: Path) -> Pretrained | None:
        """Where the study is a small part of its source, one pretraining without it serves all six models."""
        splits = self._without_samples()
        # A nested case-control study takes every case, so the patients outside it would have no outcome.
        if not self.study.gives_risks or len(splits) < OUTSIDERS_A_PATIENT * (self.study.patient.max() + 1):
            return None
        outsiders = replace(self.cohort, splits=splits)
        vocabulary = _own_vocabulary(outsiders)
        if 2 * len(vocabulary.table) < len(self.cohort.vocabulary.table):
            return None
        with part(0.7):
            return pretrain(replace(outsiders, vocabulary=vocabulary), self.settings, work)

    def without(self, is_judged: np.ndarray) -> tuple[Cohort, Study]:
        """The cohort split anew, with these samples as its test split."""
        labelled, rows = self.study.labelled, np.flatnonzero(~is_judged)
        is_known = labelled["label"].is_valid().to_numpy()
        places = dealt(self.unit[rows], self.study.labels[rows], is_known[rows], self.settings.seed + 1)
        fold = np.full(len(labelled), NO_FOLD)
        fold[rows] = INNER_FOLDS[places % len(INNER_FOLDS)]
        split = np.select([is_judged, fold == NO_FOLD], ["test", "pretrain"], "finetune")
        for name, values in (("split", pa.array(split)), ("fold", pa.array(fold, mask=fold == NO_FOLD))):
            place = labelled.schema.get_field_index(name)
            labelled = labelled.set_column(place, labelled.field(place), values.cast(labelled[name].type))
        splits = pa.concat_tables([labelled.select(["patient_id", "split"]), self._without_samples()])
        cohort = replace(self.cohort, splits=splits)
        if is_judged.any():
            cohort = replace(cohort, vocabulary=_own_vocabulary(cohort))
        pretrain_labels = self.settings.labels == "all"
        return cohort, Study.of(
            cohort.path, labelled, pretrain_labels=pretrain_labels, seed=self.settings.seed
        )

    def _without_samples(self) -> pa.Table:
        """Patients whom the task left out can serve pretraining, unless they may share a judged group."""
        others = read_table(self.cohort.path, "trajectories", ["patient_id", "split"])
        others = others.filter(~pc.field("patient_id").isin(self.study.labelled["patient_id"]))
        split = pc.if_else(pc.equal(others["split"], "test"), "pretrain", others["split"])
        has_groups = self.study.labelled["group"].null_count < len(self.study.labelled)
        return others.set_column(1, others.field(1), split)[: 0 if has_groups else None]

    def _joined(self, parts: list[Judged], final: Study) -> Judged:
        order = np.argsort(np.concatenate([np.flatnonzero(one.is_judged) for one in parts]))

        def joined(scores: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {name: np.concatenate([own[name] for own in scores])[order] for name in scores[0]}

        return Judged(
            Samples(self.study.manifest, self.study.labelled, self.study.baseline),
            np.ones(len(order), dtype=bool),
            {name: own[None] for name, own in joined(list(map(_comparable, parts))).items()},
            "cross_validation",
            final.is_learned_from,
            {horizon: joined([one.shorter[horizon] for one in parts]) for horizon in parts[0].shorter},
            held_out_folds=len(final.folds),
            seed=self.settings.seed,
            judged_in=self.fold,
        )


def _comparable(judged: Judged) -> dict[str, np.ndarray]:
    """Scores that only rank have another level in each fold, and pooling them would lower the AUC."""
    return {
        name: own if judged.gives_risks(name) else (rankdata(own) - 0.5) / len(own)
        for name, own in judged.ensembles.items()
    }


def _is_wanted(study: Study, settings: Settings) -> bool:
    is_temporal = study.manifest.split.test_from is not None
    if settings.cross_validate == "auto":
        return not is_temporal and study.people(study.labels == 1) < ENOUGH_FOR_A_TEST_SPLIT
    if settings.cross_validate and is_temporal:
        raise UserError(
            f"{study.cohort} is tested on a later period (test_from), which cross-validation would mix with "
            "the earlier one. Leave out --cross-validate, or build the cohort without test_from."
        )
    return settings.cross_validate


def _own_vocabulary(cohort: Cohort) -> Vocabulary:
    """The cohort's rule for sparse tokens, applied to the patients who may be learned from."""
    patients = pa.concat_tables(cohort.patients("trajectories", split) for split in ("pretrain", "finetune"))
    tokens = pc.list_flatten(pc.list_flatten(patients["visit_codes"]))
    return cohort.vocabulary.counted_in(tokens, cohort.manifest.task.min_code_count)

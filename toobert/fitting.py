"""From a cohort and a study to fitted models. Nothing is written here but checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from toobert.baselines.features import Features
from toobert.baselines.linear import logistic_regression
from toobert.baselines.stored import Baselines
from toobert.baselines.trees import gradient_boosting
from toobert.blending import blend
from toobert.inputs.cohort import Cohort
from toobert.inputs.vocabulary import Vocabulary
from toobert.labels.folds import FoldLogits
from toobert.labels.study import NO_FOLD, Study
from toobert.progress import part
from toobert.settings import MAX_TOKENS, Settings
from toobert.spare_cores import on_spare_cores
from toobert.terms.folds import FoldTerms, find_terms
from toobert.training import pretraining
from toobert.training.finetuning import FoldResults, finetune
from toobert.training.loop import Curve
from toobert.training.pretraining import Pretrained


@dataclass(frozen=True, eq=False)
class Rivals:
    """The models beside the transformer."""

    baselines: Baselines
    terms: FoldTerms | None
    logits: dict[str, FoldLogits]

    @classmethod
    def fit(cls, study: Study, vocabulary: Vocabulary, settings: Settings) -> "Rivals":
        features = features_of(study, vocabulary)
        coefficients, linear = logistic_regression(study, features)
        trees, boosted = gradient_boosting(study, features)
        terms = find_terms(study, vocabulary) if settings.terms else None
        logits = {"logistic_regression": linear, "gradient_boosting": boosted}
        return cls(Baselines(coefficients, trees), terms, ({"terms": terms.logits} if terms else {}) | logits)


@dataclass(frozen=True, eq=False)
class Fitted:
    study: Study
    settings: Settings
    pretrained: Pretrained
    transformer: FoldResults
    rivals: Rivals
    shares: dict[str, float]  # of the log odds of `toobert`
    logits: dict[str, FoldLogits]  # of every model, `toobert` first

    @classmethod
    def of(
        cls,
        study: Study,
        settings: Settings,
        pretrained: Pretrained,
        transformer: FoldResults,
        rivals: Rivals,
    ) -> "Fitted":
        alone = {"transformer": transformer.logits}
        joining = {
            name: own for name, own in rivals.logits.items() if name == "terms" or settings.blend_baselines
        }
        shares, blended = blend(alone | joining)
        logits = {"toobert": blended} | (alone if joining else {}) | rivals.logits
        return cls(study, settings, pretrained, transformer, rivals, shares, logits)

    @property
    def curves(self) -> Curve:
        return self.pretrained.curves + self.transformer.curves

    @property
    def blend(self) -> dict[str, Any] | None:
        """What the report says of it."""
        terms = self.rivals.terms.agreed if self.rivals.terms else []
        described = {"network_share": self.shares["transformer"], "shares": self.shares, "terms": terms}
        return described if len(self.shares) > 1 else None

    def predictions(self) -> pa.Table:
        """Only the transformer knows when a risk comes, so only it and the blend have shorter horizons."""
        by_horizon, tables = self.transformer.horizon_shares, []
        for name, logits in self.logits.items():
            table = self.study.predictions(name, logits.test_scores)
            for place, horizon in enumerate(self.study.horizons[:-1]):
                column = pa.nulls(len(table), pa.float64())
                if by_horizon is not None and name in ("toobert", "transformer"):
                    column = pa.array(np.ravel(logits.test_scores * by_horizon[:, :, place]))
                table = table.append_column(f"score_{horizon}", column)
            tables.append(table)
        return pa.concat_tables(tables)


def features_of(study: Study, vocabulary: Vocabulary) -> Features:
    return Features.of(study.histories(vocabulary).recent(MAX_TOKENS), vocabulary)


@part()
def fit_models(cohort: Cohort, study: Study, settings: Settings, work: Path) -> Fitted:
    """Pretraining reads no patient whom the study tests on or holds out, whatever their split."""
    held_out = study.labelled["patient_id"].filter(study.is_test | (study.fold != NO_FOLD)).unique()
    vocabulary = cohort.vocabulary.for_model(settings.model)
    with on_spare_cores(partial(Rivals.fit, study, vocabulary, settings)) as rivals:
        with part(_pretraining_share(cohort, study, settings)):
            pretrained = pretraining.pretrain(replace(cohort, held_out=held_out), settings, work)
        return _finetuned(pretrained, study, pretrained.settings, work, rivals)


@part()
def fit_from(pretrained: Pretrained, study: Study, settings: Settings, work: Path) -> Fitted:
    with on_spare_cores(partial(Rivals.fit, study, pretrained.vocabulary, settings)) as rivals:
        return _finetuned(pretrained, study, settings, work, rivals)


def _pretraining_share(cohort: Cohort, study: Study, settings: Settings) -> float:
    """Of the time, for the progress bar. It follows the histories that each stage reads."""
    patients = pq.read_metadata(cohort.path / "trajectories.parquet").num_rows
    pretraining = patients * settings.pretraining.epochs
    trainings = 1.5 if settings.finetuning.fold_epochs else len(study.folds)
    return pretraining / (
        pretraining + len(study.training(study.folds[0])) * settings.finetuning.epochs * trainings
    )


def _finetuned(
    pretrained: Pretrained, study: Study, settings: Settings, work: Path, fit_rivals: Callable[[], Rivals]
) -> Fitted:
    with part():
        with part(0.9):
            transformer = finetune(study, pretrained, settings, work)
        with part(title="Fitting the baselines"):
            rivals = fit_rivals()
    return Fitted.of(study, settings, pretrained, transformer, rivals)

"""Judges a trained model, or the user's own scores, on a labelled cohort: what `evaluate` does."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.agreed import MAX_UNKNOWN_SHARE
from ehrcommon.cohort_format import FORMAT
from ehrcommon.errors import UserError
from ehrcommon.folders import replacing_folder
from toobert.evaluation.evidence import Json
from toobert.evaluation.provenance import (
    SEEN,
    Provenance,
    identities,
    typical_risk,
)
from toobert.evaluation.report import USUAL, at_least_usual, calibration_of, write_results
from toobert.evaluation.samples import Basis, Judged, Samples
from toobert.evaluation.summary import summarise
from toobert.evaluation.wording import LAST_RECORD, horizon_text
from toobert.inputs.cohort import patient_files
from toobert.labels.calibration import Calibration, fit_calibration, logits_of
from toobert.labels.follow_up import horizon_names
from toobert.labels.study import both_labels, dealt, units_of
from toobert.progress import console
from toobert.scoring import read_for
from toobert.use.familiar import familiar
from toobert.use.model import Location, Model, load_run, opened, own_files, recalibrated
from toobert.use.score_files import read_scores


def evaluate(
    cohort: Location,
    out: Location,
    *,
    run: Location | None = None,
    scores: Any = None,
    recalibrate: bool = False,
    hide_up_to: int = 10,
    max_unknown: float = MAX_UNKNOWN_SHARE,
    device: str = "auto",
) -> Json:
    """Returns the content of exact/metrics.json.

    `run` is a run's folder or an exported model.
    `scores` is a CSV or Parquet file, a data frame or a dict of columns.
    """
    if (run is None) == (scores is None):
        raise UserError("Give either --run or --scores.")
    if run is None and recalibrate:
        raise UserError("--recalibrate saves a model, so it needs --run.")
    if run is not None and Path(run).resolve().is_relative_to(Path(out).resolve()):
        raise UserError("--out must not be, or hold, the model given to --run.")
    samples = Samples.read(Path(cohort))
    with replacing_folder(Path(out), "run's evaluation") as draft:
        if run is None:
            judged = _judged_scores(samples, read_scores(scores, samples.labelled))
            pq.write_table(judged.predictions(), draft / "predictions.parquet")
            return write_results(draft, judged, summarise(judged), hide_up_to)
        model = load_run(run)
        judged, risks = _judged_model(samples, model, Path(cohort), max_unknown, device)
        provenance = model.provenance
        if recalibrate:
            judged, lines = _with_recalibration(judged, model, risks)
        metrics = summarise(judged)
        if recalibrate:
            provenance = _save_recalibrated(draft, run, model, judged, lines, hide_up_to)
            provenance.calibration = calibration_of(metrics)
            provenance.write(draft)
        pq.write_table(judged.predictions(), draft / "predictions.parquet")
        return write_results(draft, judged, metrics, hide_up_to, model.record, provenance)


def _judged_scores(samples: Samples, columns: dict[str, np.ndarray]) -> Judged:
    """Models are compared on the samples that all of them score. `NAME_12m` is NAME at a shorter horizon."""
    is_judged = np.isnan(list(columns.values())).sum(0) == 0
    if not is_judged.any():
        raise UserError("No sample has a score in every column.")
    if missing := int((~is_judged).sum()):
        console.print(f"{missing:,} of the cohort's {len(samples):,} samples lack a score, and are left out.")
    scores, shorter = {name: column[is_judged] for name, column in columns.items()}, {}
    for horizon in horizon_names(samples.manifest.task.horizon)[:-1]:
        if names := [name for name in scores if f"{name}_{horizon}" in scores]:
            shorter[horizon] = {name: scores.pop(f"{name}_{horizon}") for name in names}
    # A flag or a grade of 0 and 1 is no risk, and neither are points.
    only_rank = frozenset(
        name for name, own in scores.items() if own.min() < 0 or own.max() > 1 or not (own % 1).any()
    )
    by_fold = {name: own[None] for name, own in scores.items()}
    return Judged(samples, is_judged, by_fold, "scores", shorter=shorter, only_rank=only_rank)


def _judged_model(
    samples: Samples, model: Model, cohort: Path, max_unknown: float, device: str
) -> tuple[Judged, np.ndarray]:
    histories = read_for(model, cohort, max_unknown, device)[1]
    found = familiar(model, samples.manifest, samples.labelled)
    if found.is_seen is None:
        raise UserError(
            f"The model has learned from the source of {cohort}, and cannot tell from which patients. "
            "Use another source, or the cohort that it was trained on."
        )
    if found.is_seen.all():
        own = " Its run's report has its cross-validated results." * model.record.cross_validated
        raise UserError(
            f"The model has seen every patient of {cohort}, so none is left to evaluate it on.{own}"
        )
    if model.seen is None and not found.is_same_source:
        console.print(
            "This model keeps no ids, and knows its source only by its files. "
            "Make sure that these are other patients, and not a new delivery of the same."
        )
    if model.censored_at_last_record:
        console.print(LAST_RECORD)
    risks = model.risks(histories.select(np.flatnonzero(~found.is_seen)))
    name = "toobert"
    shorter = {horizon: {name: own} for horizon, own in model.shorter(risks).items()}
    basis: Basis = "unseen" if found.is_same_source else "external"
    only_rank = frozenset([] if model.gives_risks else [name])
    judged = Judged(samples, ~found.is_seen, {name: risks.T[-1:]}, basis, None, shorter, only_rank)
    return replace(judged, is_blend=len(model.record.shares) > 1), risks


def _with_recalibration(judged: Judged, model: Model, risks: np.ndarray) -> tuple[Judged, list[Calibration]]:
    """Each sample is judged under lines that were fitted to the other folds. The saved lines use all."""
    if not model.gives_risks:
        raise UserError("Only risks can be recalibrated, and this model's scores only rank.")
    knowns = [*(judged.at(horizon).known for horizon in judged.shorter), judged.known]
    for when, known in zip(
        [*(f" at {horizon_text(name)}" for name in judged.shorter), ""], knowns, strict=True
    ):
        if not USUAL.may_name(min(known.people)):
            raise UserError(f"The cohort has too few {both_labels(True)}{when} to recalibrate on.")

    def fitted(is_used: np.ndarray) -> list[Calibration]:
        used = (known.where(is_used[known.places]) for known in knowns)
        return [
            fit_calibration(logits_of(column[known.places]), known.labels, known.weights)
            for column, known in zip(risks.T, used, strict=True)
        ]

    fold, held_out = _folds(judged), np.empty_like(risks)
    for number in np.unique(fold):
        held_out[fold == number] = recalibrated(risks[fold == number], fitted(fold != number))
    shorter = {
        name: {"recalibrated": own} | judged.shorter[name] for name, own in model.shorter(held_out).items()
    }
    scores = {"recalibrated": held_out.T[-1:]} | judged.scores
    return replace(judged, scores=scores, shorter=shorter), fitted(np.ones(len(risks), dtype=bool))


def _folds(judged: Judged) -> np.ndarray:
    """Patients, or their groups, are dealt out label by label."""
    rows, known = np.flatnonzero(judged.is_judged), judged.known
    units = units_of(judged.samples.labelled, judged.samples.patient, rows)
    labels, is_known = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
    labels[known.places], is_known[known.places] = known.labels, True
    return dealt(units, labels, is_known, judged.seed) % FORMAT["folds"]


def _save_recalibrated(
    draft: Path, run: Location, model: Model, judged: Judged, lines: list[Calibration], hide_up_to: int
) -> Provenance:
    if model.provenance is None:
        raise UserError(
            f"{run} is from an earlier release. Export it with --cohort, and recalibrate that file."
        )
    with opened(run) as folder:
        for path in own_files(folder):
            shutil.copyfile(path, draft / path.name)
    samples, provenance = judged.samples, model.provenance.model_copy(deep=True)
    provenance.origins = list(model.origins)
    before = provenance.recalibration or [Calibration()] * len(lines)
    provenance.recalibration = [
        # Rounded, since an exact fit would tell the number of outcomes.
        Calibration(round(new.slope * old.slope, 3), round(new.slope * old.intercept + new.intercept, 3))
        for old, new in zip(before, lines, strict=True)
    ]
    provenance.typical = typical_risk(samples, judged.is_judged, at_least_usual(hide_up_to))
    provenance.recalibrated_on.append(sorted(patient_files(samples.manifest)))
    seen = identities(samples.labelled, len(provenance.recalibrated_on)).filter(judged.is_judged)
    pq.write_table(pa.concat_tables([seen] if model.seen is None else [model.seen, seen]), draft / SEEN)
    return provenance

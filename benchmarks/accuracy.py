"""Test AUCs of every model in a run, with paired intervals, beside the true risk where that is known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.compute as pc
from scipy.special import expit

from toobert.labels.calibration import logits_of, regress
from toobert.labels.metrics import bootstrap, interval
from toobert.labels.study import Study

BASELINES = ("logistic_regression", "gradient_boosting")
LONGEST_PAIR = 25
# For each model its test AUC, followed by its AUCs on resamples that all models share.
Aucs = dict[str, np.ndarray]


def run_scores(run: Path) -> dict[str, np.ndarray]:
    """Each model's mean over the folds, for the test samples in the study's order."""
    means = pl.read_parquet(run / "predictions.parquet").group_by(
        "model", "patient_id", "sample", maintain_order=True
    )
    models = means.agg(pl.mean("score")).partition_by("model")
    return {own["model"][0]: own["score"].to_numpy() for own in models}


def resampled_aucs(study: Study, scores: Mapping[str, np.ndarray]) -> Aucs:
    labels, weights = study.labels[study.test], study.weights[study.test]
    units = study.units(study.test)
    return dict(
        zip(scores, bootstrap(labels, list(scores.values()), weights, study.seed, units)[:, 0], strict=True)
    )


def cross_validated_aucs(study: Study, run: Path) -> Aucs:
    """Such a run has one score for every sample."""
    return resampled_aucs(replace(study, test=np.arange(len(study.labels))), run_scores(run))


def show(name: str, results: Sequence[Aucs]) -> None:
    """Means over seeds or outcomes, with 95% intervals. The better baseline has the higher mean."""

    def row(measure: str, samples: Sequence[np.ndarray]) -> None:
        mean, low, high = interval(np.mean(samples, axis=0))
        each = " ".join(f"{sample[0]:.3f}" for sample in samples)
        print(f"| {name} | {measure} | {mean:.4f} ({low:.4f} to {high:.4f}) | {each} |", flush=True)

    for model in results[0]:
        row(model, [result[model] for result in results if model in result])
    better = max(BASELINES, key=lambda model: sum(result[model][0] for result in results))
    for model in (model for model in results[0] if model not in (*BASELINES, "truth")):
        row(
            f"{model} minus {better}",
            [result[model] - result[better] for result in results if model in result],
        )
    for model in ("toobert", "transformer") * ("truth" in results[0]):
        gains = [
            [result[key] - result["logistic_regression"] for key in (model, "truth")] for result in results
        ]
        # One seed's gap can be near 0 in a resample, so the share is that of the mean gap.
        gap = np.mean([gap for _, gap in gains], axis=0)
        row(f"{model}: share of the gap closed", [gain / gap for gain, _ in gains])
        row(f"{model} minus truth", [result[model] - result["truth"] for result in results])


def true_risk(source: Path, study: Study) -> np.ndarray:
    """Of the test samples. Matching gives each length of history its own odds, which a model can learn too.

    So each pair of lengths gets an offset, fitted on the other splits. Without it the truth is no ceiling.
    """
    risks = pl.read_parquet(source / "truth" / "risks.parquet").sort("date")
    samples = pl.DataFrame(study.labelled.select(["patient_id", "sample", "index_date"])).sort("index_date")
    joined = samples.join_asof(
        risks, left_on="index_date", right_on="date", by="patient_id", check_sortedness=False
    )
    # A history of ICD-8 stays alone has no risk to join.
    logits = logits_of(joined.sort("patient_id", "sample")["hf"].fill_null(0).to_numpy())
    lengths = np.minimum(pc.list_value_length(study.labelled["visit_dates"]).to_numpy() // 2, LONGEST_PAIR)
    design, others = (
        np.column_stack([np.eye(LONGEST_PAIR + 1)[lengths], np.ones(len(logits))]),
        ~study.is_test,
    )
    penalty = np.append(np.ones(LONGEST_PAIR + 1), 0)
    offsets = regress(design[others], logits[others], study.labels[others], study.weights[others], penalty)
    return expit(logits + design @ offsets)[study.test]

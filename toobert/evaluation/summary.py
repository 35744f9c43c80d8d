"""The content of `metrics.json`. It holds no patient's id or row, and no exact count."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ehrcommon.disclosure import Disclosure
from toobert.evaluation import curves
from toobert.evaluation.calibration import calibration_intercept, calibration_slope
from toobert.evaluation.metrics import RESAMPLES, bootstrap, interval, measure
from toobert.evaluation.study import Study

AGE_BANDS = {
    "under 50": (-np.inf, 50),
    "50 to 64": (50, 65),
    "65 to 79": (65, 80),
    "80 and over": (80, np.inf),
}

Json = dict[str, Any]


def summarise(
    study: Study,
    predictions: pa.Table,
    learning_curves: Sequence[Mapping[str, Any]] = (),
    hide_up_to: int = 10,
    blend: Json | None = None,
) -> Json:
    disclosure = Disclosure(hide_up_to)
    is_known = study.weights[study.test] > 0
    rows = study.test[is_known]
    labels, weights = study.labels[rows], study.weights[rows]
    by_fold = {name: scores[:, is_known] for name, scores in scores_by_model(study, predictions).items()}
    ensembles = {name: scores.mean(0) for name, scores in by_fold.items()}
    samples = dict(
        zip(by_fold, bootstrap(labels, list(ensembles.values()), weights, study.seed), strict=True)
    )
    models = {}
    for name, ensemble in ensembles.items():
        ranking = curves.Ranking.of(labels, ensemble, weights, disclosure)
        models[name] = {
            **fold_aucs(labels, by_fold[name], weights),
            **_discrimination(samples[name]),
            "curve": curves.ranking_curve(ranking),
        }
        if study.gives_risks:
            models[name]["risk"] = _risk(ranking, samples[name])
    return {
        **_setting(study, disclosure),
        "models": models,
        "differences": [
            {"model": first, "minus": second, **_discrimination(samples[first] - samples[second])}
            for first, second in combinations(samples, 2)
        ],
        "subgroups": [
            {"by": by, "group": group, **_subgroup(study, rows, is_member, ensembles, disclosure)}
            for (by, group), is_member in _subgroups(study.labelled.select(["sex", "age"]).take(rows)).items()
            if is_member.any()
        ],
        "blend": blend and blend | {"terms": _nameable(blend["terms"], disclosure)},
        "learning_curves": [
            {key: rounded(value) if isinstance(value, float) else value for key, value in point.items()}
            for point in learning_curves
        ],
    }


def scores_by_model(study: Study, predictions: pa.Table) -> dict[str, np.ndarray]:
    """Each model's (folds, test patients), in the order of `study.test`."""
    return {
        name: predictions.filter(pc.field("model") == name)
        .sort_by([("fold", "ascending"), ("patient_id", "ascending")])["score"]
        .to_numpy()
        .reshape(len(study.folds), len(study.test))
        for name in predictions["model"].unique().to_pylist()
    }


def rounded(value: float) -> float | None:
    """An AUC's further digits would give away the exact counts in its denominator."""
    return round(float(value), 4) if np.isfinite(value) else None


def fold_aucs(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Json:
    areas = np.array([measure(labels, fold_scores, weights)[0] for fold_scores in scores])
    return {
        "auc_mean": rounded(areas.mean()),
        "auc_sd": rounded(areas.std(ddof=1)) if len(areas) > 1 else None,
        "auc_by_fold": [rounded(area) for area in areas],
    }


def _nameable(terms: list[Json], disclosure: Disclosure) -> list[Json]:
    named = (term for term in terms if disclosure.may_name(term["patients"]))
    return [term | {"patients": disclosure.count(term["patients"])} for term in named]


def _estimate(values: np.ndarray) -> Json | None:
    if not np.isfinite(values).all():
        return None
    return dict(zip(("value", "low", "high"), map(rounded, values), strict=True))


def _discrimination(samples: np.ndarray) -> Json:
    return {"auc": _estimate(interval(samples[0])), "auprc": _estimate(interval(samples[1]))}


def _risk(ranking: curves.Ranking, samples: np.ndarray) -> Json | None:
    if np.isnan(samples[0, 0]):
        return None
    sample = ranking.scores, ranking.labels, ranking.weights
    cases, controls = ranking.shown(0, len(ranking.scores))
    return {
        "predicted": rounded(np.average(ranking.scores, weights=ranking.weights)),
        "observed": rounded(cases / (cases + controls)),
        "brier": _estimate(interval(samples[2])),
        "slope": _estimate(calibration_slope(*sample)),
        "intercept": _estimate(calibration_intercept(*sample)),
        "calibration_curve": curves.calibration_curve(ranking),
        "decision_curve": curves.decision_curve(ranking),
    }


def _counts(labels: np.ndarray, disclosure: Disclosure) -> Json:
    cases = int(labels.sum())
    return {"cases": disclosure.count(cases), "controls": disclosure.count(len(labels) - cases)}


def _setting(study: Study, disclosure: Disclosure) -> Json:
    is_test = np.isin(np.arange(len(study.labels)), study.test)
    is_censored = study.labelled["label"].is_null().to_numpy()
    is_known = study.weights > 0
    patients = {
        "training": _counts(study.labels[study.is_learned_from], disclosure),
        "test": _counts(study.labels[is_test & is_known], disclosure),
    }
    if study.gives_risks:
        for name, is_member in (("training", ~is_test), ("test", is_test)):
            patients[name]["censored"] = disclosure.count(int((is_member & is_censored).sum()))
            is_too_late = is_member & ~is_censored & ~is_known
            patients[name]["indexed_too_late"] = disclosure.count(int(is_too_late.sum()))
    return {
        "task": study.manifest["task"]["name"],
        "design": study.manifest["task"]["design"],
        "simulated": bool(study.manifest["source"].get("simulated")),
        "scores_are_risks": study.gives_risks,
        "hide_up_to": disclosure.hide_up_to,
        "folds": sum(len(study.held_out(fold)) > 0 for fold in study.folds),
        "resamples": RESAMPLES,
        "patients": patients,
    }


def _subgroups(patients: pa.Table) -> dict[tuple[str, str], np.ndarray]:
    sex, age = patients["sex"].fill_null("").to_numpy(), patients["age"].to_numpy()
    return {
        ("sex", "female"): sex == "F",
        ("sex", "male"): sex == "M",
        ("sex", "unknown"): (sex != "F") & (sex != "M"),
        **{("age", band): (low <= age) & (age < high) for band, (low, high) in AGE_BANDS.items()},
        ("age", "unknown"): np.isnan(age),
    }


def _subgroup(
    study: Study,
    rows: np.ndarray,
    is_member: np.ndarray,
    ensembles: dict[str, np.ndarray],
    disclosure: Disclosure,
) -> Json:
    labels, weights = study.labels[rows[is_member]], study.weights[rows[is_member]]
    counts = _counts(labels, disclosure)
    if not all(counts.values()):
        return {**counts, "status": "undefined" if 0 in counts.values() else "hidden", "auc": None}
    samples = bootstrap(labels, [scores[is_member] for scores in ensembles.values()], weights, study.seed)
    areas = {name: _estimate(interval(sample[0])) for name, sample in zip(ensembles, samples, strict=True)}
    return {**counts, "status": "shown", "auc": areas}

"""How results read, alike in the terminal, the report and the experiments' tables."""

from typing import Any

from ehrcommon.tasks import wording as task_words
from ehrcommon.tasks.task import Task
from toobert.evaluation.horizons import UNITS
from toobert.labels.follow_up import horizon_names
from toobert.labels.study import both_labels

NAMES = {
    "toobert": "TOO-BERT blend",
    "recalibrated": "Recalibrated",
    "transformer": "Transformer alone",
    "terms": "Forward selection",
    "demographics": "Age, sex, history length",
    "logistic_regression": "Logistic regression",
    "random_forest": "Random forest",
    "gradient_boosting": "Gradient boosting",
    "mlp": "MLP",
    "bigru": "Bi-GRU",
    "no_pretraining": "No pretraining",
    "mlm": "MLM",
    "rcs": "MLM + RCS",
    "ccs": "MLM + CCS",
    "rvs": "MLM + RVS",
    "cvs": "MLM + CVS",
    "uniform": "Uniform attention",
}
JUDGED_ON = {
    "test": "the test split",
    "cross_validation": "all patients, by cross-validation",
    "unseen": "the patients whom the model has not seen",
    "external": "patients of another source",
    "scores": "the samples that have scores",
}
FINDINGS = {
    "better": "ranks patients better than",
    "worse": "ranks patients worse than",
    "unclear": "cannot be told apart from",
}
PARTS = {
    "transformer": "the transformer",
    "logistic_regression": "a ridge logistic regression",
    "gradient_boosting": "gradient-boosted trees",
    "terms": "a logistic regression by forward selection",
}
BASELINES = ("logistic_regression", "gradient_boosting")
CALIBRATION = {
    "shown": "The risks were calibrated, in level and in spread, in the evaluated patients.",
    "unproven": "The risks are not shown to be calibrated: the evaluation was too imprecise to tell.",
    "refuted": "The risks were not calibrated in the evaluated patients.",
}
AT_SHORTER = {"shown": "were", "unproven": "are not shown to be", "refuted": "were not"}
MEASURES = {"auc": "AUC", "intercept": "Calibration intercept", "slope": "Calibration slope"}
READINGS = {
    "ever": "{} was ever recorded",
    "recent": "{} was recorded lately",
    "count": "{} was recorded often",
    "order": "{}, and later {}",
}
SIMULATED = "These results come from simulated data, and say nothing about real patients."
HINDSIGHT = (
    "This cohort uses hindsight: it has one sample a patient, and its controls never get the outcome. "
    "Whatever predicts a short record then predicts the label, so the AUC can be too high."
)
LAST_RECORD = (
    "These risks can be several times too high. Each patient was censored at their own last record, and "
    "that censoring is informative, because healthy people leave fewer records."
)


def model_name(model: str, is_blend: bool = True) -> str:
    return "TOO-BERT" if model == "toobert" and not is_blend else NAMES.get(model, model)


def shares_text(shares: dict[str, float]) -> str:
    return task_words.listed([f"{PARTS[name]} ({share:.0%})" for name, share in shares.items()], "and")


def horizon_text(name: str) -> str:
    return task_words.several(int(name[:-1]), UNITS[name[-1]])


def question(task: Task) -> dict[str, str]:
    """What is predicted, from when and how far ahead. Of several horizons, the longest."""
    outcome = task_words.outcome(task.outcome)
    if task.description:
        outcome = f"{task.description}: {outcome}"
    if not task.horizon:
        return {
            "outcome": outcome,
            "index_date": "the end of the visits before the one predicted",
            "horizon": "the next visit",
        }
    names = horizon_names(task.horizon)
    length = (
        horizon_text(names[-1])
        if names
        else task_words.length(task.horizon) or "that of the study's own labels"
    )
    if task.horizon.gap_days:
        length += f", including a gap of {task_words.several(task.horizon.gap_days, 'day')}"
    return {"outcome": outcome, "index_date": task_words.index_date(task.horizon), "horizon": length}


def row_name(metrics: dict[str, Any]) -> str:
    return "samples" if metrics["several_samples"] else "patients"


def term_reading(term: dict[str, Any]) -> str:
    named = zip(term["codes"], term["descriptions"], strict=True)
    return READINGS[term["kind"]].format(*(f"{code} ({text})" if text else code for code, text in named))


def with_interval(estimate: dict[str, float] | None, form: str = ".3f") -> str:
    """An estimate that was rounded for release keeps its own decimals."""
    if estimate is None:
        return "undefined"
    sign, decimals = form.removesuffix("f").split(".")
    form = f"{sign}z.{estimate.get('decimals', decimals)}f"
    return f"{estimate['value']:{form}} ({estimate['low']:{form}} to {estimate['high']:{form}})"


def with_spread(model: dict[str, Any]) -> str:
    decimals = (model.get("auc") or {}).get("decimals", 3)
    known = [f"{model[key]:.{decimals}f}" for key in ("auc_mean", "auc_sd") if model[key] is not None]
    return " ± ".join(known) or "undefined"


def risk_text(share: float | None, decimals: int | None = None) -> str:
    if share is None:
        return "left out"
    return f"{share:.{decimals - 2 if decimals else 1 + (share < 0.01)}%}"


def verdict(metrics: dict[str, Any]) -> str:
    """The first model's AUC, and how it compares with the baselines by their paired intervals."""
    first, model = next(iter(metrics["models"].items()))
    either = both_labels(metrics["scores_are_risks"])
    if metrics.get("results_hidden"):
        return f"Too few {either} were evaluated for any result to leave the server."
    if model["auc"] is None:
        return f"The AUC is undefined: among known labels, the evaluated samples lack {either}."
    sentences = [f"{model_name(first, metrics['is_blend'])} has an AUC of {with_interval(model['auc'])}."]
    if metrics["too_few_to_compare"]:
        return f"{sentences[0]} It rests on too few {either}. Rely on no figure here."
    sentences += [
        f"It {FINDINGS[pair['finding']]} {model_name(pair['minus']).lower()}: "
        f"the AUC differs by {with_interval(pair['auc'], '+.3f')}."
        for pair in metrics["differences"]
        if pair["model"] == first and pair["minus"] in BASELINES
    ]
    return " ".join(sentences)


def calibration(metrics: dict[str, Any]) -> str:
    """Of the first model. Empty where it gives no risks, or none can be evaluated."""
    if not (risk := next(iter(metrics["models"].values())).get("risk")):
        return ""
    sentences = [
        CALIBRATION[risk["calibration"]],
        f"The calibration intercept is {with_interval(risk['intercept'], '+.2f')}, "
        f"and the slope {with_interval(risk['slope'], '.2f')}.",
    ]
    for entry in metrics["horizons"]:
        shorter = entry["models"].get(next(iter(metrics["models"])), {}).get("risk") or {}
        if (evidence := shorter.get("calibration", "unproven")) != risk["calibration"]:
            sentences.append(f"At {horizon_text(entry['horizon'])} they {AT_SHORTER[evidence]} calibrated.")
    return " ".join(sentences)


def caveats(metrics: dict[str, Any]) -> list[str]:
    notes = []
    if metrics["simulated"]:
        notes.append(SIMULATED)
    if metrics["uses_hindsight"]:
        notes.append(HINDSIGHT)
    if metrics["censored_at_last_record"]:
        notes.append(LAST_RECORD)
    if not metrics["scores_are_risks"]:
        notes.append(_why_no_risks(metrics))
    if metrics["split_by_group"] and metrics["resampled"] == "patients":
        notes.append(
            "The intervals resample patients and not groups, so they hold only for the groups in this study."
        )
    if metrics["scores_training_patients"]:
        notes.append(
            "Some scored patients are outside the test split. "
            "These results hold only if no model was trained on them."
        )
    if metrics["folds"] == 0:
        notes.append("No patient could be held out, so nothing was stopped early, tuned or calibrated.")
    return notes


def _why_no_risks(metrics: dict[str, Any]) -> str:
    ranks = "scores rank patients and are not risks"
    if metrics["uses_hindsight"]:
        design = "samples on the outcome"
    elif metrics["matching"] == "length":
        design = "is a nested case-control study"
    else:
        return f"This next-visit cohort has no fixed horizon: {ranks}."
    return f"This next-visit cohort {design}: {ranks}, and precision reflects the cohort's share of cases."


def subgroup_name(group: dict[str, Any]) -> str:
    return f"{group['by'].capitalize() if group['by'] in ('sex', 'age') else group['by']}: {group['group']}"

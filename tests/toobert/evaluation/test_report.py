import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from tests.toobert.cohorts import write_cohort
from toobert.evaluation.report import summary_table, write_evaluation
from toobert.labels.study import Study

FIGURES = "svg"
CURVES = [
    {
        "model": "toobert",
        "stage": "finetuning",
        "fold": fold,
        "epoch": epoch,
        "loss": 1 / epoch,
        "held_out_auc": None,
    }
    for fold in (0, 1)
    for epoch in (1, 2)
]


def mostly_test(rows):
    for row in rows[200:]:
        row["split"] = "test"
    for row in rows[-12:]:
        row["sex"] = None


def evaluate(folder, study, **options):
    noise = np.random.default_rng(0).normal(size=(len(study.folds), len(study.test)))
    scores = {
        "toobert": expit(noise + study.labels[study.test] / 4),
        "logistic_regression": expit(noise.mean(0) + noise / 9 + study.labels[study.test] - 2),
    }
    predictions = pa.concat_tables(study.predictions(*item) for item in scores.items())
    summary_table(write_evaluation(folder, study, predictions, CURVES, **options))
    return read(folder)


def read(folder):
    texts = ((folder / name).read_text(encoding="utf-8") for name in ("metrics.json", "report.html"))
    return json.loads(next(texts)), next(texts)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    study = Study.open(write_cohort(folder, 700, design="fixed_horizon", edit=mostly_test))
    return folder, *evaluate(folder, study)


def test_metrics_agree_with_scikit_learn_on_the_saved_predictions(run):
    folder = run[0]
    metrics = read(folder / "exact")[0]
    for name, model in metrics["models"].items():
        saved = pq.read_table(folder / "predictions.parquet").filter(pc.field("model") == name).drop_null()
        labels, scores, weights = (
            saved[column].to_numpy().reshape(5, -1) for column in ("label", "score", "weight")
        )
        areas = [roc_auc_score(labels[0], fold, sample_weight=weights[0]) for fold in scores]
        assert [model["auc_mean"], model["auc_sd"]] == pytest.approx(
            [np.mean(areas), np.std(areas, ddof=1)], abs=1e-4
        )
        for found, reference in (
            (model["auc"], roc_auc_score),
            (model["auprc"], average_precision_score),
            (model["risk"]["brier"], brier_score_loss),
        ):
            expected = reference(labels[0], scores.mean(0), sample_weight=weights[0])
            assert found["low"] < found["value"] == pytest.approx(expected, abs=1e-4)


def test_the_report_can_leave_a_secure_server(run):
    _, metrics, page = run
    assert not re.search(r"\bp\d{6}\b", json.dumps(metrics) + page)
    assert not re.search(r"https?:|<script|<link|@import", page)
    groups = [*metrics["patients"].values(), *metrics["subgroups"]]
    counts = [group[label] for group in groups for label in ("cases", "controls")]
    assert all(count % 10 == 0 and count > 10 for count in counts)
    assert "learning_curves" not in metrics and "auc_by_fold" not in metrics["models"]["toobert"]


def test_the_report_says_what_it_rests_on_and_who_won(run):
    page = read(run[0] / "exact")[1]
    for words in ("simulated data", "worse than logistic regression", "Calibration slope", "Decision curve"):
        assert words in page
    assert page.count("<img") == 6 and "were not calibrated" in page and "were not calibrated" in run[2]


def test_next_visit_scores_are_no_risks_and_a_task_name_stays_text(tmp_path):
    cohort = write_cohort(tmp_path, 100, source={"simulated": False})
    study = Study.open(cohort)
    study.manifest.task = study.manifest.task.model_copy(update={"name": "<b>å</b>"})
    metrics, page = evaluate(tmp_path, study, hide_up_to=30)
    assert (
        "risk" not in metrics["models"]["toobert"] and "Calibration" not in page and "are not risks" in page
    )
    assert "&lt;b&gt;å" in page and "simulated" not in page and "1 to 30" in page


@pytest.mark.parametrize(
    ("version", "matching", "has_hindsight"), [(1, "length", True), (2, "paper", True), (2, "length", False)]
)
def test_a_design_with_hindsight_is_named(tmp_path, version, matching, has_hindsight):
    cohort = write_cohort(tmp_path, 20, format_version=version, task={"matching": matching})
    metrics, page = evaluate(tmp_path, Study.open(cohort))
    for text in (page, summary_table(metrics).caption.plain):
        assert ("uses hindsight" in text) == has_hindsight != ("nested case-control" in text)


@pytest.mark.parametrize("design", ["next_visit", "fixed_horizon"])
@pytest.mark.parametrize("patients", [7, 10])
def test_a_tiny_cohort_is_reported_as_undefined(tmp_path, design, patients):
    metrics, page = evaluate(tmp_path, Study.open(write_cohort(tmp_path, patients, design=design)))
    assert all(model["auc"] is model["auc_mean"] is None for model in metrics["models"].values())
    assert "The AUC is undefined" in page and "nan" not in re.sub("base64.*", "", page)

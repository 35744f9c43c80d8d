import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.toobert.cohorts import write_cohort
from toobert.baselines import linear, trees
from toobert.baselines.features import Features
from toobert.baselines.tuning import best_setting
from toobert.experiments.workbench import CLASSICAL, MODELS, NEURAL, Workbench
from toobert.inputs.cohort import load_cohort
from toobert.inputs.patients import encode
from toobert.labels.metrics import auc
from toobert.labels.study import Study
from toobert.settings import resolve_settings

SMALL = resolve_settings(
    model={"width": 8, "heads": 1}, pretraining={"epochs": 1}, finetuning={"epochs": 1, "learning_rate": 0.02}
)


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(trees, "TREES", 10)
    monkeypatch.setattr(trees, "MOST_ROUNDS", 10)
    monkeypatch.setattr(trees, "LEAVES", (4,))
    monkeypatch.setattr(linear, "INVERSE_PENALTIES", (0.1,))


def bench_on(cohort, checkpoints, relabel=lambda labels, is_test: labels, settings=SMALL):
    """The cohort is rewritten with one fold, which keeps these tests quick."""
    table = pq.read_table(cohort / "labelled.parquet")
    labels = relabel(table["label"].to_numpy(), table["split"].to_numpy() == "test")
    for name, column in (("label", labels), ("fold", np.zeros(len(table)))):
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(column, pa.int8()))
    pq.write_table(table, cohort / "labelled.parquet")
    return Workbench(load_cohort(cohort), settings, checkpoints, [0.5])


def auc_of(bench, model):
    study = bench.study
    return auc(study.labels[study.test], bench.train(model).scores[0], study.weights[study.test])


def test_features_worked_by_hand(tmp_path):
    def edit(rows):
        rows[0].update(visit_codes=[["A", "B"], ["A", "C"], ["C"], ["C"]], age=70, sex="M", label=0)
        rows[1].update(visit_codes=[["B"]], age=None, sex=None, label=1)
        rows[2].update(visit_codes=[["A"], ["unknown"]], split="test")

    study = Study.open(write_cohort(tmp_path, 3, edit=edit))
    vocabulary = load_cohort(tmp_path).vocabulary
    features = Features.of(encode(study.labelled, vocabulary, False, max_unknown=1), vocabulary)
    codes = [vocabulary.ids[code] for code in "ABC"]
    ever, month, *_, year = (
        np.expm1(own[:, codes].toarray()).round() for own in (features.counts, *features.windows)
    )
    assert ever.tolist() == [[2, 1, 3], [0, 1, 0], [1, 0, 0]]
    # The visits are 200 days apart.
    assert (month[0].tolist(), year[0].tolist()) == ([0, 0, 1], [0, 0, 2])
    assert features.recency[:, codes].toarray()[0] == pytest.approx(0.5 ** (np.array([400, 600, 0]) / 365.25))
    assert np.expm1(features.totals[0]).round().tolist() == [1, 1, 1, 2, 4, 1, 1, 1, 2, 6, 3]


def test_tuning_follows_the_held_out_folds_alone(tmp_path):
    study = Study.open(write_cohort(tmp_path, 100))
    signs = 2 * study.labels - 1
    # On every other patient, the best candidate is the worst.
    candidates = [
        (skill, lambda rows, skill=skill: signs[rows] * np.where(study.fold[rows] >= 0, skill, -skill))
        for skill in (0.5, 2, 1)
    ]
    assert best_setting(study, candidates) == 2
    assert (study.fold[study.trial_rows()[0]] < 0).all()


def test_baselines_find_planted_codes_and_demographics_do_not(tmp_path):
    settings = SMALL.changed(model={"width": 16}, finetuning={"epochs": 8, "batch_size": 32})
    bench = bench_on(write_cohort(tmp_path / "cohort", 800), tmp_path, settings=settings)
    areas = {model: auc_of(bench, model) for model in (*CLASSICAL, *NEURAL)}
    assert areas.pop("demographics") < 0.65 and min(areas.values()) > 0.75, areas


@pytest.mark.parametrize("patients", [7, 10, 20])
def test_baselines_score_a_cohort_whose_folds_are_empty_or_lack_a_label(tmp_path, patients):
    bench = Workbench(
        load_cohort(write_cohort(tmp_path, patients, design="fixed_horizon")), SMALL, tmp_path, [0.5]
    )
    for model in (*CLASSICAL, *NEURAL):
        scores = bench.train(model).scores
        assert (
            scores.shape == (len(bench.study.folds), patients // 10) and ((scores > 0) & (scores < 1)).all()
        )


def test_no_model_reads_test_labels(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", 100)
    scores = []
    for folder in ("before", "after"):
        bench = bench_on(cohort, tmp_path / folder, lambda labels, is_test: labels ^ is_test)
        scores.append([bench.train(model).scores for model in MODELS])
    assert np.array(scores[0]) == pytest.approx(np.array(scores[1]), abs=1e-6)
    # A model that gave everyone one score would have passed that.
    assert [model for model, own in zip(MODELS, scores[0], strict=True) if np.ptp(own) < 1e-4] == []

"""Small studies: every patient is judged by a model that learned nothing from them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import toobert
from ehrcommon.errors import UserError
from tests.toobert.cohorts import CODES, write_cohort, write_landmarks
from tests.toobert.test_commands import command
from tests.toobert.test_training import watch_epochs
from tests.toobert.test_using import region
from toobert.cross_validation import CrossValidation
from toobert.evaluation.samples import Judged, Samples
from toobert.fitting import fit_models
from toobert.inputs.cohort import Cohort, load_cohort
from toobert.labels.study import NO_FOLD, Study

pytestmark = pytest.mark.usefixtures("few_resamples")

SHORT = {"epochs": 1, "min_steps": 2}
QUICK = toobert.resolve_settings(
    objective="mlm", model={"width": 8, "heads": 1, "reader_width": 4}, pretraining=SHORT, finetuning=SHORT
)


def planned(cohort, settings=QUICK):
    return CrossValidation.planned(load_cohort(cohort), Study.open(cohort), settings)


def test_a_small_study_resumes_is_judged_on_everyone_and_has_then_seen_everyone(tmp_path):
    horizon = {"horizon": {"index_age": 60, "days": [900, 1826]}}
    cohort, run = region(tmp_path / "cohort", patients=200, task=horizon), tmp_path / "run"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        watch_epochs(patch, stop_at=6)
        toobert.train(cohort, run, QUICK)
    with pytest.MonkeyPatch.context() as patch:
        epochs = watch_epochs(patch)
        metrics = toobert.train(cohort, run, QUICK)
    assert len(epochs) == 6 * 4 - 5

    rows = pq.read_table(run / "predictions.parquet", filters=[("model", "=", "toobert")]).to_pydict()
    labelled = Study.open(cohort).labelled.to_pydict()
    assert (rows["patient_id"], rows["label"]) == (labelled["patient_id"], labelled["label"])
    assert np.bincount(rows["fold"]).tolist() == [40] * 5
    assert all(np.less(rows["score_900d"], rows["score"]))
    area = roc_auc_score(np.equal(rows["label"], 1), rows["score"], sample_weight=rows["weight"])
    assert metrics["models"]["toobert"]["auc"]["value"] == pytest.approx(area, abs=1e-5) and area > 0.75
    assert json.loads((run / "metrics.json").read_bytes())["basis"] == "cross_validation"
    assert "repeated without it" in (run / "exact" / "methods.md").read_text(encoding="utf-8")

    exported = toobert.export(run, tmp_path / "model.zip")
    split_anew = region(tmp_path / "again", patients=200, task=horizon, split={"seed": 1})
    south = region(tmp_path / "south", "south", patients=50, task=horizon)
    for model in (run, exported):
        for own, is_seen in ((cohort, True), (split_anew, True), (south, False)):
            assert set(toobert.predict(model, own)["seen"].to_pylist()) == {is_seen}
        with pytest.raises(UserError, match="seen every patient"):
            toobert.evaluate(cohort, tmp_path / "evaluated", run=model)
    with pytest.raises(UserError, match="none is left to test on"):
        toobert.finetune(cohort, run, tmp_path / "tuned")


def test_nothing_about_a_judged_patient_moves_another_judged_patients_score(tmp_path):
    plan = planned(write_landmarks(tmp_path / "plain", 120))
    is_judged = plan.fold == 0
    judged = plan.study.labelled["patient_id"].filter(is_judged).unique().to_pylist()
    other = shutil.copytree(tmp_path / "plain", tmp_path / "other")
    for name in ("labelled", "trajectories", "baseline"):
        table = pq.read_table(other / f"{name}.parquet")
        rows = table.to_pylist()
        for row in (row for row in rows if row["patient_id"] in judged[1:]):
            row |= {"label": None, "event_kind": "censored", "event_days": 9, "bmi": 80.0, "smoking": "snuff"}
            row["visit_codes"] = [CODES for _ in row.get("visit_codes", [])]
        pq.write_table(table.from_pylist(rows, table.schema), other / f"{name}.parquet")
    changed = replace(plan, cohort=load_cohort(other), study=Study.open(other))
    first, second = (
        fit_models(*one.without(is_judged), QUICK, tmp_path / name).predictions().to_pydict()
        for name, one in (("first", plan), ("second", changed))
    )
    is_same_patient = np.equal(first["patient_id"], judged[0])
    is_same_score = np.isclose(first["score"], second["score"], rtol=1e-5)
    assert is_same_score[is_same_patient].all() and is_same_score.mean() < 0.5


def test_a_study_inside_a_large_source_pretrains_once_and_on_none_of_its_patients(tmp_path, monkeypatch):
    cohort, read = write_cohort(tmp_path / "cohort", 240, design="fixed_horizon"), []
    labelled = pq.read_table(cohort / "labelled.parquet")
    pq.write_table(labelled[:60], cohort / "labelled.parquet")

    def pretraining(source, original=Cohort.pretraining):
        read.append(set(source.patients("trajectories", "pretrain")["patient_id"].to_pylist()))
        return original(source)

    monkeypatch.setattr(Cohort, "pretraining", pretraining)
    _, fitted, judged = planned(cohort, QUICK.changed(terms=False)).run(tmp_path / "work")
    [ids] = read
    assert len(ids) == 144 and ids.isdisjoint(labelled[:60]["patient_id"].to_pylist())
    assert judged.is_judged.sum() == 60
    assert fitted.pretrained.vocabulary.tokens == load_cohort(cohort).vocabulary.tokens


def test_a_case_control_study_does_not_pretrain_on_its_outsiders_alone(tmp_path):
    labelled = pq.read_table(write_cohort(tmp_path, 240) / "labelled.parquet")
    pq.write_table(labelled[:60], tmp_path / "labelled.parquet")
    assert planned(tmp_path)._pretrained_on_outsiders(tmp_path / "work") is None


def test_folds_keep_groups_together_and_share_out_the_outcomes(tmp_path):
    plan = planned(write_landmarks(tmp_path, 200))
    groups = plan.study.labelled["group"].to_pylist()
    assert len(set(zip(groups, plan.fold, strict=True))) == len(set(groups))
    assert np.ptp(np.bincount(plan.fold, plan.study.labels)) <= 6
    cohort, study = plan.without(plan.fold == 2)
    assert len(set(zip(groups, study.fold, strict=True))) == len(set(groups))
    pretrained_on = set(cohort.patients("trajectories", "pretrain")["patient_id"].to_pylist())
    ids = study.labelled["patient_id"]
    assert pretrained_on == set(ids.filter(~study.is_test & (study.fold == NO_FOLD)).to_pylist())


def test_a_token_that_only_judged_patients_make_common_is_dropped(tmp_path):
    def edit(rows):
        for row in rows[:25]:
            row["visit_codes"][0] = [*row["visit_codes"][0], "ICD10/Z999"]

    plan = planned(write_cohort(tmp_path, 200, edit=edit))
    for judged, is_kept in ((5, True), (6, False)):
        cohort, study = plan.without(np.arange(200) < judged)
        assert ("ICD10/Z999" in cohort.vocabulary.tokens) == is_kept
        assert study.histories(cohort.vocabulary).codes.max() < len(cohort.vocabulary)


def test_scores_that_only_rank_are_pooled_whatever_each_folds_level(tmp_path):
    plan = planned(write_cohort(tmp_path, 100))
    samples, labels = Samples.read(tmp_path), plan.study.labels
    parts = [
        Judged(samples, plan.fold == fold, {"toobert": 5 * fold + labels[None, plan.fold == fold]}, "test")
        for fold in range(5)
    ]
    assert roc_auc_score(labels, plan._joined(parts, plan.study).ensembles["toobert"]) == 1


def test_when_a_study_is_cross_validated(tmp_path, capsys):
    small, large = write_cohort(tmp_path / "small", 100), write_cohort(tmp_path / "large", 900)
    assert planned(small) and planned(large, QUICK.changed(cross_validate=True))
    assert not planned(large) and not planned(small, toobert.resolve_settings("paper"))
    temporal = write_cohort(tmp_path / "temporal", 100, split={"test_from": "2008-01-01"})
    assert not planned(temporal)
    with pytest.raises(UserError, match="test_from"):
        command("train", temporal, "--out", tmp_path / "run", "--cross-validate")
    assert not planned(write_cohort(tmp_path / "tiny", 12))
    assert "too few cases or controls to cross-validate" in capsys.readouterr().err


def test_few_held_out_outcomes_do_not_set_the_level_of_the_risks(tmp_path):
    def edit(rows):
        for number, row in enumerate(rows):
            is_case = number // 10 % (20 if row["split"] == "finetune" else 5) == 0
            row |= {"label": int(is_case), "event_kind": "outcome" if is_case else "event_free"}

    study = Study.open(write_cohort(tmp_path, 1000, design="fixed_horizon", edit=edit))
    logits = [np.full(len(study.held_out(fold)), fold - 4.0) for fold in study.folds]
    # 5% of the 200 held out have the outcome, and 20% of the other 700.
    risks = [one.score(own[0]) for one, own in zip(study.calibrations(logits), logits, strict=True)]
    assert risks == pytest.approx([150 / 900] * 5, abs=0.002)

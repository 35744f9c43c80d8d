import json
import shutil
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import toobert
from ehrcommon.errors import UserError
from tests.toobert.cohorts import RISK_CODES, write_cohort
from toobert.cli import app
from toobert.labels.study import Study
from toobert.runs import checkpoints_beside

QUICK = (
    "cross_validate = false\n"
    + "[pretraining]\nepochs = 1\nmin_steps = 4\n[finetuning]\nepochs = 3\nmin_steps = 8\n"
)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def is_at_risk(cohort):
    visits = pq.read_table(cohort / "labelled.parquet")["visit_codes"].to_pylist()
    return np.array([any(RISK_CODES[0] in visit for visit in patient) for patient in visits])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder in which `toobert train` was typed."""
    folder = tmp_path_factory.mktemp("Åsa's [study] 1")
    cohort = write_cohort(folder / "cohorts" / "only", 600)
    edit_json(cohort / "manifest.json", inputs=[{"table": "t", "file": "t", "bytes": 1, "sha256": "abc"}])
    (folder / "quick.toml").write_text(QUICK, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert "Logistic regression" in command("train", "--settings", "quick.toml")
    return folder


@pytest.fixture
def run(home):
    return home / "runs" / "toy"


@pytest.fixture
def cohort(home):
    return home / "cohorts" / "only"


def test_train_finds_the_planted_risk_in_new_patients_without_labels(run, tmp_path):
    new = write_cohort(tmp_path / "new", 200, seed=1, purpose="scoring")
    assert "are not risks" in command("predict", run, new, "--out", tmp_path / "scores.parquet")
    scores = pq.read_table(tmp_path / "scores.parquet")
    assert "risk" not in scores.column_names
    assert scores["label"].null_count == 200
    assert roc_auc_score(is_at_risk(new), scores["score"]) > 0.9
    with pytest.raises(UserError, match="no labels"):
        command("train", new, "--out", tmp_path / "run")


def test_predict_repeats_the_runs_own_test_scores(run, cohort):
    saved = pq.read_table(run / "predictions.parquet").filter(pc.field("model") == "toobert")
    assert saved["fold"].unique().to_pylist() == [0, 1, 2, 3, 4]
    again = toobert.predict(run, cohort).filter(pc.field("split") == "test")
    assert saved["patient_id"].to_pylist() == again["patient_id"].to_pylist() * 5
    assert again["score"].to_numpy() == pytest.approx(
        saved["score"].to_numpy().reshape(5, -1).mean(0), abs=1e-6
    )


def test_pretrain_then_finetune_equals_train(home, run, cohort, tmp_path):
    command("pretrain", cohort, "--out", tmp_path / "model", "--settings", home / "quick.toml")
    command("finetune", cohort, "--from", tmp_path / "model", "--out", tmp_path / "run")
    for name in ("predictions.parquet", "run.json"):
        assert (tmp_path / "run" / name).read_bytes() == (run / name).read_bytes()
    with pytest.raises(UserError, match="only pretrained"):
        toobert.predict(tmp_path / "model", cohort)
    assert toobert.embed(tmp_path / "model", cohort)["embedding"].type.list_size == 48


def test_a_killed_train_resumes_to_the_same_result(home, run, cohort, tmp_path):
    arguments = ["train", cohort, "--out", tmp_path / "run", "--settings", home / "quick.toml"]
    with subprocess.Popen([sys.executable, "-m", "toobert", *arguments]) as process:
        while process.poll() is None and len(list(checkpoints_beside(tmp_path / "run").glob("[!.]*"))) < 4:
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "run").exists()
    assert "Pretraining: resuming after epoch 1" in command(*arguments)
    assert (tmp_path / "run" / "folds.safetensors").read_bytes() == (run / "folds.safetensors").read_bytes()


def test_the_paper_preset_trains_on_the_finetune_split_alone(tmp_path):
    def flip_pretraining_labels(rows):
        for row in rows:
            row["label"] ^= row["split"] == "pretrain"

    settings = toobert.resolve_settings("paper", pretraining={"epochs": 1}, finetuning={"epochs": 1})
    for name, edit in (("plain", None), ("flipped", flip_pretraining_labels)):
        toobert.train(write_cohort(tmp_path / "cohort", 200, edit=edit), tmp_path / name, settings)
    plain, flipped = (pq.read_table(tmp_path / name / "predictions.parquet") for name in ("plain", "flipped"))
    assert len(plain) == 3 * 5 * 20
    assert plain.equals(flipped)


def test_embeddings_are_matched_by_token_name(run, cohort, tmp_path):
    command("embed", run, cohort, "--out", tmp_path / "vectors.parquet")
    vectors = np.array(pq.read_table(tmp_path / "vectors.parquet")["embedding"].to_pylist())
    assert len(np.unique(vectors, axis=0)) == 600
    fewer = toobert.embed(run, write_cohort(tmp_path / "same patients, other vocabulary", 20))
    assert np.array(fewer["embedding"].to_pylist()) == pytest.approx(vectors[:20], abs=1e-5)


def test_fixed_horizon_scores_are_risks_calibrated_on_the_held_out_folds(home, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", 2000, design="fixed_horizon")
    toobert.train(cohort, tmp_path / "run", toobert.resolve_settings(file=home / "quick.toml"))
    risks, at_risk = toobert.predict(tmp_path / "run", cohort)["risk"].to_numpy(), is_at_risk(cohort)
    study = Study.open(cohort)
    for group in (at_risk, ~at_risk):
        held_out = np.average(study.labels, weights=study.weights * (study.fold >= 0) * group)
        assert risks[group].mean() == pytest.approx(held_out, abs=0.04)
    assert len(set(toobert.load_run(tmp_path / "run").calibrations)) == 5


def test_unknown_tokens_are_counted_and_too_many_refused(run, tmp_path):
    def recode(rows):
        for row in rows[:10]:
            row["visit_codes"] = [["ICD9/0001", "ICD9/0002", "ICD9/0003"] for _ in row["visit_codes"]]

    other = write_cohort(tmp_path / "other", 20, edit=recode)
    with pytest.raises(UserError, match="not in the model's vocabulary"):
        toobert.predict(run, other)
    scores = toobert.predict(run, other, max_unknown=0.9)
    assert (scores["known_tokens"].to_numpy() == 0).tolist() == [True] * 10 + [False] * 10
    assert (scores["unknown_tokens"].to_numpy()[:10] >= 9).all()


def test_a_model_that_saw_the_test_patients_is_refused(run, cohort, tmp_path):
    other = shutil.copytree(cohort, tmp_path / "other")
    edit_json(other / "manifest.json", split={"seed": 1})
    with pytest.raises(UserError, match="another split of the same source"):
        toobert.finetune(other, run, tmp_path / "run")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: edit_json(run / "run.json", format_version=99, settings=None), "format version 99"),
        (lambda run: (run / "run.json").write_bytes(b"{"), "run.json is damaged"),
        (lambda run: (run / "run.json").unlink(), "not a trained model"),
        (lambda run: (run / "folds.safetensors").write_bytes(b"half"), "folds.safetensors is missing or dam"),
        (lambda run: write_cohort(run, 30), "not saved with this"),
        (lambda run: edit_json(run / "run.json", terms=[]), "not saved with this"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(run, cohort, tmp_path, damage, message):
    damage(shutil.copytree(run, tmp_path / "run"))
    with pytest.raises(UserError, match=message):
        toobert.predict(tmp_path / "run", cohort)


def test_nothing_that_toobert_did_not_write_is_replaced(run, cohort):
    with pytest.raises(UserError, match="is not a run folder"):
        command("train", cohort, "--out", cohort)
    with pytest.raises(UserError, match="not from toobert predict"):
        command("predict", run, cohort, "--out", cohort / "labelled.parquet")


@pytest.mark.parametrize(
    ("text", "message"),
    [("[model]\nwidht = 8", "model.widht"), ("[pretraining]\nswap_rate = 2", "swap_rate"), ("=", "TOML")],
)
def test_a_bad_setting_is_named(cohort, tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        command("train", cohort, "--settings", tmp_path / "settings.toml")


def test_train_needs_exactly_one_cohort_to_choose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="ehrprep build-cohort"):
        command("train")
    for name in ("a", "b"):
        write_cohort(tmp_path / "cohorts" / name, 5)
    with pytest.raises(UserError, match="several cohorts"):
        command("train")


def test_help_loads_no_heavy_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "toobert", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "torch", "pyarrow", "pydantic", "sklearn", "matplotlib"}


def test_the_report_names_the_terms_that_enough_patients_have(home, run, cohort, tmp_path):
    [term, *_] = json.loads((run / "metrics.json").read_bytes())["blend"]["terms"]
    assert term["codes"][0][:-1] in "".join(RISK_CODES) and term["weight"] > 1 and term["patients"] % 10 == 0
    assert term["codes"][0] in (run / "report.html").read_text(encoding="utf-8")
    command("finetune", cohort, "--from", run, "--out", tmp_path / "run", "--epochs", 1, "--hide-up-to", 400)
    for name in ("metrics.json", "report.html"):
        assert term["codes"][0] not in (tmp_path / "run" / name).read_text(encoding="utf-8")


def test_neither_shifted_dates_nor_the_day_of_scoring_move_a_next_visit_score(run, tmp_path):
    def later(rows):
        for row in rows:
            row["visit_dates"] = [day + timedelta(40_000) for day in row["visit_dates"]]
            row.update(index_date=row["index_date"] + timedelta(41_000), age=row["age"] + 1000 / 365.25)

    def older(rows):
        for row in rows:
            row["visit_ages"] = [age + 20 for age in row["visit_ages"]]

    plain, shifted, aged = (
        toobert.predict(run, write_cohort(tmp_path, 20, edit=edit))["score"] for edit in (None, later, older)
    )
    assert plain == shifted != aged

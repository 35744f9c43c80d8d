import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from typer.testing import CliRunner

import toobert
from ehrcommon.errors import UserError
from tests.toobert.cohorts import write_cohort
from toobert.baselines.tuning import fold_logits
from toobert.cli import app
from toobert.experiments import workbench
from toobert.experiments.attention import MEASURES, measure
from toobert.inputs.cohort import load_cohort
from toobert.inputs.histories import CLS, SEP
from toobert.settings import resolve_settings
from toobert.training import loop

FIGURES = "svg"
SETTINGS = "[model]\nwidth = 8\nheads = 2\n[pretraining]\nepochs = 1\n[finetuning]\nepochs = 1\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments å")
    write_cohort(folder / "cohort")
    (folder / "small.toml").write_text(SETTINGS, encoding="utf-8")
    return folder


@pytest.fixture
def jobs(monkeypatch):
    """The title of each job that really trains an epoch."""
    titles, train_epoch = [], loop.train_epoch

    def record(network, optimiser, job, epoch):
        titles.append(job.title)
        return train_epoch(network, optimiser, job, epoch)

    monkeypatch.setattr(loop, "train_epoch", record)
    return titles


def experiment(home, name, *options):
    arguments = [name, home / "cohort", "--out", home / name, "--settings", home / "small.toml", *options]
    result = CliRunner().invoke(app, ["experiment", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "simulated data" in (home / name / f"{name}.md").read_text(encoding="utf-8")
    assert "toy on simulated mdc" in (home / name / f"{name}.svg").read_text(encoding="utf-8")
    assert (home / name / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return list(csv.DictReader((home / name / f"{name}.csv").read_text(encoding="utf-8").splitlines()))


def test_table_compares_models_on_one_set_of_predictions(home):
    rows = experiment(home, "table", "--models", "rvs,mlm,logistic_regression", "--rates", "0.3,0.6")
    assert [row["model"] for row in rows] == ["logistic_regression", "mlm", "rvs"]
    assert rows[1]["swap_rate"] == "" and rows[2]["swap_rate"] in ("0.3", "0.6")
    for row, reference in ((rows[0], rows[1]), (rows[1], rows[0])):
        gap, low, high = (float(row[f"auc_minus_{reference['model']}{end}"]) for end in ("", "_low", "_high"))
        assert (
            low < gap == pytest.approx(float(row["auc"]) - float(reference["auc"]), abs=2e-4) and gap < high
        )
    assert len(pq.read_table(home / "table" / "predictions.parquet")) == 3 * 5 * 30
    assert next(iter(json.loads((home / "table" / "metrics.json").read_bytes())["models"])) == "rvs"


def test_the_tables_toobert_is_what_train_gives(home):
    experiment(home, "table", "--models", "terms,toobert")
    toobert.train(
        home / "cohort", home / "run", resolve_settings(file=home / "small.toml", cross_validate=False)
    )
    compared, trained = (
        pq.read_table(home / name / "predictions.parquet", filters=[("model", "in", ["toobert", "terms"])])
        for name in ("table", "run")
    )
    assert compared == trained


def test_swaps_warm_starts_rcs_from_the_ccs_model_that_it_already_has(home, jobs):
    rows = experiment(home, "swaps", "--methods", "ccs,rcs_from_ccs", "--rates", "0.4")
    assert [row["method"] for row in rows] == ["ccs", "rcs_from_ccs"] and len(jobs) == 2
    assert all(0 < float(row["accuracy"]) <= 1 for row in rows)
    experiment(home, "swaps", "--methods", "rcs", "--rates", "0.4")
    assert len(jobs) == 3


def test_sample_size_and_attention_share_their_models(home, jobs):
    rows = experiment(home, "sample-size", "--models", "cvs", "--shares", "1,0.2")
    assert [row["share"] for row in rows] == ["0.2", "1.0"] and rows[0]["auc_mean"] != rows[1]["auc_mean"]
    assert jobs.count("Pretraining") == 1
    jobs.clear()
    rows = experiment(home, "attention", "--models", "cvs", "--patient", "p000003")
    assert not jobs and [row["model"] for row in rows] == ["cvs", "cvs", "uniform"]
    assert all(sum(float(row[name]) for name in MEASURES[1:]) == pytest.approx(1, abs=1e-3) for row in rows)
    assert (home / "attention" / "heat-maps.svg").is_file()


def test_another_task_reuses_pretraining_and_nothing_else(tmp_path, jobs, monkeypatch):
    def relabel(rows):
        rows[0]["label"] = 1 - rows[0]["label"]

    def classical(study, features):
        jobs.append("classical")
        return None, fold_logits(study, [lambda rows: np.zeros(len(rows))] * 5)

    monkeypatch.setitem(workbench.CLASSICAL, "demographics", classical)
    settings, counts = resolve_settings(pretraining={"epochs": 1}, finetuning={"epochs": 1}), []
    for edit in (None, None, relabel):
        cohort = load_cohort(write_cohort(tmp_path / "cohort", 60, edit=edit))
        bench = workbench.Workbench(cohort, settings, tmp_path, [0.5])
        bench.train("mlm"), bench.train("demographics")
        counts.append((jobs.count("Pretraining"), jobs.count("classical"), len(jobs)))
    assert counts == [(1, 1, 7), (1, 1, 7), (1, 2, 13)]


def test_attention_measures_worked_by_hand():
    tokens, visits = torch.tensor([CLS, 4, 5, SEP, 6, SEP]), torch.tensor([0, 1, 1, 1, 2, 2])
    on_last_code, uniform = torch.eye(6)[[4] * 6], torch.full((6, 6), 1 / 6)
    expected = [[0, 1 / 3, 2 / 3, 0, 0, 0, 0, 0], [1, 8 / 18, 7 / 18, 0, 0, 0, 0, 1 / 6]]
    assert measure(torch.stack([on_last_code, uniform]), tokens, visits) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("name", "option", "value", "message"),
    [
        ("table", "--models", "svm", "no model 'svm'"),
        ("swaps", "--rates", "40%", "--rates takes numbers"),
        ("sample-size", "--shares", "0,1", "--shares takes numbers"),
        ("attention", "--patient", "nobody", "no such patient"),
    ],
)
def test_mistakes_are_refused_before_any_training(home, jobs, name, option, value, message):
    with pytest.raises(UserError, match=message):
        experiment(home, name, option, value)
    assert not jobs

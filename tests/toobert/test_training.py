import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

import toobert
from benchmarks import ideas
from benchmarks import pretraining as benchmark
from ehrcommon.errors import UserError
from tests.toobert.cohorts import CODES, RISK_CODES, histories_of, vocabulary_of, write_cohort
from toobert.devices import seeded
from toobert.inputs.cohort import load_cohort
from toobert.inputs.patients import encode
from toobert.labels.study import Study
from toobert.objectives.pretrainer import Pretrainer
from toobert.runs import checkpoints_beside, load_pretrained
from toobert.settings import Finetuning, Schedule, Settings
from toobert.training import loop, pretraining
from toobert.training.checkpoints import code_digest, load_tensors
from toobert.training.finetuning import Inputs, finetune, fit_folds
from toobert.training.loop import Job, Rows, fit
from toobert.training.pretraining import pretrain, pretraining_job

SHORT = {"epochs": 2, "min_steps": 2}
QUICK = Settings(cross_validate=False).changed(objective="ccs", pretraining=SHORT, finetuning=SHORT)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


def same_weights(first, second):
    first, second = first.network.state_dict(), second.network.state_dict()
    return all(torch.equal(first[name], second[name]) for name in first)


def watch_epochs(monkeypatch, stop_at=None):
    """Lists the epochs that are trained, and interrupts one of them after its steps."""
    seen = []

    def watched(network, optimiser, job, epoch, original=loop.train_epoch):
        loss = original(network, optimiser, job, epoch)
        seen.append(epoch)
        if len(seen) == stop_at:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(loop, "train_epoch", watched)
    return seen


def order_accuracy(objective, patients, tmp_path):
    """On 2,000 patients that training never saw."""
    schedule = {"epochs": 2, "swap_rate": 0.6, "length_limit": 24, "batch_size": 48, "mlm_weight": 0.1}
    settings = Settings().changed(objective=objective, pretraining=schedule)
    with seeded():
        network = Pretrainer(vocabulary_of(44), settings.model)
        job = pretraining_job(histories_of(patients[2000:]), 44, settings)
        fit(network, job, tmp_path / "checkpoint")
        unseen = histories_of(patients[:2000])
        swapper = pretraining.Swapper.for_objective(objective, 0.6, histories_of(patients[2000:]), 44)
        with torch.no_grad():
            return network(*pretraining.Examples(24, 44, swapper).draw(unseen)).order_accuracy


def drifting_patients(random):
    """Visits of unequal size, whose codes rise over time and sometimes recur."""
    return [
        [
            (4 + 6 * visit + random.permutation(10)[: random.integers(1, 5)]).tolist()
            for visit in range(random.integers(1, 7))
        ]
        for _ in range(4000)
    ]


@pytest.mark.parametrize("objective", ["rcs", "ccs", "rvs", "cvs"])
def test_each_swap_method_is_learned(objective, tmp_path):
    assert order_accuracy(objective, drifting_patients(np.random.default_rng(0)), tmp_path) > 0.85


def test_visit_swaps_stay_at_chance_when_visits_have_no_order(tmp_path):
    random = np.random.default_rng(0)
    patients = drifting_patients(random)
    for visits in patients:
        random.shuffle(visits)
    assert order_accuracy("rvs", patients, tmp_path) == pytest.approx(0.5, abs=0.04)


def test_code_swaps_stay_at_chance_when_codes_were_dealt_at_random(tmp_path):
    random = np.random.default_rng(0)
    patients = [
        [(4 + random.permutation(10)[: len(visit)]).tolist() for visit in visits]
        for visits in drifting_patients(random)
    ]
    assert order_accuracy("rcs", patients, tmp_path) == pytest.approx(0.5, abs=0.04)


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    network, losses, weights = nn.Linear(1, 1), iter([3, 1, 2, 2, 0]), []

    def measure(network):
        weights.append(network.bias.item())
        return {"held_out_loss": next(losses)}

    schedule = Schedule(epochs=9, patience=2)
    job = Job("", lambda: Rows(torch.ones(4), lambda network, _: network.bias.sum()), measure, schedule, (0,))
    assert len(fit(network, job, tmp_path / "checkpoint")) == 4
    assert network.bias.item() == weights[1] != weights[3]


class OneRisk(nn.Module):
    def __init__(self):
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(1))

    def forward(self, histories):
        return self.logit.expand(len(histories))


def test_training_is_weighted_for_censoring(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", 1000, design="fixed_horizon")
    study = replace(Study.open(cohort), folds=[0])
    histories = encode(study.labelled, load_cohort(cohort).vocabulary, has_horizon=True)
    schedule = Finetuning(epochs=1, min_steps=200, learning_rate=0.03, weight_decay=0)
    [network] = fit_folds(
        "one", lambda _: OneRisk(), study, Inputs(histories), schedule, QUICK, tmp_path
    ).networks
    labels, weights = study.labels[study.training(0)], study.weights[study.training(0)]
    assert network.logit.sigmoid().item() == pytest.approx(np.average(labels, weights=weights), abs=0.02)
    assert labels.mean() > np.average(labels, weights=weights) + 0.04


def test_test_patients_and_row_order_do_not_shape_the_pretrained_model(cohort, tmp_path):
    def edit(rows):
        rows.reverse()
        for row in rows:
            if row["split"] == "test":
                row["visit_codes"] = [[CODES[0], "ICD10/Z999"] for _ in row["visit_codes"]]

    first = pretrain(load_cohort(cohort), QUICK, tmp_path / "first")
    second = pretrain(load_cohort(write_cohort(tmp_path / "other", edit=edit)), QUICK, tmp_path / "second")
    assert first.vocabulary.tokens == second.vocabulary.tokens
    assert same_weights(first, second)


def test_work_is_reused_only_when_nothing_that_shaped_it_has_changed(cohort, tmp_path, monkeypatch):
    def move_a_code(rows):
        rows[0]["visit_codes"].reverse()

    source, epochs = load_cohort(cohort), watch_epochs(monkeypatch)
    first = pretrain(source, QUICK, tmp_path)
    assert same_weights(first, pretrain(source, QUICK, tmp_path))
    assert epochs == [1, 2]
    changes = [
        {"seed": 1},
        {"objective": "rcs"},
        {"model": {"dropout": 0}},
        {"pretraining": {"swap_rate": 0.1}},
    ]
    others = [pretrain(source, QUICK.changed(**change), tmp_path) for change in changes]
    others.append(pretrain(source, QUICK, tmp_path, start=first))
    others.append(pretrain(load_cohort(write_cohort(tmp_path / "other", edit=move_a_code)), QUICK, tmp_path))
    assert not any(same_weights(first, other) for other in others)


@pytest.mark.parametrize("damage", [lambda data: data[:-99], lambda data: data[:-4] + b"bits", lambda _: b""])
def test_a_damaged_checkpoint_is_trained_again(cohort, tmp_path, monkeypatch, damage):
    first = pretrain(load_cohort(cohort), QUICK, tmp_path)
    [checkpoint] = tmp_path.iterdir()
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    epochs = watch_epochs(monkeypatch)
    assert same_weights(first, pretrain(load_cohort(cohort), QUICK, tmp_path))
    assert epochs == [1, 2]


def test_an_interrupted_run_keeps_the_old_results_and_resumes_to_the_same_new_ones(cohort, tmp_path):
    def contents(folder):
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}

    out = tmp_path / "run"
    toobert.train(cohort, out, QUICK)
    unbroken = contents(out)
    for stop_at in (2, 5):  # in pretraining, then in the second fold
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            watch_epochs(patch, stop_at)
            toobert.train(cohort, out, QUICK)
        assert contents(out) == unbroken
    shutil.rmtree(out)
    with pytest.MonkeyPatch.context() as patch:
        epochs = watch_epochs(patch)
        toobert.train(cohort, out, QUICK)
    assert epochs == [2] + [1, 2] * 3
    for name in ("pretrained.safetensors", "folds.safetensors", "predictions.parquet", "metrics.json"):
        assert contents(out)[name] == unbroken[name]
    assert not checkpoints_beside(out).exists()


def test_changed_labels_are_never_answered_from_old_checkpoints(cohort, tmp_path, monkeypatch):
    def flip(rows):
        rows[0]["label"] ^= 1

    epochs = watch_epochs(monkeypatch, stop_at=8)
    with pytest.raises(KeyboardInterrupt):
        toobert.train(cohort, tmp_path / "run", QUICK)
    toobert.train(write_cohort(tmp_path / "other", edit=flip), tmp_path / "run", QUICK)
    assert epochs[8:] == [1, 2] * 5


@pytest.mark.parametrize("patients", [5, 12])
def test_a_tiny_cohort_trains_and_reports_an_undefined_auc(patients, tmp_path):
    def edit(rows):
        rows[0]["label"], rows[1]["label"] = 0, 1

    toobert.train(write_cohort(tmp_path / "cohort", patients, edit=edit), tmp_path / "run", QUICK)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_bytes())
    assert [model["auc"] for model in metrics["models"].values()] == [None] * len(metrics["models"])
    assert "undefined" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    scores = toobert.predict(tmp_path / "run", tmp_path / "cohort")["score"].to_numpy()
    assert len(scores) == patients
    assert np.isfinite(scores).all()
    assert len(pq.read_table(tmp_path / "run" / "predictions.parquet")) == (10 if patients == 12 else 0)


def test_each_process_gets_its_own_equal_share(monkeypatch):
    shares = []
    for rank in range(2):
        monkeypatch.setattr(pretraining, "rank_and_processes", lambda rank=rank: (rank, 2))
        shares.append(pretraining.own_share(torch.arange(4, 9)).tolist())
    assert shares == [[4, 6, 8], [5, 7, 4]]


SAVE_EACH_RANK = """
import os, sys, toobert
from toobert.training.checkpoints import save_tensors
from pathlib import Path
cohort, out = map(Path, sys.argv[1:])
model = toobert.pretrain(cohort, out, toobert.resolve_settings(pretraining={"epochs": 2, "min_steps": 16}))
save_tensors(out.with_name(os.environ["RANK"]), model.network.state_dict())
"""


def test_two_processes_under_torchrun_learn_one_model(tmp_path):
    def mostly_single_visits(rows):
        """So that some batches leave one process's order head unused."""
        for row in rows[::2]:
            row["visit_codes"] = row["visit_codes"][:1]

    cohort, script = write_cohort(tmp_path / "cohort", 403, edit=mostly_single_visits), tmp_path / "each.py"
    script.write_text(SAVE_EACH_RANK, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launch, f"--master-port={port}", script, cohort, tmp_path / "model"]
    subprocess.run(command, env=os.environ | loopback, check=True, timeout=240)

    saved = load_pretrained(tmp_path / "model")
    for rank in "01":
        torch.testing.assert_close(
            load_tensors(tmp_path / rank)[0], saved.network.state_dict(), rtol=0, atol=0
        )
    assert saved.curves[1]["training_loss"] < saved.curves[0]["training_loss"]


def test_the_benchmark_times_both_models(cohort):
    [row] = benchmark.measure(cohort, objectives=["ccs"], presets=["paper"], ordinary_steps=1)
    assert (row["objective"], row["limit"]) == ("ccs", 274)
    assert row["speedup"] == row["toobert"] / row["ordinary"]


def test_ideas_are_judged_without_test_patients(cohort, tmp_path, monkeypatch):
    def scramble(rows):
        for row in rows[9::10]:
            row.update(label=1 - row["label"], visit_codes=row["visit_codes"][::-1])

    monkeypatch.setattr(ideas, "VARIANTS", {"quick": {"pretraining": SHORT, "finetuning": SHORT}})
    first, second = (
        [(trial["transformer"], trial["toobert"]) for trial in ideas.trials(folder, ["quick"])]
        for folder in (cohort, write_cohort(tmp_path, edit=scramble))
    )
    assert first == second and first[0][1] > 0.7


def test_train_refuses_torchrun(cohort, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="Only toobert pretrain"):
        toobert.train(cohort, tmp_path / "run")


@pytest.mark.parametrize(("visits", "objective"), [(3, "ccs"), (200, "rvs")])
def test_the_default_objective_follows_the_length_of_the_records(visits, objective, tmp_path):
    def edit(rows):
        for row in rows:
            row["visit_codes"] = [CODES[visit % 30 :][:2] for visit in range(visits)]

    cohort = write_cohort(tmp_path / "cohort", 10, edit=edit)
    toobert.pretrain(cohort, tmp_path / "model", Settings().changed(pretraining={"epochs": 1}))
    assert load_pretrained(tmp_path / "model").settings.objective == objective


@pytest.mark.parametrize(("steps", "decaying"), [(4, 4), (8, 8), (32, 8)])
def test_a_long_epoch_decays_the_weights_no_more_than_a_short_one(steps, decaying, tmp_path):
    network = nn.Linear(1, 1)
    start = network.bias.item()
    schedule = Schedule(epochs=1, batch_size=1, min_steps=1, anneal=False, decay_steps=8)
    fit(
        network,
        Job(
            "",
            lambda: Rows(torch.ones(steps), lambda network, _: 0 * network.bias.sum()),
            None,
            schedule,
            (0,),
        ),
        tmp_path / "c",
    )
    assert network.bias.item() / start == pytest.approx(0.99**decaying, abs=1e-3)


def test_checkpoints_are_keyed_on_the_code(cohort, tmp_path, monkeypatch):
    for name, line in (("old", "rate = 1"), ("same", "rate = 1"), ("new", "rate = 2")):
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner" / "model.py").write_text(line, encoding="utf-8")
    assert code_digest(tmp_path / "old") == code_digest(tmp_path / "same") != code_digest(tmp_path / "new")
    pretrain(load_cohort(cohort), QUICK, tmp_path)
    epochs = watch_epochs(monkeypatch)
    monkeypatch.setattr("toobert.training.checkpoints.code_digest", lambda: "edited")
    pretrain(load_cohort(cohort), QUICK, tmp_path)
    assert epochs == [1, 2]


def test_the_folds_go_on_from_one_network_that_saw_none_of_their_patients(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("toobert.training.finetuning.FEWEST_SHARED_ROWS", 100)
    study, seen = Study.open(cohort), []
    histories = study.histories(load_cohort(cohort).vocabulary)
    histories = replace(histories, age=torch.arange(len(histories)).float())

    def record(network, job, checkpoint):
        seen.append(set(job.rows.__self__.inputs.histories.age.int().tolist()))
        return [{"epoch": 1}]

    monkeypatch.setattr("toobert.training.finetuning.fit", record)
    fit_folds("one", lambda _: OneRisk(), study, Inputs(histories), Finetuning(), QUICK, tmp_path)
    shared, *folds = seen
    assert [sorted(shared | own) for own in folds] == [study.training(fold).tolist() for fold in study.folds]
    assert sum(map(len, seen)) < 2 * study.is_learned_from.sum()


def test_the_classifier_finds_the_codes_that_matter_and_learns_their_order(tmp_path):
    random = np.random.default_rng(0)

    def edit(rows):
        for row in rows:
            row["label"], places = int(random.random() < 0.05), random.permutation(len(row["visit_codes"]))
            row["visit_codes"] = [[code for code in visit if code in CODES] for visit in row["visit_codes"]]
            if random.random() < 0.5:
                row["label"] = int(places[0] < places[1])
                for place, code in zip(places, RISK_CODES, strict=False):
                    row["visit_codes"][place].append(code)

    cohort = write_cohort(tmp_path / "cohort", 1200, edit=edit)
    study, model = replace(Study.open(cohort), folds=[0]), {"width": 4, "reader_width": 2, "time": False}
    settings = Settings().changed(model=model, pretraining={"forecast_weight": 0}, finetuning={"epochs": 2})
    start = pretraining.untrained(load_cohort(cohort).vocabulary, settings)
    [network] = finetune(study, start, settings, tmp_path).networks
    layer = network.key_codes
    first, second = (layer.places[start.vocabulary.ids[code]] for code in RISK_CODES)
    assert max(first, second) == 1 and (layer.places < layer.count).sum() <= 5
    scores = layer.queries @ layer.keys.T
    assert scores[second, first] > scores[first, second] + 2


def test_a_setting_named_self_is_refused_like_any_other(tmp_path):
    (tmp_path / "settings.toml").write_text("self = 1", encoding="utf-8")
    with pytest.raises(UserError, match="self: Extra inputs"):
        toobert.resolve_settings(file=tmp_path / "settings.toml")

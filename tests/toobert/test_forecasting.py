from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from typer.testing import CliRunner

import toobert
from ehrcommon.cohort_format import schema
from ehrcommon.errors import UserError
from tests.toobert.cohorts import as_lists, vocabulary_of, write_cohort
from toobert.cli import app
from toobert.devices import seeded
from toobert.fitting import fit_models
from toobert.inputs.cohort import load_cohort
from toobert.inputs.records import DEATH, Moments, Records
from toobert.labels.study import Study
from toobert.network.hazards import Hazards
from toobert.network.model import SUMMARY_WIDTH, with_parents
from toobert.objectives.forecasting import (
    RETURN_WEIGHT,
    ForecastHead,
    Seen,
    days_in_spans,
    span_losses,
    span_of,
)

START = date(2005, 1, 1)
A, B, C = (f"ICD10/A00{number}" for number in range(3))
OUTCOME, TWIN, MARKER = "ICD10/I509", "ICD10/I501", "ICD10/R001"
# Yearly hazards of the outcome without and with the marker, of death, and of leaving.
LOW, HIGH, DYING, LEAVING = 0.05, 0.5, 0.2, 0.5
SETTINGS = toobert.resolve_settings(
    cross_validate=False,
    objective="rvs",
    terms=False,
    model={"width": 8, "reader_width": 4},
    pretraining={"epochs": 4, "min_steps": 16, "learning_rate": 0.01},
    finetuning={"epochs": 2, "min_steps": 8},
)


def on(days):
    return START + timedelta(int(days))


def record(entries, until, **changes):
    """`entries` are the day on which a record was known, that on which its visit began, and its codes."""
    known, visits, codes = zip(*sorted(entries), strict=True)
    row = {"patient_id": "1", "split": "pretrain", "index_dates": [], "visit_codes": list(codes)}
    row |= {"record_dates": list(map(on, known)), "visit_dates": list(map(on, visits))}
    return row | {"followed_from": [date.min], "followed_until": [on(until)]} | changes


def records_of(*rows):
    return Records.of(pa.Table.from_pylist(list(rows), schema("records")), vocabulary_of(7))


def true_risk(hazard, years):
    return hazard / (hazard + DYING) * (1 - np.exp(-(hazard + DYING) * years))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Constant hazards, and heavy censoring. Half of the patients are outside the study."""
    random, records = np.random.default_rng(0), []

    def edit(rows):
        for number, row in enumerate(rows):
            codes = [A, MARKER] if number % 3 == 0 else [A]
            hazards = np.array([HIGH if MARKER in codes else LOW, DYING, LEAVING])
            onset, death, left = np.ceil(365.25 * random.exponential(1 / hazards)).astype(int).tolist()
            ends = {"outcome": onset, "death": death, "event_free": 730, "censored": left}
            kind = min(ends, key=ends.get)
            row |= {
                "visit_codes": [codes],
                "visit_dates": [START],
                "index_date": START,
                "age": 60.0,
                "sex": None,
            }
            row |= {"event_kind": kind, "event_days": ends[kind]}
            row["label"] = None if kind == "censored" else int(kind == "outcome")
            entries = [(0, 0, codes), *[(onset, onset, [TWIN, OUTCOME])] * (onset <= min(death, left))]
            facts = {"birth_date": on(-60 * 365.25), "birth_known": date.min, "index_dates": [START]}
            facts |= {"death_date": on(death) if death <= left else None}
            records.append(record(entries, left, **facts, patient_id=row["patient_id"], split=row["split"]))
        del rows[len(rows) // 2 :]
        rows[0]["visit_codes"] = [[A, OUTCOME, TWIN]]

    horizon = {"index_age": 60, "days": [365, 730]}
    folder = tmp_path_factory.mktemp("forecasting") / "cohort"
    write_cohort(folder, 6000, design="fixed_horizon", edit=edit, task={"horizon": horizon})
    kept = [row for row in records if row["split"] != "test"]
    pq.write_table(pa.Table.from_pylist(kept, schema("records")), folder / "records.parquet")
    return folder


@pytest.fixture(scope="module")
def run(cohort):
    toobert.train(cohort, cohort.with_name("run"), SETTINGS)
    return cohort.with_name("run")


def by_marker(values):
    """The means without and with it. The first sample has had the outcome."""
    has_marker = np.arange(1, len(values)) % 3 == 0
    return [np.asarray(values)[1:][rows].mean() for rows in (~has_marker, has_marker)]


def test_a_moment_inside_a_visit_knows_only_what_was_known():
    entries = [(0, 0, [A]), (10, 0, [B]), (20, 0, [A, C]), (30, 30, [B]), (50, 30, [C]), (400, 400, [A])]
    records = records_of(record(entries, 900, death_date=on(300), sex="F", sex_known=on(20)))
    days = torch.tensor([10, 30]) + (START - date(1970, 1, 1)).days
    histories, futures = records.cut(Moments(torch.tensor([0, 0]), days, torch.tensor([15, 270])))
    assert as_lists(histories) == [[[4, 5]], [[4, 5, 6], [5]]]
    assert (histories.days_before.tolist(), histories.sex.tolist()) == ([10, 30, 0], [0, 1])
    events = sorted(torch.column_stack(futures[:3]).tolist())
    assert events == [[0, 4, 10], [0, 6, 10], [1, DEATH, 270], [1, 6, 20]]


def test_a_moments_chance_does_not_depend_on_what_follows_it():
    quiet, busy = (
        record([(day, day, [A]) for day in (0, *later)], 3000) for later in ((), range(1000, 1400, 20))
    )
    with seeded():
        moments = records_of(quiet, busy).draw(20_000, torch.arange(2))
    early = moments.patient[moments.day < moments.day.min() + 1000]
    assert early.float().mean().item() == pytest.approx(0.5, abs=0.03)


def test_moments_stay_inside_follow_up():
    periods = {"followed_from": [on(0), on(500)], "followed_until": [on(100), on(2000)]}
    row = record([(0, 0, [A]), (600, 600, [B])], 0, **periods, death_date=on(800))
    for limit, ends in ((None, {100, 800}), (50, {50, 650})):
        with seeded():
            moments = records_of(row | {"days_after_record": limit}).draw(500, torch.arange(1))
        days = moments.day - (START - date(1970, 1, 1)).days
        assert set((days + moments.followed).tolist()) == ends and not ((days >= 100) & (days < 500)).any()


def test_the_forecast_loss_equals_the_plain_sum_over_tokens():
    records = records_of(record([(0, 0, [A]), (40, 40, [A, B]), (500, 500, [C])], 900, death_date=on(700)))
    with seeded():
        histories, futures = records.cut(records.draw(30, torch.arange(1)))
        head, seen = ForecastHead(vocabulary_of(7)), Seen.of(histories, 7)
        head.start_at_rates(seen, futures)
        torch.nn.init.normal_(head.codes, std=0.05)
        summaries = torch.randn(len(histories), SUMMARY_WIDTH)
    expected = (
        head.log_rates(summaries, seen, torch.arange(7)).exp() * days_in_spans(futures.followed)[:, None]
    )
    days, weights = torch.full((len(histories), 7), 10**6), torch.ones(len(histories), 7)
    days[futures.row, futures.code], weights[seen.row, seen.code] = futures.days, RETURN_WEIGHT
    plain = span_losses(expected.flatten(0, 1), span_of(days.flatten())) @ weights.flatten()
    is_hidden = torch.arange(len(seen.code)) % 3 == 0
    forecast, hidden = head(summaries, seen, futures, is_hidden)
    assert forecast.item() == pytest.approx(plain.item(), rel=1e-4)

    logits = (
        summaries
        @ torch.cat([head.death[None], with_parents(head.codes, head.lineage[1:])])[:, :SUMMARY_WIDTH].T
    )
    logits[seen.row[~is_hidden], seen.code[~is_hidden]] = -torch.inf
    named = (logits + head.log_holders).softmax(1)[seen.row[is_hidden], seen.code[is_hidden]]
    assert hidden.item() == pytest.approx(-named.log().sum().item(), rel=1e-4)


def test_risks_follow_from_competing_hazards():
    risks = Hazards.risks(torch.tensor([[[HIGH] * 3, [DYING] * 3]]).log())
    assert risks[0].tolist() == pytest.approx(true_risk(HIGH, np.arange(1, 4)))


def test_forecasts_are_the_true_risks_even_of_tokens_that_come_together(run, cohort):
    for months in (6, 24):
        table = toobert.forecast(run, cohort, months, {"hf": "ICD10/I50", "died": "DEATH"})
        assert by_marker(table["hf"]) == pytest.approx(
            true_risk(np.array([LOW, HIGH]), months / 12), rel=0.25
        )
        assert np.mean(table["died"].to_numpy()) == pytest.approx(1 - np.exp(-DYING * months / 12), rel=0.2)


def test_one_model_gives_every_horizon_and_learns_from_the_censored(run, cohort):
    study, model = Study.open(cohort), toobert.load_run(run)
    risks = model.risks(study.histories(model.vocabulary))
    assert (risks[:, 0] < risks[:, 1]).all()
    for years in (1, 2):
        assert by_marker(risks[:, years - 1]) == pytest.approx(
            true_risk(np.array([LOW, HIGH]), years), rel=0.3
        )
    table = pq.read_table(run / "predictions.parquet")
    blend, linear = (
        table.filter(table["model"].to_numpy() == name) for name in ("toobert", "logistic_regression")
    )
    assert blend["score_365d"].to_numpy().reshape(5, -1).mean(0) == pytest.approx(
        risks[study.test, 0], abs=1e-5
    )
    assert linear["score_365d"].null_count == len(linear)

    rows = study.with_censored(study.training(0))
    assert study.labelled["label"].take(rows).null_count > len(rows) / 3
    assert not (study.is_test[rows] | (study.fold[rows] == 0)).any()
    events, shares = study.follow_up.events[rows], study.follow_up.shares[rows]
    assert 2 * events.sum((0, 2))[1] / (shares.sum() + events.sum() / 2) == pytest.approx(DYING, rel=0.15)


def test_the_command_lists_the_likeliest_new_codes(run, cohort, tmp_path):
    result = CliRunner().invoke(
        app, ["forecast", str(run), str(cohort), "--out", str(tmp_path / "out.parquet")]
    )
    assert result.exit_code == 0, result.output
    row = pq.read_table(tmp_path / "out.parquet").to_pylist()[3]
    assert sorted(row["codes"]) == [TWIN, OUTCOME] and row["risks"][0] >= row["risks"][1] > 0.2


@pytest.mark.parametrize(
    ("months", "outcomes", "problem"),
    [
        (121, {}, "--months must be from 1 to"),
        (12, {"x": "ICD9/428"}, "no prefix matches"),
        (12, {"x": "ICD10/I50.91"}, "tokens are shorter"),
        (12, {"split": A}, "cannot be named"),
    ],
)
def test_a_question_that_the_model_cannot_answer_is_refused(run, cohort, months, outcomes, problem):
    with pytest.raises(UserError, match=problem):
        toobert.forecast(run, cohort, months, outcomes)


def test_a_cohort_without_whole_records_pretrains_and_cannot_forecast(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", 30)
    toobert.pretrain(cohort, tmp_path / "model", SETTINGS.changed(pretraining={"epochs": 1}))
    with pytest.raises(UserError, match="without forecasting"):
        toobert.forecast(tmp_path / "model", cohort)
    with pytest.raises(UserError, match="window_months: 1 here, and 6 in training"):
        toobert.forecast(tmp_path / "model", write_cohort(tmp_path / "other", 5, task={"window_months": 1}))


def test_pretraining_reads_those_outside_the_study_and_nobody_whom_it_tests_on(cohort, tmp_path, monkeypatch):
    def count(source, *_):
        raise InterruptedError(len(source.records("pretrain")), len(source.pretraining()))

    monkeypatch.setattr("toobert.training.pretraining.pretrain", count)
    with pytest.raises(InterruptedError) as counted:
        fit_models(load_cohort(cohort), replace(Study.open(cohort), test=np.arange(100)), SETTINGS, tmp_path)
    assert counted.value.args == (4200 - 70, 2100 - 70)

import numpy as np
import pyarrow.compute as pc
import pytest
import torch
from rich.console import Console

from ehrcommon.errors import UserError
from tests.toobert.cohorts import RISK_CODES, histories_of, write_cohort
from toobert import workflow
from toobert.explain import explain_patient, shapley_values
from toobert.inputs.cohort import load_cohort
from toobert.inputs.patients import encode
from toobert.labels.calibration import logits_of
from toobert.runs import load_run
from toobert.settings import resolve_settings


def holds(histories, code):
    return (
        torch.bincount(histories.code_patient[histories.codes == code], minlength=len(histories)).numpy() > 0
    )


def test_effects_are_the_shapley_values_of_a_model_worked_by_hand():
    def log_odds(histories):
        return (
            2.0 * holds(histories, 4) - holds(histories, 5) + 3 * (holds(histories, 6) & holds(histories, 7))
        )

    patient = histories_of([[[4, 5], [4, 6], [7, 8]]])
    # Codes 6 and 7 share their joint 3, and code 8 does nothing.
    assert shapley_values(log_odds, patient, patient.codes.numpy() - 4) == pytest.approx([2, -1, 1.5, 1.5, 0])
    # Either of the first two visits brings code 4, so they share its 2.
    assert shapley_values(log_odds, patient, patient.code_visit.numpy()) == pytest.approx([0, 2.5, 1.5])


@pytest.fixture(scope="module", params=[False, True], ids=["transformer", "with terms"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    cohort = write_cohort(folder / "cohort", 600)
    settings = resolve_settings(
        terms=request.param,
        model={"width": 16, "heads": 2, "history_limit": 60},
        cross_validate=False,
        pretraining={"epochs": 1, "min_steps": 4},
        finetuning={"epochs": 3, "min_steps": 12, "learning_rate": 0.02},
    )
    workflow.train(cohort, folder / "run", settings)
    tested = load_cohort(cohort).labelled().filter(pc.field("split") == "test")
    at_risk = [RISK_CODES[0] in str(visits) for visits in tested["visit_codes"].to_pylist()]
    rows = tested.filter(at_risk)[:8]
    return (
        folder,
        rows,
        [explain_patient(folder / "run", cohort, name) for name in rows["patient_id"].to_pylist()],
    )


def test_planted_risk_codes_rank_above_the_others(trained):
    totals = {}
    for explanation in trained[2]:
        assert explanation.codes["code"][0].as_py() in RISK_CODES
        for row in explanation.codes.to_pylist():
            totals.setdefault(row["code"], []).append(row["effect"])
    # The two codes always come together, so one term stands for both.
    if not load_run(trained[0] / "run").terms:
        assert set(sorted(totals, key=lambda code: np.mean(totals[code]))[-2:]) == set(RISK_CODES)


@pytest.mark.parametrize("by_visit", [False, True])
def test_removing_codes_or_visits_moves_the_score_as_their_effects_say(trained, by_visit):
    folder, rows, explanations = trained
    run, random, correlations = load_run(folder / "run"), np.random.default_rng(0), []
    for place, explanation in enumerate(explanations):
        patient = encode(rows[place : place + 1], run.vocabulary, run.has_horizon)
        table = explanation.visits if by_visit else explanation.codes
        names = patient.code_visit.numpy() + 1 if by_visit else np.array(run.vocabulary.tokens)[patient.codes]
        player, effects = pc.index_in(names, table[0]).to_numpy(), table["effect"].to_numpy()
        is_kept = random.random((60, len(effects))) < 0.6
        is_kept[0], is_kept[1] = False, effects < np.sort(effects)[-2]
        copies = patient.select(np.zeros(60, int))
        scores = run.scores(copies.keep_codes(torch.tensor(is_kept[:, player].ravel())))
        assert logits_of(explanation.score) - effects.sum() == pytest.approx(logits_of(scores[0]), abs=1e-4)
        assert scores[1] < explanation.score - 0.3
        correlations.append(np.corrcoef(logits_of(scores), is_kept @ effects)[0, 1])
    # Where either of two codes is enough, the best sum of effects reaches 0.76.
    assert np.mean(correlations) > 0.7


def test_effects_keep_their_visits_when_codes_go_unread(trained, tmp_path):
    def edit(rows):
        rows[0]["visit_codes"] = [["ICD10/A001"]] * 1200 + [["NEW/1"], ["ICD10/R001", "NEW/2"], ["NEW/3"]]
        rows[0]["visit_dates"] = [
            rows[0]["index_date"].replace(year=800 + visit, day=1) for visit in range(1203)
        ]
        rows[1].update(visit_codes=[["NEW/1"]], visit_dates=[rows[1]["index_date"]])

    run, cohort = trained[0] / "run", write_cohort(tmp_path, 2, edit=edit)
    explanation = explain_patient(run, cohort, "p000000")
    assert explanation.codes.sort_by("code")["description"][-1].as_py() == "About ICD10/R001"
    last = explanation.visits.sort_by("visit").to_pylist()[-1]
    assert (last["visit"], last["date"].year, last["codes"]) == (1202, 2001, 1)
    assert explanation.unread_codes == 1204 - len(explanation.visits) > 3

    console = Console()
    with console.capture() as printed:
        console.print(explanation, explain_patient(run, cohort, "p000001"))
    assert printed.get().count("is not a risk") == 2 and "ICD10/R001" in printed.get()
    with pytest.raises(UserError, match="no such patient"):
        explain_patient(run, cohort, "nobody")

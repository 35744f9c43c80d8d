"""Every measure and curve against scikit-learn and lifelines, on NAFLD's real censoring and deaths."""

import json
from types import SimpleNamespace

import numpy as np
import pyarrow.csv as csv
import pyarrow.parquet as pq
import pytest
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import ehrprep
import toobert

FIGURES = "all"
DAYS = {"_24m": 731, "": 1827}


@pytest.fixture(scope="module")
def study(open_data, few_resamples, tmp_path_factory):
    """A student's own model, trained on the pretraining split and judged on the rest."""
    folder, data = tmp_path_factory.mktemp("nafld"), open_data / "nafld"
    columns = {"id": "id", "date": "days", "code": "event"}
    people = {"id": "id", "age": "age", "observed_until": "futime", "died": "status"}
    source = {
        "day_numbers_from": "2000-01-01",
        "events": {"files": str(data / "nafld3.csv.gz"), "system": "DIAGNOSIS", "columns": columns},
        "people": {"files": str(data / "nafld1.csv.gz"), "columns": people},
    }
    task = {
        "outcome": {"codes": {"DIAGNOSIS": ["diabetes"]}},
        "covariates": {"file": str(data / "nafld1.csv.gz"), "id": "id", "columns": ["bmi"]},
        "min_visits": 0,
        "horizon": {"index_date": "2000-01-01", "months": [24, 60]},
    }
    for name, content in (("source", source), ("diabetes", task)):
        (folder / f"{name}.yaml").write_text(json.dumps(content), encoding="utf-8")
    cohort = str(
        ehrprep.build_cohort(ehrprep.load_task(folder / "diabetes.yaml"), folder, folder / "cohort").folder
    )

    table = toobert.feature_matrix(cohort)
    is_judged = table.split != "pretrain"
    model = LogisticRegression().fit(
        table.matrix[~is_judged], table.labels[~is_judged], table.weights[~is_judged]
    )
    risks = model.predict_proba(table.matrix[is_judged])[:, 1].astype(float)
    scores = table.samples.filter(is_judged).to_pydict() | {"own": risks, "own_24m": risks / 3}
    results = toobert.evaluate(cohort, str(folder / "out"), scores=scores)
    rows = (
        pq.read_table(f"{cohort}/labelled.parquet")
        .to_pandas()
        .set_index("patient_id")
        .loc[scores["patient_id"]]
    )
    return SimpleNamespace(exact=folder / "out" / "exact", results=results, rows=rows, risks=risks)


@pytest.fixture(scope="module", params=DAYS)
def at(request, study):
    """Labels and weights at one horizon, from the days and kinds of event alone."""
    suffix, days, kinds = (
        request.param,
        study.rows["event_days"].to_numpy(),
        study.rows["event_kind"].to_numpy(),
    )
    is_censored = (kinds == "censored") & (days < DAYS[suffix])
    ends = np.minimum(days, DAYS[suffix])
    # On one day, events come before censoring.
    followed = KaplanMeierFitter().fit(ends + is_censored / 2, is_censored)
    is_known = ~is_censored
    return SimpleNamespace(
        suffix=suffix,
        labels=((kinds == "outcome") & (days <= DAYS[suffix]))[is_known],
        weights=1 / followed.survival_function_at_times(ends[is_known]).to_numpy(),
        risks=study.risks[is_known] / (3 if suffix else 1),
        ages=study.rows["age"].to_numpy()[is_known],
        model=(study.results["horizons"][0] if suffix else study.results)["models"]["own"],
        table=lambda name: csv.read_csv(study.exact / f"{name}{suffix}.csv").to_pandas(),
    )


def measures(labels, risks, weights):
    logits = logit(risks)
    return {
        "auc": reference.roc_auc_score(labels, risks, sample_weight=weights),
        "brier": reference.brier_score_loss(labels, risks, sample_weight=weights),
        "slope": LogisticRegression(C=np.inf, tol=1e-9).fit(logits[:, None], labels, weights).coef_[0, 0],
        "intercept": brentq(lambda shift: weights @ (labels - expit(logits + shift)), -5, 5),
    }


def values_of(auc, risk):
    return {"auc": auc["value"]} | {name: risk[name]["value"] for name in ("brier", "slope", "intercept")}


def test_measures(at):
    assert values_of(at.model["auc"], at.model["risk"]) == pytest.approx(
        measures(at.labels, at.risks, at.weights), abs=2e-5
    )
    precision = reference.average_precision_score(at.labels, at.risks, sample_weight=at.weights)
    assert at.model["auprc"]["value"] == pytest.approx(precision, abs=1e-5)
    assert at.model["risk"]["predicted"] == pytest.approx(np.average(at.risks, weights=at.weights), abs=1e-5)


def test_observed_risk_is_the_cumulative_incidence_with_death_competing(study, at):
    kinds = (
        study.rows["event_kind"].map({"outcome": 1, "death": 2, "censored": 0, "event_free": 0}).to_numpy()
    )
    # lifelines moves tied times at random, unless there are none.
    days = study.rows["event_days"].to_numpy() + (kinds == 0) / 2 + np.arange(len(kinds)) * 1e-6
    incidence = AalenJohansenFitter(calculate_variance=False).fit(days, kinds, 1).cumulative_density_
    assert at.model["risk"]["observed"] == pytest.approx(
        incidence.loc[: DAYS[at.suffix] + 0.4].iloc[-1, 0], abs=2e-6
    )
    assert at.labels.mean() > 1.05 * at.model["risk"]["observed"]


def test_roc_and_precision_recall_curves(at):
    curve = at.table("roc")
    rates, sensitivity, cuts = reference.roc_curve(
        at.labels, at.risks, sample_weight=at.weights, drop_intermediate=False
    )
    kept = np.isin(cuts, curve["threshold"])
    assert curve["false_positive_rate"].to_numpy() == pytest.approx(rates[kept], abs=1e-6)
    assert curve["sensitivity"].to_numpy() == pytest.approx(sensitivity[kept], abs=1e-6)
    assert reference.auc([0, *rates[kept]], [0, *sensitivity[kept]]) == pytest.approx(
        reference.auc(rates, sensitivity)
    )
    precision, _, cuts = reference.precision_recall_curve(at.labels, at.risks, sample_weight=at.weights)
    assert curve["ppv"].to_numpy() == pytest.approx(
        precision[:-1][np.isin(cuts, curve["threshold"])][::-1], abs=1e-6
    )


def by_confusion(at, threshold):
    cells = reference.confusion_matrix(
        at.labels, at.risks >= threshold, sample_weight=at.weights, normalize="all"
    )
    (cleared, false_alarms), (missed, hits) = cells
    odds = threshold / (1 - threshold)
    return {
        "threshold": threshold,
        "flagged": hits + false_alarms,
        "sensitivity": hits / (hits + missed),
        "specificity": cleared / (cleared + false_alarms),
        "ppv": hits / max(hits + false_alarms, 1e-12),
        "npv": cleared / max(cleared + missed, 1e-12),
        "net_benefit": hits - odds * false_alarms,
        "treat_all": hits + missed - odds * (false_alarms + cleared),
    }


def test_decision_curve_and_thresholds(study, at):
    rows = at.table("decision").drop(columns="model").to_dict("records")[::5]
    rows += [] if at.suffix else at.table("thresholds").to_dict("records")
    assert len(rows) >= (20 if at.suffix else 28)
    for row in rows:
        expected = by_confusion(at, row["threshold"])
        assert row == pytest.approx({key: expected[key] for key in row}, abs=2e-6)


def test_calibration_curve_and_groups(at):
    logits = logit(at.risks)
    knots = np.quantile(logits, (0.05, 0.35, 0.65, 0.95) if at.labels.sum() >= 100 else (0.1, 0.5, 0.9))
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

    def basis(values):
        inside = values.clip(knots[0], knots[-1])
        return spline(inside) + spline(inside, 1) * (values - inside)[:, None]

    fit = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    fit.fit(basis(logits), at.labels, at.weights)
    curve = at.table("calibration")
    expected = fit.predict_proba(basis(logit(curve["predicted"].to_numpy())))[:, 1]
    assert curve["observed"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert (curve["low"] < expected).all() and (expected < curve["high"]).all()

    groups = at.table("calibration_groups")
    ordered = np.split(np.argsort(at.risks, kind="stable"), groups["samples"].cumsum()[:-1])
    assert groups["observed"].tolist() == pytest.approx(
        [np.average(at.labels[rows], weights=at.weights[rows]) for rows in ordered], abs=1e-6
    )


@pytest.mark.parametrize("at", [""], indirect=True)
def test_subgroups(study, at):
    [group] = (group for group in study.results["subgroups"] if group["group"] == "50 to 64")
    rows = (at.ages >= 50) & (at.ages < 65)
    expected = measures(at.labels[rows], at.risks[rows], at.weights[rows])
    assert values_of(group["auc"]["own"], group["risk"]) == pytest.approx(expected, abs=2e-5)
    assert group["cases"] == at.labels[rows].sum()


def test_the_curves_that_may_leave_agree_with_the_exact_ones(study):
    public = json.loads((study.exact.parent / "metrics.json").read_bytes())["models"]["own"]
    fitted, exact = (
        np.array(list(public["curve"].values())),
        csv.read_csv(study.exact / "roc.csv").to_pandas(),
    )
    assert reference.auc(*fitted) == pytest.approx(study.results["models"]["own"]["auc"]["value"], abs=0.002)
    assert abs(np.interp(exact["false_positive_rate"], *fitted) - exact["sensitivity"]).max() < 0.1
    smooth, exact = public["risk"]["calibration_curve"], csv.read_csv(study.exact / "calibration.csv")
    assert smooth["observed"] == pytest.approx(
        np.interp(smooth["predicted"], exact["predicted"], exact["observed"]), abs=0.002
    )


def test_each_figure_is_saved_for_print_and_both_reports_say_what_is_predicted(study):
    for name in (
        "roc",
        "precision_recall",
        "calibration",
        "decision",
        "subgroups",
        "roc_24m",
        "decision_24m",
    ):
        assert (study.exact / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (study.exact / f"{name}.pdf").read_bytes()
        assert "<text" in (study.exact / f"{name}.svg").read_text("utf-8")
    for folder in (study.exact, study.exact.parent):
        page = (folder / "report.html").read_text("utf-8")
        assert all(words in page for words in ("DIABETES", "1 January 2000", "60 months", "At 24 months"))

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from toobert.evaluation.calibration import calibration_intercept, calibration_slope, fit_calibration
from toobert.evaluation.censoring import censoring_weights

HORIZON = 1000


def table_of(kinds, days, split="pretrain", index_days=0):
    columns = np.broadcast_arrays(kinds, days, split, np.int32(index_days))
    table = pa.table(dict(zip(("event_kind", "event_days", "split", "index_date"), columns, strict=True)))
    return table.set_column(3, "index_date", table["index_date"].cast(pa.date32()))


def follow(random, lost_after):
    """Outcome and death compete. Gives kinds, days, and the labels that full follow-up would show."""
    outcome, death = (np.ceil(random.exponential(scale, len(lost_after))) for scale in (3000, 2000))
    times = np.stack([outcome, death, np.full_like(outcome, HORIZON), lost_after])
    kinds = np.array(["outcome", "death", "event_free", "censored"])[times.argmin(0)]
    return kinds, times.min(0).astype(int), times[:3].argmin(0) == 0


def test_weights_worked_by_hand():
    # One of the three still followed after day 2 is lost then; the death on that day was seen.
    kinds = ["outcome", "death", "censored", "outcome", "event_free"]
    assert censoring_weights(table_of(kinds, [1, 2, 2, 5, 9])).tolist() == pytest.approx([1, 1, 0, 1.5, 1.5])


def test_weights_recover_the_risk_in_periods_with_different_censoring():
    random = np.random.default_rng(0)
    is_test = np.arange(40_000) % 2 == 1
    kinds, days, truth = follow(random, np.ceil(random.exponential(np.where(is_test, 600, 3000))))
    weights = censoring_weights(table_of(kinds, days, np.where(is_test, "test", "finetune")))
    for group in (is_test, ~is_test):
        assert np.average(kinds[group] == "outcome", weights=weights[group]) == pytest.approx(
            truth.mean(), 0.04
        )
    assert (kinds[is_test & (kinds != "censored")] == "outcome").mean() > 1.3 * truth.mean()
    assert weights[~is_test].tolist() == censoring_weights(table_of(kinds[~is_test], days[~is_test])).tolist()


def test_cases_indexed_too_late_to_have_controls_get_no_weight():
    random = np.random.default_rng(0)
    index_days = random.integers(2000, size=20_000)
    kinds, days, truth = follow(random, 2000 - index_days)
    weights = censoring_weights(table_of(kinds, days, index_days=index_days))
    assert (weights == (index_days <= 2000 - HORIZON)).all()
    assert np.average(kinds == "outcome", weights=weights) == pytest.approx(truth.mean(), 0.04)


def test_no_weights_where_nobody_reaches_the_horizon():
    assert not censoring_weights(table_of(["outcome", "death", "censored"], [1, 2, 3])).any()


def test_calibration_undoes_a_distortion_and_the_slope_measures_it():
    random = np.random.default_rng(0)
    true_logits = random.normal(-2, 1, 20_000)
    labels, weights = 1.0 * (random.random(20_000) < expit(true_logits)), 1 + random.random(20_000)
    distorted = 2 * true_logits + 1
    assert fit_calibration(distorted, labels, weights).score(distorted) == pytest.approx(
        expit(true_logits), abs=0.02
    )
    reference = LogisticRegression(C=np.inf, tol=1e-8).fit(distorted[:, None], labels, weights)
    slope, low, high = calibration_slope(expit(distorted), labels, weights)
    assert slope == pytest.approx(reference.coef_[0, 0], abs=1e-4)
    assert 0.45 < low < 0.5 < high < 0.55
    assert calibration_intercept(expit(true_logits + 1), labels, weights)[0] == pytest.approx(-1, abs=0.06)


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]])
def test_a_tiny_fold_neither_flips_nor_saturates_the_scores(labels):
    logits = np.array([-3.0, -1, 1, 3])
    risks = fit_calibration(logits, np.array(labels), np.ones(4)).score(logits)
    assert (np.diff(risks) > 0).all() and 1e-4 < risks.min() < risks.max() < 1 - 1e-4


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [1, 1, 0, 0]])
def test_the_slope_is_undefined_where_scores_separate_the_labels(labels):
    assert np.isnan(calibration_slope(np.array([0.1, 0.2, 0.3, 0.4]), np.array(labels), np.ones(4))).all()

"""When risks are called calibrated, and how many outcomes a narrower interval needs."""

import pytest

from toobert.evaluation.evidence import calibration_evidence, outcomes_needed


@pytest.mark.parametrize(
    ("intercept", "margin", "outcomes", "evidence"),
    [
        (0.05, 0.15, 200, "shown"),
        (0.05, 0.01, 9000, "shown"),
        (0, 0.5, 200, "unproven"),
        (0, 0.15, 99, "unproven"),
        (0.4, 0.3, 50, "refuted"),
    ],
)
def test_risks_are_called_calibrated_only_on_evidence(intercept, margin, outcomes, evidence):
    risk = {
        name: {"value": value, "low": value - margin, "high": value + margin}
        for name, value in (("intercept", intercept), ("slope", 1))
    }
    assert calibration_evidence(risk, (outcomes, 10_000)) == evidence


def test_half_the_margin_needs_four_times_the_outcomes():
    assert outcomes_needed({"auc": {"low": 0.6, "high": 0.8}}, 25)[0]["outcomes"] == 100

"""The planted risks. Each is a function of the record and of age, never of a hidden state."""

from dataclasses import dataclass

import numpy as np

YEAR = 365.25


@dataclass(frozen=True)
class Risk:
    """Terms of the log odds, by the names in conditions.csv."""

    per_decade: float
    # Counts once the code has been recorded.
    present: dict[str, float]
    # Counts in full on the day of the code, and halves with each year since.
    recent: dict[str, float]
    # Added when the latest of the first code precedes the latest of the second, subtracted when it follows.
    ordered: dict[tuple[str, str], float]

    @property
    def names(self) -> set[str]:
        return {*self.present, *self.recent, *(name for pair in self.ordered for name in pair)}


@dataclass(frozen=True)
class Strength:
    """Fits a risk to one source, whose records are longer or shorter than another's."""

    intercept: float
    presence: float
    order: float


RISKS = {
    "hf": Risk(
        per_decade=0.25,
        present={
            "hypertension": 0.6,
            "diabetes": 0.8,
            "atrial_fibrillation": 1.0,
            "coronary_disease": 0.9,
            "kidney_disease": 0.7,
            "copd": 0.6,
            "obesity": 0.6,
        },
        recent={"infarction": 1.2},
        ordered={
            ("chest_pain", "dyspnoea"): 1.2,
            ("nsaid", "oedema"): 1.0,
            ("pneumonia", "corticosteroid"): 0.7,
        },
    ),
    "ad": Risk(
        per_decade=0.35,
        present={
            "memory_complaint": 1.2,
            "mild_cognitive_disorder": 0.8,
            "depression": 0.8,
            "hearing_loss": 0.8,
            "stroke_sequelae": 0.6,
            "diabetes": 0.6,
        },
        recent={"stroke": 1.0},
        ordered={
            ("dizziness", "syncope"): 1.2,
            ("hypnotic", "anxiolytic"): 1.0,
            ("quinolone", "urinary_infection"): 0.7,
        },
    ),
    "pls": Risk(
        per_decade=0.15,
        present={
            "kidney_disease": 0.9,
            "diabetes": 0.7,
            "copd": 0.8,
            "atrial_fibrillation": 0.7,
            "obesity": 0.7,
            "metastases": 1.2,
            "hypertension": 0.5,
        },
        recent={"sepsis": 1.2},
        ordered={
            ("anaemia", "acute_kidney_injury"): 1.2,
            ("dehydration", "hyponatraemia"): 1.0,
            ("urinary_infection", "pneumonia"): 0.9,
        },
    ),
}
PLANTED = sorted(set().union(*(risk.names for risk in RISKS.values())))


def next_visit_risk(risk: Risk, strength: Strength, days_since: np.ndarray, age: np.ndarray) -> np.ndarray:
    """`days_since` is (patients, PLANTED): the time since each code was last recorded, infinite if never."""
    since = dict(zip(PLANTED, days_since.T, strict=True))
    seen = dict(zip(PLANTED, np.isfinite(days_since).T, strict=True))
    presence = sum(weight * seen[name] for name, weight in risk.present.items())
    recency = sum(weight * np.exp2(-since[name] / YEAR) for name, weight in risk.recent.items())
    order = sum(
        weight
        * (seen[first] & seen[then])
        * (1.0 * (since[first] > since[then]) - (since[first] < since[then]))
        for (first, then), weight in risk.ordered.items()
    )
    log_odds = strength.presence * (presence + recency) + strength.order * order
    return 1 / (1 + np.exp(-(strength.intercept + risk.per_decade * (age - 70) / 10 + log_odds)))

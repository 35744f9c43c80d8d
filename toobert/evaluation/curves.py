"""Curves from which no patient can be read.

An exact ROC curve takes a step for each patient, and so lists the labels in order of score. These
curves step over whole groups, and every point comes from rounded counts.
"""

from dataclasses import dataclass

import numpy as np

from ehrcommon.disclosure import Disclosure

RANKING_GROUPS = 40
CALIBRATION_GROUPS = 10
THRESHOLDS = 25

Curve = dict[str, list[float]]


@dataclass(frozen=True)
class Ranking:
    """One model's test patients with a known label, highest score first."""

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    disclosure: Disclosure

    @classmethod
    def of(
        cls, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, disclosure: Disclosure
    ) -> "Ranking":
        order = np.argsort(-scores, kind="stable")
        return cls(labels[order], scores[order], weights[order], disclosure)

    @property
    def smallest_group(self) -> int:
        """The lowest count that a report shows. Rounding would inflate a count just below it."""
        return self.disclosure.count(self.disclosure.hide_up_to + 1) or 0

    def shown(self, start: int, stop: int) -> np.ndarray:
        """Cases and controls in a stretch: weighted and rounded. NaN where their number is hidden."""
        weights, labels = self.weights[start:stop], self.labels[start:stop]
        sides = weights[labels == 1], weights[labels == 0]
        count = self.disclosure.count
        return np.array([count(len(side)) and count(round(side.sum())) for side in sides], dtype=float)

    def alarms(self, thresholds: np.ndarray) -> np.ndarray:
        """Cases and controls at or above each threshold: (2, thresholds), NaN where either are few."""
        flagged = np.searchsorted(-self.scores, -thresholds, "right")
        found = np.concatenate([[0], self.labels.cumsum()])[flagged]
        shown = np.reshape([self.shown(0, end) for end in flagged], (-1, 2)).T
        return np.where(np.minimum(found, flagged - found) >= self.smallest_group, shown, np.nan)

    def group_ends(self, most_groups: int) -> list[int]:
        """Every group holds at least `smallest_group` cases and as many controls. Ties stay together."""
        ends = np.flatnonzero(np.diff(self.scores, append=-np.inf)) + 1
        cases = self.labels.astype(np.int64).cumsum()[ends - 1]
        controls = ends - cases
        weighted = (self.labels * self.weights).cumsum(dtype=np.float64)[ends - 1]
        smallest, step = self.smallest_group, self.labels @ self.weights / most_groups
        chosen, before = [], np.zeros(3)
        while len(ends):
            enough = np.searchsorted(np.minimum(cases - before[0], controls - before[1])[:-1], smallest)
            # Whole tens of weighted cases, the rarer label as a rule, lose nothing to rounding.
            tens = np.ceil(max(step, weighted[enough] - before[2]) / 10)
            at = enough + np.searchsorted(weighted[enough:], before[2] + 10 * tens)
            if at == len(ends) or min(cases[-1] - cases[at], controls[-1] - controls[at]) < smallest:
                break
            chosen.append(int(ends[at]))
            before = np.array([cases[at], controls[at], weighted[at]])
        return [*chosen, len(self.scores)] if chosen else []


def ranking_curve(ranking: Ranking) -> Curve | None:
    """The points of the ROC and precision-recall curves. None if there are too few patients."""
    patients, smallest = len(ranking.scores), ranking.smallest_group
    # Steps are shortest among the highest scores, where the curves bend.
    ends = np.unique(np.linspace(0, 1, RANKING_GROUPS + 1) ** 2 * patients // smallest).astype(int) * smallest
    ends = ends[(ends > 0) & (ends <= patients - smallest)]
    alarms = ranking.alarms(np.unique([*ranking.scores[ends - 1], -np.inf])[::-1])
    cases, controls = alarms[:, ~np.isnan(alarms[0])]
    if len(cases) < 2:
        return None
    # Points that round to the same number of cases would draw a stair. The middle one is the truest.
    _, firsts, sizes = np.unique(cases[:-1], return_index=True, return_counts=True)
    kept = [*(firsts + (sizes - 1) // 2), -1]
    cases, controls = cases[kept], controls[kept]
    return _curve(
        sensitivity=cases / cases[-1],
        false_positive_rate=controls / controls[-1],
        precision=cases / (cases + controls),
    )


def calibration_curve(ranking: Ranking) -> Curve | None:
    if not (ends := ranking.group_ends(CALIBRATION_GROUPS)):
        return None
    starts = [0, *ends[:-1]]
    cases, controls = np.transpose([ranking.shown(*group) for group in zip(starts, ends, strict=True)])
    expected = np.add.reduceat(ranking.scores * ranking.weights, starts)
    return _curve(
        predicted=expected / np.add.reduceat(ranking.weights, starts), observed=cases / (cases + controls)
    )


def decision_curve(ranking: Ranking) -> Curve | None:
    """Net benefit of acting on risks above a threshold, up to four times the observed risk."""
    cases, controls = ranking.shown(0, len(ranking.scores))
    if not (cases > 0 and controls > 0):
        return None
    everyone = cases + controls
    thresholds = np.linspace(0, min(0.9, round(4 * cases / everyone, 2) + 0.01), THRESHOLDS + 1)[1:]
    alarms = ranking.alarms(thresholds)
    if not (is_shown := ~np.isnan(alarms[0])).any():
        return None
    true_alarms, false_alarms = alarms[:, is_shown]
    odds = (thresholds / (1 - thresholds))[is_shown]
    return _curve(
        threshold=thresholds[is_shown],
        net_benefit=(true_alarms - odds * false_alarms) / everyone,
        treat_all=(cases - odds * controls) / everyone,
    )


def _curve(**columns: np.ndarray) -> Curve:
    return {name: values.astype(np.float64).round(4).tolist() for name, values in columns.items()}

"""Inverse probability of censoring weights: patients with a known label stand in for the censored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def censoring_weights(labelled: pa.Table) -> np.ndarray:
    """One weight a row of a fixed-horizon cohort; 0 for a censored patient.

    Test patients are weighted apart from the rest. They then shape no training weight, and a
    temporal split, whose later patients are censored sooner, gets a curve for each period.
    """
    days = labelled["event_days"].to_numpy()
    is_censored = pc.equal(labelled["event_kind"], "censored").to_numpy()
    is_event_free = pc.equal(labelled["event_kind"], "event_free").to_numpy()
    index_days = labelled["index_date"].cast(pa.int32()).to_numpy()
    is_test = pc.equal(labelled["split"], "test").to_numpy()
    weights = np.zeros(len(labelled))
    for group in (np.flatnonzero(is_test), np.flatnonzero(~is_test)):
        if is_censored[group].any():
            group = group[
                _can_reach_horizon(index_days[group], days[group], is_censored[group], is_event_free[group])
            ]
        weights[group] = _kaplan_meier_weights(days[group], is_censored[group])
    return weights


def _can_reach_horizon(
    index_days: np.ndarray, days: np.ndarray, is_censored: np.ndarray, is_event_free: np.ndarray
) -> np.ndarray:
    """False for patients indexed so late that the source closes inside their horizon.

    None of them can be seen to stay well, so no weight can restore their controls. Keeping their
    cases would teach a model that a late index date, which a long history betrays, means illness.
    """
    last_days = index_days + days
    closing_day = last_days.max()
    if not is_event_free.any():
        return np.zeros(len(days), dtype=bool)
    if not (last_days[is_censored] == closing_day).any():
        return np.ones(len(days), dtype=bool)
    return index_days + days[is_event_free].min() <= closing_day


def _kaplan_meier_weights(days: np.ndarray, is_censored: np.ndarray) -> np.ndarray:
    """Death ends follow-up with a known label, like the outcome. On one day, events precede censoring."""
    _, day = np.unique(days, return_inverse=True)
    censored = np.bincount(day, weights=is_censored)
    followed_longer = len(days) - np.bincount(day).cumsum()
    stays = followed_longer / np.maximum(followed_longer + censored, 1)
    followed_until = np.concatenate([[1.0], stays.cumprod()])
    return ~is_censored / followed_until[day]

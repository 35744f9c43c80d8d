"""Time, age and sex as numbers of about unit size. No date enters, since a source may shift its dates."""

import torch
from torch import Tensor

from toobert.inputs.histories import YEAR, Histories

HALF_LIVES = (30, YEAR, 5 * YEAR)
VISIT_FACTS = 5 + len(HALF_LIVES)
PATIENT_FACTS = ("age", "age_squared", "age_unknown", "sex", "visits", "since_first", "since_last")
PERSON_FACTS = 4
CODE_FACTS = 4


def fading(days: Tensor, half_life: float) -> Tensor:
    return torch.exp2(-days / half_life)


def visit_facts(histories: Histories) -> Tensor:
    """(visits, `VISIT_FACTS`): age, sex, the time since the previous visit and the time to the index date."""
    days, patient = histories.days_before, histories.visit_patient
    age, is_first = histories.age[patient] - days / YEAR, histories.visit_number == 0
    gap = (days.roll(1) - days).masked_fill(is_first, YEAR)
    recency = [fading(days, half_life) for half_life in HALF_LIVES]
    return torch.column_stack([*_age(age), histories.sex[patient], _duration(gap), is_first, *recency])


def patient_facts(histories: Histories) -> Tensor:
    """(patients, `PATIENT_FACTS`): age, sex, the number of visits and the time since the first and last."""
    visits, days, none = histories.visit_counts, histories.days_before, torch.zeros_like(histories.age)
    since_first, since_last = (
        none.scatter_reduce(0, histories.visit_patient, days, end, include_self=False)
        for end in ("amax", "amin")
    )
    age, is_unknown = _age(histories.age)
    durations = _duration(since_first), _duration(since_last)
    return torch.column_stack([age, age.square(), is_unknown, histories.sex, visits.log1p() - 2, *durations])


def code_facts(histories: Histories, with_time: bool = True) -> Tensor:
    """(distinct codes, `CODE_FACTS`): 1, the log of its visits, and how lately the last of them was."""
    days = histories.days_before[histories.last_visit_of_codes]
    recency = (with_time * fading(days, half_life) for half_life in (90, 2 * YEAR))
    return torch.column_stack([torch.ones_like(days), histories.distinct_codes[2].bincount().log(), *recency])


def person_facts(histories: Histories) -> Tensor:
    """(patients, `PERSON_FACTS`): age, sex, and whether there is no visit."""
    return torch.column_stack([*_age(histories.age), histories.sex, histories.visit_counts == 0])


def _age(years: Tensor) -> tuple[Tensor, Tensor]:
    return ((years - 60) / 20).nan_to_num(), years.isnan()


def _duration(days: Tensor) -> Tensor:
    """0 for a year."""
    return ((days + 30) / (YEAR + 30)).log()

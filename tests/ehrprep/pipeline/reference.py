"""The next-visit rules in plain Python, one patient at a time, to check the SQL against."""

import calendar
import hashlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta


@dataclass
class Event:
    # Full, original codes such as ICD10/I509, and the tokens that they give.
    codes: tuple
    tokens: tuple
    day: date = None
    known: date = None


@dataclass
class Stay:
    admitted: datetime
    discharged: datetime
    events: list
    is_possible: bool = True


@dataclass
class Patient:
    stays: list = field(default_factory=list)
    # Outpatient contacts and dispensed drugs.
    events: list = field(default_factory=list)
    death: date = None


@dataclass
class Visit:
    first_day: date
    last_day: date
    events: list
    stay: Stay = None


def split_of(patient_id, seed=0):
    share = int(hashlib.md5(f"{seed}:split:{patient_id}".encode()).hexdigest()[:13], 16) / 2**52
    return "pretrain" if share < 0.7 else "finetune" if share < 0.9 else "test"


def months_later(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def merged(stays, touching_merges):
    result = []
    for stay in sorted(stays, key=lambda stay: stay.admitted):
        ends = max(stay.admitted, stay.discharged)
        last = result[-1] if result else None
        if last and (
            stay.admitted < last.discharged
            or stay.admitted == last.admitted
            or (touching_merges and stay.admitted == last.discharged)
        ):
            last.discharged = max(last.discharged, ends)
        else:
            result.append(last := Stay(stay.admitted, ends, []))
        last.events += stay.events
        last.is_possible &= stay.discharged >= stay.admitted
    return result


def visits_of(patient, is_register, window_months, removed=()):
    def kept(events):
        return [event for event in events if not matches(event, removed)]

    visits = []
    for stay in merged(patient.stays, touching_merges=is_register):
        first, last = stay.admitted.date(), stay.discharged.date()
        events = [Event(event.codes, event.tokens, first, last) for event in kept(stay.events)]
        visits.append(Visit(first, last, events, stay))
    if window_months is None:
        return visits
    windows = []
    for event in sorted(
        [*(e for visit in visits for e in visit.events), *kept(patient.events)], key=lambda e: e.day
    ):
        if not windows or event.day > windows[-1].last_day:
            windows.append(Visit(event.day, months_later(event.day, window_months) - timedelta(1), []))
        windows[-1].events.append(event)
    return windows


def matches(event, prefixes):
    return any(code.startswith(tuple(prefixes)) for code in event.codes)


def prefixes_of(lists):
    return [f"{system}/{code}" for system, codes in lists.items() for code in codes]


class Reference:
    def __init__(self, patients, task, is_register):
        self.patients, self.task, self.is_register = patients, task, is_register
        self.months = task.window_months if is_register and not task.outcome.long_stay_days else None
        counts = Counter(
            token
            for patient_id, patient in patients.items()
            if split_of(patient_id, task.seed) != "test"
            for visit in visits_of(patient, is_register, self.months)
            for token in {token for event in visit.events for token in event.tokens}
        )
        self.vocabulary = {token: count for token, count in counts.items() if count >= task.min_code_count}

    def listed(self, visits, known_by=date.max):
        """The visits that keep a token: first day, tokens, and the day by which all was over and known."""
        result = []
        for visit in visits:
            events = [e for e in visit.events if e.known <= known_by and self.vocabulary.keys() & e.tokens]
            if tokens := sorted(self.vocabulary.keys() & {token for e in events for token in e.tokens}):
                result.append((visit.first_day, tokens, max(visit.last_day, *(e.known for e in events))))
        return result

    def trajectory(self, patient_id):
        return self.listed(visits_of(self.patients[patient_id], self.is_register, self.months))

    def task_visits(self, patient_id):
        removed = prefixes_of({"ATC": self.task.removed_drugs})
        return visits_of(self.patients[patient_id], self.is_register, self.months, removed)

    def history(self, visits, target):
        return self.listed(visits[:target], visits[target].first_day - timedelta(self.months is not None))

    def decide(self, patient_id):
        """The label and the unmatched history, or the rule that excludes the patient and None."""
        task, patient, visits = self.task, self.patients[patient_id], self.task_visits(patient_id)

        def first_with(lists):
            prefixes = prefixes_of(lists)
            return next(
                (n for n, visit in enumerate(visits) if any(matches(e, prefixes) for e in visit.events)), None
            )

        if len(visits) < task.min_visits:
            return "too_few_visits", None
        onset, exclusion = first_with(task.outcome.codes), first_with(task.exclude_prior)
        label, target = int(onset is not None), len(visits) - 1 if onset is None else onset
        if task.outcome.long_stay_days:
            stay = visits[-1].stay
            if not stay.is_possible or stay.admitted.date() > (patient.death or date.max):
                return "impossible_last_stay", None
            label = int(stay.discharged - stay.admitted > timedelta(task.outcome.long_stay_days))
        if exclusion is not None and (onset is None or exclusion < onset):
            return "exclusion_code", None
        everything = [*patient.events, *(event for stay in patient.stays for event in stay.events)]
        if not label and any(
            matches(event, prefixes_of({"ATC": task.never_control_drugs})) for event in everything
        ):
            return "treated_control", None
        if history := self.history(visits, target):
            return label, history
        return "no_history" if onset is None else "prevalent", None

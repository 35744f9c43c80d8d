"""The rules in plain Python, one patient and one moment at a time, to check the SQL against."""

import calendar
import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from ehrcommon.tasks.phenotypes import Phenotype
from ehrcommon.tasks.values import as_list

DAY, TICK = timedelta(1), timedelta(microseconds=1)


@dataclass(eq=False)
class Stay:
    admitted: datetime
    discharged: datetime
    events: list
    is_possible: bool = True

    @property
    def over(self):
        return max(self.discharged, self.admitted + TICK)


@dataclass(frozen=True)
class Event:
    # Full, original codes such as ICD10/I509, and the tokens that they give.
    codes: tuple
    tokens: tuple
    day: date = None
    role: str = "secondary"
    returned: date = date.max
    stay: Stay = None

    @property
    def known(self):
        return self.stay.discharged.date() if self.stay else self.day

    @property
    def learned(self):
        return self.stay.over if self.stay else end_of(self.day)


@dataclass
class Patient:
    stays: list = field(default_factory=list)
    # Outpatient contacts, dispensed drugs and causes of death.
    events: list = field(default_factory=list)
    death: date = None
    birth: date = None
    sex: str = None
    enrolled: date = None
    emigrated: date = None


@dataclass
class Visit:
    first_day: date
    last_day: date
    events: list
    stay: Stay = None

    @property
    def just_before(self):
        return Moment(self.first_day - DAY, self.stay.admitted if self.stay else end_of(self.first_day - DAY))


@dataclass(frozen=True)
class Moment:
    last_day: date
    cut: datetime
    stay: Stay = None

    @classmethod
    def after(cls, day):
        return cls(day, end_of(day))

    @property
    def index_date(self):
        return self.cut.date()

    def has_passed(self, event):
        return event.stay.over <= self.cut if event.stay else event.day <= self.last_day

    def known(self, events):
        return [event for event in events if self.has_passed(event) and event.returned > self.last_day]


FOR_EVER = Moment(date.max - DAY, datetime.max)


def end_of(day):
    return datetime.combine(day, time.max)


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


def is_listed(event, lists):
    def covers(listed, code):
        low, _, high = listed.partition("-")
        return low <= code[: len(low)] and code[: len(high or low)] <= (high or low)

    return any(
        covers(listed, code)
        for system, _, code in (full.partition("/") for full in event.codes)
        for listed in lists.get(system, ())
    )


class Phenotypes:
    def __init__(self, named):
        self.named = named

    def matches(self, part, event):
        is_placed = event.role == "drug" or event.role in part.sources
        return is_placed and is_listed(event, part.codes) and not is_listed(event, part.excepted)

    def is_met(self, part, events):
        if part.phenotype:
            return self.is_met(self.named[part.phenotype], events)
        if part.codes:
            days = {event.day for event in events if self.matches(part, event)}
            return len(days) >= part.at_least and (max(days) - min(days)).days >= part.days_apart
        return (any if part.any else all)(self.is_met(inner, events) for inner in part.any + part.all)

    def occurrences(self, part, events):
        if part.phenotype:
            return self.occurrences(self.named[part.phenotype], events)

        def standing(others, event):
            return [each for each in others if each.learned <= event.learned and each.returned > event.known]

        if part.codes:
            own = [event for event in events if self.matches(part, event) and event.returned > event.known]
            return [event for event in own if self.is_met(part, standing(own, event))]
        found = [self.occurrences(inner, events) for inner in part.any + part.all]
        return [
            event for each in found for event in each if part.any or all(standing(o, event) for o in found)
        ]


def short_form(codes, sources=("main", "secondary")):
    return Phenotype.model_construct(codes=codes, sources=sources)


def swap(event):
    return replace(event, role={"main": "secondary", "secondary": "main"}.get(event.role, event.role))


class Record:
    """One patient, as one task sees them."""

    def __init__(self, patient, task, is_register):
        self.patient, self.task = patient, task
        self.months = task.window_months if is_register and not task.outcome.long_stay_days else None
        self.stays = merged(patient.stays, touching_merges=is_register)
        in_stays = [
            replace(e, day=stay.admitted.date(), stay=stay) for stay in self.stays for e in stay.events
        ]
        self.events = [*in_stays, *patient.events]
        self.phenotypes, outcome = Phenotypes(task.phenotypes), task.outcome
        self.outcomes = self.found(Phenotype.model_construct(phenotype=outcome.phenotype))
        self.outcomes += self.found(short_form(outcome.codes, outcome.sources))
        self.exclusions = self.found(short_form(task.exclude_prior))
        uncounted = (
            [] if outcome.recurrent else [s for s in ("main", "secondary") if s not in outcome.sources]
        )
        self.exclusions += [e for e in self.found(short_form(outcome.codes, uncounted)) if e.role != "drug"]
        if outcome.phenotype and not outcome.recurrent:
            swapped = self.phenotypes.occurrences(
                task.phenotypes[outcome.phenotype], [*map(swap, self.events)]
            )
            self.exclusions += [event for event in map(swap, swapped) if event not in self.outcomes]
        self.treatments = self.found(short_form({"ATC": task.never_control_drugs}))

    def found(self, phenotype):
        return self.phenotypes.occurrences(phenotype, self.events)

    def visits(self, events, for_the_task=True):
        removed = {"ATC": self.task.removed_drugs * for_the_task}
        events = [e for e in events if e.tokens and e.returned > e.day and not is_listed(e, removed)]
        if self.months is None:
            return [
                Visit(
                    stay.admitted.date(), stay.discharged.date(), [e for e in events if e.stay is stay], stay
                )
                for stay in self.stays
            ]
        windows = []
        for event in sorted(events, key=lambda event: event.day):
            if not windows or event.day > windows[-1].last_day:
                windows.append(Visit(event.day, months_later(event.day, self.months) - DAY, []))
            windows[-1].events.append(event)
        return windows

    def observed_from(self):
        days = [*(event.day for event in self.events), *(stay.admitted.date() for stay in self.stays)]
        return self.patient.enrolled or min(days, default=date.max)

    def is_observed(self, day):
        return (self.patient.enrolled or day) <= day <= (self.patient.emigrated or day)

    def first_own_rule(self, moment, index_date):
        for kind, rules in (("include", self.task.include), ("exclude", self.task.exclude)):
            for number, rule in enumerate(rules, 1):
                since = date.min if rule.within_days is None else index_date - timedelta(rule.within_days)
                events = [event for event in moment.known(self.events) if event.known >= since]
                named = Phenotype.model_construct(phenotype=rule.has)
                is_met = self.phenotypes.is_met(named, events) if rule.has else self.patient.sex == rule.sex
                if is_met != (kind == "include"):
                    return f"{kind}_{number}"
        return None


@dataclass
class Sample:
    # None for one that is included.
    rule: str
    index_date: date = None
    history: list = None
    label: int = None
    event_kind: str = None
    event_days: int = None


def first_of(**rules):
    return next((holds if isinstance(holds, str) else rule for rule, holds in rules.items() if holds), None)


def index_before(record, visits, number):
    start = visits[number].just_before
    ended = [stay.discharged.date() for stay in record.stays if stay.over <= start.cut]
    index_date = max([visits[number - 1].last_day, *ended])
    return index_date, Moment(min(index_date, start.last_day), min(end_of(index_date), start.cut))


def could_bring(record, visits, number, event):
    if number == len(visits) or index_before(record, visits, number)[1].has_passed(event):
        return False
    target = visits[number]
    end = Moment(target.last_day, target.stay.over) if target.stay else None
    return event.returned > target.last_day and (
        end.has_passed(event) if end else event.day <= target.last_day
    )


class Reference:
    """The source covers `starts` to `ends`, and its drugs begin on `drugs_start`."""

    def __init__(self, patients, task, is_register, starts=date.min, ends=date.max, drugs_start=None):
        self.task, self.starts, self.ends, self.drugs_start = task, starts, ends, drugs_start or starts
        self.records = {key: Record(patient, task, is_register) for key, patient in patients.items()}
        self.moments = {key: self.moments_of(record) for key, record in self.records.items() if task.horizon}
        counts = Counter(
            token
            for key in patients
            if split_of(key, task.seed) != "test"
            for visit in self.pretraining_visits(key)
            for token in {token for event in visit.events for token in event.tokens}
        )
        self.vocabulary = {token: count for token, count in counts.items() if count >= task.min_code_count}

    def pretraining_visits(self, key):
        record, last = self.records[key], self.moments.get(key, [FOR_EVER])[-1:]
        return record.visits(last[0].known(record.events), for_the_task=False) if last else []

    def listed(self, visits, moment=None):
        """The first day and tokens of each visit that keeps a token."""
        events = (moment.known(visit.events) if moment else visit.events for visit in visits)
        tokens = (
            self.vocabulary.keys() & {token for event in known for token in event.tokens} for known in events
        )
        return [(visit.first_day, sorted(kept)) for visit, kept in zip(visits, tokens, strict=True) if kept]

    def samples(self, key):
        record = self.records[key]
        if self.task.horizon:
            return [self.at_index(record, moment) for moment in self.moments[key]] or [
                Sample("no_index_date")
            ]
        if self.task.matching == "paper":
            return [self.as_in_the_paper(record)]
        visits = record.visits(record.events)
        counts_deaths = "cause_of_death" in self.task.outcome.sources
        if counts_deaths and visits and (death := record.patient.death or date.min) > visits[-1].last_day:
            visits.append(Visit(death, death, []))
        return [self.before(record, visits, target) for target in range(1, len(visits))] or [
            Sample("too_few_visits")
        ]

    def is_long(self, stay):
        return int(stay.discharged - stay.admitted > timedelta(self.task.outcome.long_stay_days))

    def before(self, record, visits, number):
        task, target, start = self.task, visits[number], visits[number].just_before
        index_date, moment = index_before(record, visits, number)
        history = self.listed(visits[:number], moment)
        if is_about_stays := task.outcome.long_stay_days is not None:
            label = self.is_long(target.stay)
        else:
            label = int(
                any(
                    could_bring(record, visits, number, event)
                    and not could_bring(record, visits, number + 1, event)
                    for event in record.outcomes
                )
            )
        rule = first_of(
            too_few_visits=number + 1 < task.min_visits,
            outside_records=not is_about_stays and not self.starts <= target.first_day <= self.ends,
            impossible_stay=is_about_stays and not is_possible(target.stay, record.patient),
            own=record.first_own_rule(moment, index_date),
            prevalent=not task.outcome.recurrent and bool(moment.known(record.outcomes)),
            exclusion_code=bool(start.known(record.exclusions)),
            treated_control=bool(start.known(record.treatments)),
            no_history=not history,
        )
        return Sample(rule, index_date, history, label)

    def as_in_the_paper(self, record):
        """Before histories are cut to the cases' mean length."""
        task, visits = self.task, record.visits(FOR_EVER.known(record.events))
        if len(visits) < task.min_visits:
            return Sample("too_few_visits")

        def first_with(events):
            return next((n for n, visit in enumerate(visits) if any(e in events for e in visit.events)), None)

        onset, exclusion = first_with(record.outcomes), first_with(record.exclusions)
        label, target = int(onset is not None), len(visits) - 1 if onset is None else onset
        if task.outcome.long_stay_days:
            label = self.is_long(visits[-1].stay)
        moment = visits[target].just_before
        history = self.listed(visits[:target], moment)
        rule = first_of(
            impossible_last_stay=task.outcome.long_stay_days
            and not is_possible(visits[-1].stay, record.patient),
            exclusion_code=exclusion is not None and (onset is None or exclusion < onset),
            treated_control=not label and bool(FOR_EVER.known(record.treatments)),
            prevalent=not history and onset is not None,
            no_history=not history,
        )
        ends = [
            max(visit.last_day, event.known)
            for visit in visits[:target]
            for event in moment.known(visit.events)
            if self.vocabulary.keys() & event.tokens
        ]
        return Sample(rule, max(ends, default=None), history, label)

    def moments_of(self, record):
        horizon, birth = self.task.horizon, record.patient.birth
        if horizon.index_event:
            return self.new_events(record)
        if not horizon.index_visit:
            days = as_list(horizon.index_date) or [
                months_later(birth, 12 * age) for age in as_list(horizon.index_age)
            ]
            return [Moment.after(day) for day in days]
        stays = (
            record.stays if horizon.index_visit == "every" else record.stays[horizon.index_visit - 1 :][:1]
        )
        if horizon.index_at == "admission":
            return [Moment(stay.admitted.date() - DAY, stay.admitted, stay) for stay in stays]
        return [Moment(stay.discharged.date(), stay.over, stay) for stay in stays if stay.is_possible]

    def new_events(self, record):
        horizon, moments = self.task.horizon, {}
        events = record.found(Phenotype.model_construct(phenotype=horizon.index_event))
        has_drugs = "ATC" in str(self.task.clauses()[horizon.index_event])
        covered_from = max(record.observed_from(), self.drugs_start if has_drugs else self.starts)
        for event in sorted(events, key=lambda event: event.learned):
            day, clean_from = event.known, event.known - timedelta(horizon.clean_days)
            is_clean = not any(clean_from <= other.known < day < other.returned for other in events)
            if is_clean and (
                not horizon.clean_days or (covered_from <= clean_from and record.is_observed(day))
            ):
                moments.setdefault(day, Moment(day, event.learned))
        return list(moments.values())[: None if horizon.every else 1]

    def at_index(self, record, moment):
        task, horizon, patient, day = self.task, self.task.horizon, record.patient, moment.index_date
        visits = record.visits(moment.known(record.events))
        visits = [visit for visit in visits if not visit.stay or visit.stay.over <= moment.cut]
        history, followed_until = self.listed(visits), min(self.ends, patient.emigrated or date.max)
        kind, ending = self.ending(record, moment, followed_until)
        age = patient.birth and max(n for n in range(130) if months_later(patient.birth, 12 * n) <= day)
        washed_from = months_later(day, -horizon.washout_months)
        rule = first_of(
            dead=(patient.death or date.max) <= moment.last_day,
            not_observed=not record.is_observed(day),
            before_records=day + DAY < self.starts,
            age_limits=horizon.min_age is not None and age < horizon.min_age,
            too_few_visits=len(visits) < task.min_visits,
            washout=horizon.washout_months and record.observed_from() > washed_from,
            own=record.first_own_rule(moment, day),
            prevalent=not task.outcome.recurrent and bool(moment.known(record.outcomes)),
            exclusion_code=bool(moment.known(record.exclusions)),
            treated_control=bool(moment.known(record.treatments)),
            no_history=task.min_visits and not history,
            no_follow_up=followed_until < day,
            outcome_in_gap=horizon.gap_days and kind == "outcome" and (ending - day).days <= horizon.gap_days,
        )
        label = {"outcome": 1, "censored": None}.get(kind, 0)
        return Sample(rule, day, history, label, kind, max((ending - day).days, 0))

    def ending(self, record, moment, followed_until):
        horizon, outcome, death = self.task.horizon, self.task.outcome, record.patient.death or date.max
        last_day = months_later(moment.index_date, horizon.longest_months) + timedelta(horizon.longest_days)
        closes = datetime.max
        if horizon.until:
            last_day, closes = moment.stay.discharged.date(), moment.stay.over
            if not moment.stay.is_possible and death >= last_day:
                return "censored", last_day
        onsets = [
            event.known if event.stay and event.stay.admitted < moment.cut else event.day
            for event in record.outcomes
            if not moment.has_passed(event)
            and event.returned > last_day
            and (not event.stay or event.stay.over <= closes)
        ]
        if outcome.readmission:
            onsets = [
                s.admitted.date() for s in record.stays if s.admitted >= moment.cut and s is not moment.stay
            ]
        endings = {
            "outcome": death if outcome.death else min(onsets, default=date.max),
            "death": death,
            "event_free": last_day,
            "censored": followed_until,
        }
        return min(endings.items(), key=lambda ending: ending[1])


def is_possible(stay, patient):
    return stay.is_possible and stay.admitted.date() <= (patient.death or date.max)

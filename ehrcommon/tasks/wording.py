"""A task's rules in plain words, for flow charts, methods paragraphs and reports."""

import re
from collections.abc import Mapping, Sequence
from datetime import date

from ehrcommon.tasks.code_lists import DIAGNOSIS_SYSTEMS
from ehrcommon.tasks.horizon import Horizon
from ehrcommon.tasks.phenotypes import Phenotype
from ehrcommon.tasks.task import Outcome, Rule
from ehrcommon.tasks.values import as_list

_MOST_CODES_NAMED = 30
_POSITIONS = {
    "main": "a main diagnosis",
    "secondary": "a secondary diagnosis",
    "cause_of_death": "a cause of death",
}


def listed(items: Sequence[object], word: str = "or") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def first_few(items: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return listed([*items[:most], *[f"{len(items) - most:,} more"] * (len(items) > most)], "and")


def several(amounts: float | Sequence[float], unit: str) -> str:
    """`1 day`, or `12, 36 and 60 months`."""
    values = list(amounts) if isinstance(amounts, Sequence) else [amounts]
    return f"{listed([f'{value:g}' for value in values], 'and')} {unit}{'s' * (values != [1])}"


def day(value: date) -> str:
    return f"{value.day} {value:%B %Y}"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def code_lists(lists: Mapping[str, Sequence[str]]) -> str:
    def named(system: str, codes: Sequence[str]) -> str:
        more = f" and {len(codes) - _MOST_CODES_NAMED:,} more" * (len(codes) > _MOST_CODES_NAMED)
        title = "OMOP concept" if system == "OMOP" else re.sub(r"^ICD(\d+)$", r"ICD-\1", system)
        return f"{title} {', '.join(codes[:_MOST_CODES_NAMED])}{more}"

    return "; ".join(named(system, codes) for system, codes in lists.items())


def definition(phenotype: Phenotype, is_nested: bool = False) -> str:
    if phenotype.phenotype:
        return spoken(phenotype.phenotype)
    if not phenotype.codes:
        parts = [definition(part, True) for part in phenotype.any + phenotype.all]
        joined = (", or " if phenotype.any else ", and also ").join(parts)
        return f"({joined})" if is_nested and len(parts) > 1 else joined
    limits = [
        f"{side} {limit:g}"
        for side, limit in (("above", phenotype.above), ("below", phenotype.below))
        if limit is not None
    ]
    words = [
        "a record" if phenotype.needs_one_record else "records",
        f"of {code_lists(phenotype.codes)}",
        phenotype.excepted and f"(except {code_lists(phenotype.excepted)})",
        limits and f"with a value {' and '.join(limits)}",
        phenotype.unit and f"in {listed([unit or 'no stated unit' for unit in phenotype.unit])}",
        set(phenotype.sources) != {"main", "secondary"} and f"as {_positions(phenotype.sources)}",
        not phenotype.needs_one_record and f"on at least {max(phenotype.at_least, 2)} different days",
        phenotype.days_apart and f"spanning at least {several(phenotype.days_apart, 'day')}",
    ]
    return " ".join(word for word in words if isinstance(word, str))


def _positions(sources: Sequence[str]) -> str:
    return listed([name for position, name in _POSITIONS.items() if position in sources])


def outcome(outcome: Outcome | None) -> str:
    if outcome is None:
        return "the label in the study's own table"
    if outcome.long_stay_days:
        return f"a stay of more than {several(outcome.long_stay_days, 'day')}"
    if outcome.death or outcome.readmission:
        return "death from any cause" if outcome.death else "a new hospital admission"
    which = "next" if outcome.recurrent else "first"
    if outcome.phenotype:
        return f"the {which} occurrence of {spoken(outcome.phenotype)}"
    ways = []
    if outcome.codes:
        has_positions = {*outcome.codes} & {*DIAGNOSIS_SYSTEMS} and {*outcome.sources} & {*_POSITIONS}
        where = f", as {_positions(outcome.sources)}," if has_positions else ""
        what = "mapped four-character code" if outcome.on_tokens else "code"
        ways.append(f"the {which} record{where} of a {what} in or under {code_lists(outcome.codes)}")
    if outcome.confirmed_cases:
        ways.append("an entry in a table of confirmed cases")
    return ", or ".join(ways)


def rule(rule: Rule, is_met: bool) -> str:
    """Completes "patients ...", for those who meet an inclusion or exclusion rule, or those who do not."""
    if not rule.has:
        return f"who are {'' if is_met else 'not known to be '}{'women' if rule.sex == 'F' else 'men'}"
    when = "by the index date" if rule.within_days is None else "on the index date"
    before = f" or in the {several(rule.within_days, 'day')} before" if rule.within_days else ""
    return f"{'with' if is_met else 'without'} {spoken(rule.has)} {when}{before}"


def index_date(horizon: Horizon) -> str:
    """Completes "The index date was ..."."""
    if dates := as_list(horizon.index_date):
        return "each of " * (len(dates) > 1) + listed([day(each) for each in dates], "and")
    if ages := as_list(horizon.index_age):
        return f"the day on which the patient turned {listed(ages)}"
    if number := horizon.index_visit:
        stays = {"every": "each hospital stay", 1: "the patient's first hospital stay"}
        event = "admission to" if horizon.index_at == "admission" else "discharge from"
        return f"the day of {event} " + stays.get(number, f"the patient's hospital stay number {number}")
    if horizon.index_event:
        return f"the day of {'each' if horizon.every else 'the first'} {index_event(horizon)}"
    return "given by the study's own table"


def index_event(horizon: Horizon) -> str:
    clean = f" after {several(horizon.clean_days, 'day')} of observation without one"
    return f"record of {spoken(horizon.index_event or '')}{clean * bool(horizon.clean_days)}"


def length(horizon: Horizon) -> str | None:
    """Completes "Patients were followed ...". The study's own labels need have no horizon."""
    if horizon.until:
        return "until discharge"
    amounts, unit = (horizon.months, "month") if horizon.months else (horizon.days, "day")
    return f"for {several(amounts, unit)} from the index date" if amounts else None

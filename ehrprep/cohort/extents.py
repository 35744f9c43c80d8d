"""When a stream of records begins and ends, in a way that stray dates and thin tails cannot move."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain, groupby, pairwise
from statistics import median

# Of the usual number of records a month. A register often starts small, and ends with late reports.
_THIN_START, _THIN_END = 1 / 20, 1 / 4
# With fewer records than this in a usual month, a thin one may be chance.
_STEADY_MONTH = 20
_MONTHS_REMEMBERED = 12
_DAYS_REMEMBERED = 10
_ODDS_AGAINST_CHANCE = 500
_STRAY_SHARE = 0.02
_FOR_EVER = 1_000_000
# A gap lasts this many months, with under this share of the usual records, and lacks this many in all.
_GAP_MONTHS, _GAP_SHARE, _GAP_RECORDS = 3, 1 / 10, 50


@dataclass(frozen=True)
class Edge:
    """The outermost day with a usual number of records, as an ordinal."""

    day: int
    # A silence of this many days beyond it could still be chance.
    slack: int
    # The usual distance between days with records, which is a month where records are dated by the month.
    step: int


@dataclass(frozen=True)
class Extent:
    first: Edge
    last: Edge
    # The end of even a thin tail.
    last_trace: Edge
    # The first and last day of each stretch in between from which records are plainly missing.
    gaps: tuple[tuple[date, date], ...]

    @classmethod
    def of(cls, records: Mapping[date, int]) -> "Extent":
        latest = max(date.today(), min(records))
        counts = {day.toordinal(): rows for day, rows in records.items() if day <= latest}
        days = sorted(counts)
        months = {day.toordinal(): (day.year, day.month) for day in records}
        by_month = [[*own] for _, own in groupby(days, months.__getitem__)]
        backwards = [own[::-1] for own in reversed(by_month)]
        first = _edge(backwards, counts, _THIN_START)
        last, last_trace = (_edge(by_month, counts, share) for share in (_THIN_END, _THIN_START))
        sizes: Counter[int] = Counter()
        for day in (day for day in days if first.day <= day <= last.day):
            sizes[12 * months[day][0] + months[day][1] - 1] += counts[day]
        return cls(first, last, last_trace, tuple(_gaps(sizes)))


def _gaps(sizes: Counter[int]) -> Iterator[tuple[date, date]]:
    """Months count from the year 0. By the median on each side, the time between surveys is no gap."""
    usual: list[int] = []
    month, last = min(sizes, default=0), max(sizes, default=0)
    while month <= last:
        before, end = median(usual[-_MONTHS_REMEMBERED:] or [0]), month
        while end <= last and sizes[end] < _GAP_SHARE * before:
            end += 1
        after = [sizes[later] for later in range(end, min(end + _MONTHS_REMEMBERED, last + 1))]
        is_long = min(len(usual), end - month, len(after)) >= _GAP_MONTHS
        if is_long and min(before, median(after)) * (end - month) >= _GAP_RECORDS:
            yield _first_day(month), _first_day(end) - timedelta(1)
            month = end
        else:
            usual.append(sizes[month])
            month += 1


def _first_day(month: int) -> date:
    return date(month // 12, month % 12 + 1, 1)


def _edge(months: list[list[int]], counts: Mapping[int, int], thin: float) -> Edge:
    """The `months`, and the days in each, run towards the edge that is sought."""
    days = _without_strays(_without_thin_months(months, counts, thin), counts)
    gaps = _last_gaps(days)
    return Edge(days[-1], _slack(gaps), round(median(gaps or [1])))


def _without_thin_months(months: list[list[int]], counts: Mapping[int, int], thin: float) -> list[int]:
    """Walks outwards from the middle record. Only months that were not thin set what is usual."""
    days, sizes = [*chain(*months)], [sum(map(counts.__getitem__, own)) for own in months]
    usual: list[int] = []
    kept, passed, half = days[0], 0, sum(sizes) / 2
    for own, rows in zip(months, sizes, strict=True):
        level = median(usual[-_MONTHS_REMEMBERED:] or [0])
        # The month in which the records stop is only partly filled.
        share_of_month = min(abs(own[-1] - kept) / 30, 1)
        if passed < half or level < _STEADY_MONTH or rows >= thin * level * share_of_month:
            usual.append(rows)
            kept = own[-1]
        passed += rows
    return days[: days.index(kept) + 1]


def _without_strays(days: list[int], counts: Mapping[int, int]) -> list[int]:
    """A few records that lie years beyond the rest, in a stream too sparse to have thin months."""
    beyond = sum(map(counts.__getitem__, days))
    few = max(_STRAY_SHARE * beyond, 1)
    for number, (day, following) in enumerate(pairwise(days), 1):
        beyond -= counts[day]
        if beyond <= few and abs(following - day) > max(366, 5 * _slack(_last_gaps(days[:number]))):
            return days[:number]
    return days


def _last_gaps(days: list[int]) -> list[int]:
    return [abs(later - earlier) for earlier, later in pairwise(days[-_DAYS_REMEMBERED:])]


def _slack(gaps: list[int]) -> int:
    """In a steady stream, a gap exceeds c times the sum of the last k with a chance of (1 + c) ** -k."""
    return round(sum(gaps) * (_ODDS_AGAINST_CHANCE ** (1 / len(gaps)) - 1)) if gaps else _FOR_EVER

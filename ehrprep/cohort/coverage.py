"""The period that each kind of record in each table covers, and so when an outcome would have been seen."""

from calendar import monthrange
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.manifest import Period
from ehrcommon.tasks.code_lists import DIAGNOSIS_SYSTEMS
from ehrprep.cohort.extents import Extent
from ehrprep.sources.layout import Source
from ehrprep.sources.settings import FILE_NAME

# A role, and a coding system where the role has several.
Showing = Collection[tuple[str, str | None]]
DEATHS, STAYS = [("death", None)], [("stay", None)]
_KINDS = {
    "drug": "drugs",
    "procedure": "procedures",
    "lab": "results",
    "stay": "stays",
    "death": "deaths",
    "cause_of_death": "causes of death",
}
# These come seldom, so the last one says little about when their table ends.
_SPARSE_KINDS = ("deaths", "causes of death")
# Those still in hospital when a delivery is made are not in it, and some records are dated by the month.
_DAYS_OF_GRACE = 92
_DAYS_OF_A_MONTH = 31


@dataclass(frozen=True)
class Stream:
    table: str
    kind: str
    extent: Extent
    records: int


class Coverage:
    """`periods_end` is the end of the patients' own periods of observation, where most have one."""

    def __init__(self, source: Source, record_days: pl.DataFrame, periods_end: date | None) -> None:
        self.source, self.periods_end = source, periods_end
        names = pl.Series([item.name for item in source.inputs], dtype=pl.String)
        role, table = pl.col("role"), pl.col("table")
        # Every table of deaths lists the same deaths, so they form one stream.
        self.days = (
            record_days.with_columns(table=names.gather(record_days["input"]))
            .filter(role != "confirmed")
            .with_columns(
                table=pl.when(role == "death")
                .then(table.filter(role == "death").mode().min())
                .otherwise(table)
            )
            .partition_by("table", "role", "system", as_dict=True)
        )
        self._streams: dict[object, Stream] = {}
        self.layouts = {item.name: item.layout.name for item in source.inputs}
        for setting in ("follow_up_start", "follow_up_end"):
            stated = getattr(source.settings, setting)
            if isinstance(stated, dict) and (
                unknown := stated.keys() - {*self.layouts, *self.layouts.values()}
            ):
                raise UserError(
                    f"{FILE_NAME}: {setting} names {min(unknown)}, which is not in this source. "
                    f"Its tables are {', '.join(self.layouts)}."
                )

    def streams(self, showing: Showing | None = None) -> list[Stream]:
        parts: defaultdict[tuple[str, str], tuple[tuple[str, ...], ...]] = defaultdict(tuple)
        for table, role, system in self.days:
            if showing is None or (role, system) in showing:
                parts[table, _kind(role, system)] += ((table, role, system),)
        for key, own in parts.items():
            if own not in self._streams:
                days = pl.concat(self.days[part] for part in own).group_by("day").agg(pl.sum("rows"))
                self._streams[own] = Stream(*key, Extent.of(dict(days.rows())), int(days["rows"].sum()))
        return [self._streams[parts[key]] for key in sorted(parts)]

    @cached_property
    def every_stream(self) -> list[Stream]:
        return self.streams()

    @cached_property
    def reach(self) -> date | None:
        """The last day that any part of the source covers."""
        ends = [
            self.stated_end(each.table) or date.fromordinal(each.extent.last.day)
            for each in self.every_stream
        ]
        return max(filter(None, [*ends, self.periods_end]), default=None)

    def stated_end(self, table: str | None = None) -> date | None:
        stated = self.source.settings.follow_up_end
        if isinstance(stated, dict) and self.source.traits.follow_up != "tables":
            return self._stated(stated, table) or min(stated.values(), default=None)
        return self._stated(stated, table)

    def _stated(self, stated: object, table: str | None) -> date | None:
        if isinstance(stated, Mapping):
            return stated.get(table) or stated.get(self.layouts.get(table or ""))
        return stated if isinstance(stated, date) else None

    def stated_start(self, table: str) -> date | None:
        return self._stated(self.source.settings.follow_up_start, table)

    def earliest_start(self, stream: Stream) -> date:
        """A stream may have been kept for some time before its first record, above all a sparse one."""
        first = stream.extent.first
        return self.stated_start(stream.table) or date.fromordinal(max(first.day - first.slack, 1))

    def start(self, stream: Stream) -> date:
        """A dense stream's first record dates its start to the day."""
        first = stream.extent.first
        if first.slack > _DAYS_OF_A_MONTH or self.stated_start(stream.table):
            return self.earliest_start(stream)
        return date.fromordinal(first.day)

    def start_of_every_kind(self, streams: list[Stream]) -> date | None:
        """From when each of their kinds of record is kept, so that an absence counts."""
        starts: dict[str, date] = {}
        for stream in streams:
            starts[stream.kind] = min(self.start(stream), starts.get(stream.kind, date.max))
        return max(starts.values(), default=None)

    def early_end(self, stream: Stream) -> date | None:
        """A stream's end, if it plainly stops before the source does."""
        last = stream.extent.last
        if not self.reach or self.reach.toordinal() - last.day <= last.slack:
            return None
        day = date.fromordinal(last.day)
        is_by_month = last.step >= _DAYS_OF_A_MONTH / 2
        return day.replace(day=monthrange(day.year, day.month)[1]) if is_by_month else day

    def is_contradicted(self, stream: Stream) -> bool:
        stated, trace = self.stated_end(stream.table), stream.extent.last_trace
        return stated is not None and stated.toordinal() - trace.day > max(trace.slack, _DAYS_OF_GRACE)

    def end(self, stream: Stream) -> date:
        stated = None if self.is_contradicted(stream) else self.stated_end(stream.table)
        lasts = self.reach if self.periods_end or stream.kind in _SPARSE_KINDS else None
        return stated or self.early_end(stream) or lasts or date.fromordinal(stream.extent.last.day)

    def final(self, streams: list[Stream]) -> list[Stream]:
        """Without those that another takes over from, as a table of ICD-10 does from one of ICD-9."""

        def takes_over(later: Stream, earlier: Stream) -> bool:
            begins, ends = later.extent.first.day, earlier.extent.last
            return (
                (later.kind, self.layouts[later.table]) == (earlier.kind, self.layouts[earlier.table])
                and max(earlier.extent.first.day, ends.day - 366) < begins
                and begins <= ends.day + max(ends.slack, _DAYS_OF_GRACE)
                and later.extent.last.day > ends.day
            )

        return [stream for stream in streams if not any(takes_over(other, stream) for other in streams)]

    def periods(self, showing: Collection[Stream] = ()) -> list[Period]:
        shown = {(stream.table, stream.kind): stream for stream in showing}
        return [
            Period(
                table=stream.table,
                kind=stream.kind,
                starts=self.stated_start(stream.table) or date.fromordinal(stream.extent.first.day),
                ends=self.end(stream),
                records=stream.records,
                is_stated=self.end(stream) == self.stated_end(stream.table),
                shows_outcome=key in shown,
            )
            for key, stream in ({(each.table, each.kind): each for each in self.every_stream} | shown).items()
        ]


def _kind(role: str, system: str | None) -> str:
    is_diagnosis = system in (*DIAGNOSIS_SYSTEMS, "SNOMED", "OMOP")
    return _KINDS.get(role) or ("diagnoses" if is_diagnosis else f"{system} codes")

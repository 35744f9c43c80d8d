"""What `ehrprep` makes of a source's files, before any cohort is built."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.escaping import escaped_line
from ehrcommon.folders import scratch_folder
from ehrcommon.manifest import Period
from ehrprep.code_search import Wanted
from ehrprep.cohort.follow_up import Observation, coverage_of, period_lines
from ehrprep.database import connect
from ehrprep.ingest.codes import read_codes
from ehrprep.ingest.events import ingest
from ehrprep.ingest.ledger import Account, Ledger
from ehrprep.ingest.staging import Staging
from ehrprep.reading.yaml_files import validated
from ehrprep.resources import working_bytes
from ehrprep.sources import find_source

SAMPLE_ROWS = 2_000_000


class _Sample:
    """Notes the range of each date in an input's batches, until it has seen enough rows."""

    def __init__(self, limit: int | None) -> None:
        self.limit, self.rows, self.is_partial = limit, 0, False
        self.ranges: dict[str, list[datetime]] = {}

    def __call__(self, batch: pl.DataFrame) -> bool:
        self.rows += batch.height
        for dates in batch.select(pl.col(pl.Datetime)):
            if dates.count():
                self.ranges.setdefault(dates.name, []).extend(dates.drop_nulls().sort().gather([0, -1]))
        self.is_partial = self.limit is not None and self.rows >= self.limit
        return self.is_partial


class Inspection:
    """`problems` would stop a build. As text, this is the whole account."""

    def __init__(self, path: Path | str, every_row: bool = False, extra_tokens: Sequence[str] = ()) -> None:
        wanted = validated(Wanted, {"extra_tokens": extra_tokens}, "--extra-tokens")
        self.source = find_source(Path(path), wanted.extra_tokens)
        self.problems = list(self.source.problems)
        self.ledger = Ledger(self.source)
        self.samples = [_Sample(None if every_row else SAMPLE_ROWS) for _ in self.source.inputs]
        self.periods: list[Period] = []
        with scratch_folder() as scratch:
            self._read(Staging(self.ledger, Path(scratch, "staged")))

    def _read(self, staging: Staging) -> None:
        for number, sample in enumerate(self.samples):
            try:
                staging.read(number, sample)
            except UserError as error:
                self.problems.append(str(error))
        try:
            with connect(staging.folder) as connection:
                # The first rows of one file may name stays that are further down in another.
                if self.problems or any(sample.is_partial for sample in self.samples):
                    read_codes(connection, staging.entries.table(), self.ledger)
                    return self.ledger.refuse_misleading()
                events = ingest(connection, staging, working_bytes(None), None, None, lambda _: None)
            self.periods = coverage_of(Observation(self.source, events.summary), events).periods()
        except UserError as error:
            self.problems.append(str(error))

    def __str__(self) -> str:
        source = self.source
        lines = [f"{source.folder}: {source.traits.title}"]
        for number in range(len(source.inputs)):
            lines += ["", *self._described(number)]
        if self.periods:
            lines += ["", *period_lines(self.periods)]
        elif any(sample.is_partial for sample in self.samples) and not source.traits.dates_shifted:
            lines += ["", "Use --all to see the period that each table covers."]
        for title, paths in (("Used to look codes up", source.lookups), ("Ignored files", source.ignored)):
            if paths:
                lines += ["", f"{title}: {', '.join(map(source.name_of, paths))}"]
        return "\n".join(map(escaped_line, lines))

    def _described(self, number: int) -> Iterator[str]:
        item, sample = self.source.inputs[number], self.samples[number]
        rows = f"{'the first ' * sample.is_partial}{self.ledger.read[Account(number, 'rows')]:,} rows"
        yield f"{self.source.name_of(item.table.path)}: {item.layout.name}, {rows}"
        for field in (field for field, columns in item.columns.items() if columns):
            dates = sample.ranges.get(field)
            span = f"  ({min(dates):%Y-%m-%d} to {max(dates):%Y-%m-%d})" if dates else ""
            yield f"  {'code' if field == 'text' else field:<15} {item.named(field)}{span}"
        used = {column for columns in item.columns.values() for column in columns}
        if ignored := [column for column in item.table.columns if column not in used]:
            yield f"  {'ignored':<15} {', '.join(ignored)}"
        for unit in ("rows", "codes", "values"):
            account = Account(number, unit)
            for fate, count in self.ledger.fates[account].most_common():
                if not fate.kept:
                    verdict = "unreadable" if fate.fault else "left out"
                    yield f"  {verdict:<15} {count:,} {unit}: {self.ledger.described(account, fate)}"

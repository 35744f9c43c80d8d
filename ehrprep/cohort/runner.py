"""Runs the steps that some tables and files need, shard by shard, and drops tables once read."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache

from duckdb import DuckDBPyConnection

from ehrprep.cohort.steps import Step
from ehrprep.database import gather, in_schema, sql_of

GATHERED = "all_"
# Makes a table that no step does, for a shard or else for all of them.
Given = Mapping[str, Callable[..., object]]


def needed(steps: list[Step], wanted: Collection[str], is_found: Callable[[Step], bool]) -> list[Step]:
    """A step that makes nothing is a check, and always runs. One found in the cache needs no others."""
    wanted, kept = set(wanted), []
    for step in reversed(steps):
        if not step.makes or wanted.intersection(step.makes.split()):
            kept.append(step)
            if not is_found(step):
                wanted.update(name.removeprefix(GATHERED) for name in step.reads.split())
    return kept[::-1]


def sharded_steps(steps: list[Step], shard_tables: Collection[str]) -> set[Step]:
    tables, found = set(shard_tables), set()
    for step in steps:
        if tables.intersection(step.reads.split()):
            found.add(step)
            tables.update(step.makes.split())
    return found


@dataclass(frozen=True)
class Phase:
    steps: list[Step]
    is_sharded: bool


def phases(steps: list[Step], sharded: Collection[Step]) -> list[Phase]:
    found = [Phase([], False)]
    for step in steps:
        unfinished = {GATHERED + name for earlier in found[-1].steps for name in earlier.makes.split()}
        if (step in sharded) != found[-1].is_sharded or unfinished.intersection(step.reads.split()):
            found.append(Phase([], step in sharded))
        found[-1].steps.append(step)
    return found


def _deferred(step: Step) -> list[str]:
    return re.findall(r"CREATE (?:VIEW|MACRO) (\w+)", sql_of(step.name)) if step.is_sql else []


def _tables(step: Step) -> set[str]:
    return set() if step.makes_a_file else {*step.makes.split()} - {*_deferred(step)}


def last_readers(steps: list[Step]) -> dict[str, int]:
    """What a view or macro reads is read again whenever that is."""
    last: dict[str, int] = {}
    for number, step in reversed(list(enumerate(steps))):
        until = max([number, *(last.get(name, number) for name in _deferred(step))])
        for name in f"{step.reads} {step.makes}".split():
            last[name] = max(last.get(name, 0), until)
    return last


@dataclass(frozen=True)
class Runner:
    connection: DuckDBPyConnection
    shards: int
    shared: Given
    of_shard: Given
    do: Callable[[Step, int | None], None]
    is_found: Callable[[Step], bool]

    def run(self, possible: list[Step], wanted: Collection[str]) -> None:
        is_found = cache(self.is_found)
        steps, sharded = needed(possible, wanted, is_found), sharded_steps(possible, self.of_shard)
        read = {name for step in steps if not is_found(step) for name in step.reads.split()}
        # Only a shard's tables are dropped, and what the cache holds takes no memory.
        tables = {name for step in steps if step in sharded and not is_found(step) for name in _tables(step)}
        for name in sorted(read & self.shared.keys()):
            self.shared[name]()
        for shard in range(self.shards):
            with in_schema(self.connection, f"shard_{shard}"):
                for name in sorted(read & self.of_shard.keys()):
                    self.of_shard[name](shard)
        last = last_readers(steps)
        for phase in phases(steps, sharded):
            for part in range(self.shards) if phase.is_sharded else [None]:
                with in_schema(self.connection, "main" if part is None else f"shard_{part}"):
                    for step in phase.steps:
                        self.do(step, part)
                        if part is not None:
                            gather(
                                self.connection,
                                *(name for name in step.makes.split() if GATHERED + name in read),
                            )
                            for name in (name for name in tables if steps[last[name]] is step):
                                self.connection.execute(f"DROP TABLE shard_{part}.{name}")

"""Keeps what the costly steps made, so that a change to the task repeats only the steps that it affects."""

import re
import shutil
from importlib.metadata import version
from pathlib import Path

from duckdb import DuckDBPyConnection

from ehrprep.cohort.origins import Origins
from ehrprep.cohort.steps import Step
from ehrprep.database import sql_of, store_parquet, view_parquet
from ehrprep.ingest.cache import Cache
from ehrprep.ingest.events import Events

_PACKAGES_OF_TITLES = ("simple-icd-10", "simple-icd-10-cm")


class KeptSteps:
    """Each step has a folder of its own in the cache of the events, if there is one."""

    def __init__(self, cache: Cache | None, events: Events, origins: Origins, scratch: Path) -> None:
        self.cache, self.origins, self.scratch = cache, origins, scratch
        # Events that are read again may number their patients in another order.
        written = (events.folder / "summary.json").stat().st_mtime_ns
        self.common = cache and [cache.entry.name, written, *map(version, _PACKAGES_OF_TITLES)]
        self.found: dict[Step, Path] = {}
        self.missing: dict[Step, Cache] = {}

    def find(self, step: Step) -> bool:
        if not (self.cache and step.is_kept):
            return False
        entry = Cache(self.cache.folder / _folder_name(step), [self.common, self.origins.of_step(step)])
        if folder := entry.find():
            self.found[step] = folder
        else:
            self.missing[step] = entry
            (self.scratch / _folder_name(step)).mkdir(parents=True)
        return bool(folder)

    def restore(self, connection: DuckDBPyConnection, step: Step, shard: int | None) -> None:
        for table in _tables(step):
            view_parquet(connection, table, self.found[step] / f"{table}-{shard or 0}.parquet")

    def set_aside(self, connection: DuckDBPyConnection, step: Step, shard: int | None) -> None:
        for table in _tables(step) if step in self.missing else ():
            store_parquet(
                connection, table, self.scratch / _folder_name(step) / f"{table}-{shard or 0}.parquet"
            )

    def finish(self, cohort: Path) -> None:
        """Once the cohort's files are closed."""
        for step, folder in self.found.items():
            if step.makes_a_file:
                shutil.copyfile(folder / step.makes, cohort / step.makes)
        for step, entry in self.missing.items():
            made = self.scratch / _folder_name(step)
            if step.makes_a_file:
                shutil.copyfile(cohort / step.makes, made / step.makes)
            entry.keep(made)


def _folder_name(step: Step) -> str:
    return step.name.replace("/", "-")


def _tables(step: Step) -> list[str]:
    return re.findall(r"CREATE (?:TABLE|VIEW) (\w+)", sql_of(step.name))

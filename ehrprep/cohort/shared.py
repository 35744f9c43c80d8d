"""Whole records in visits, and their trajectories, which next-visit tasks on one source have in common."""

import shutil
from pathlib import Path

from duckdb import DuckDBPyConnection

from ehrprep.cohort.plan import Plan
from ehrprep.database import store_parquet, view_parquet
from ehrprep.ingest.cache import Cache

_TRAJECTORIES = "trajectories.parquet"


class SharedRecords:
    def __init__(self, events: Cache | None, plan: Plan, scratch: Path) -> None:
        task = plan.task
        made_from = [plan.visit_unit, plan.icd_mapping, task.window_months, task.seed, task.min_code_count]
        made_from += [task.lab_bins]
        # With an index date, a record is cut where its task says.
        self.cache = events.derived(made_from) if events and plan.design == "next_visit" else None
        self.found = self.cache.find() if self.cache else None
        self.folder = self.found or scratch
        self.folder.mkdir(exist_ok=True)

    def share_visits(self, connection: DuckDBPyConnection, shard: int) -> None:
        """Takes `record_visits` from the cache if it was found there, and otherwise sets it aside for it."""
        path = self.folder / f"record_visits-{shard}.parquet"
        if self.found:
            view_parquet(connection, "record_visits", path)
        elif self.cache:
            store_parquet(connection, "record_visits", path)

    def share_trajectories(self, cohort: Path) -> None:
        if self.found:
            shutil.copyfile(self.folder / _TRAJECTORIES, cohort / _TRAJECTORIES)
        elif self.cache:
            shutil.copyfile(cohort / _TRAJECTORIES, self.folder / _TRAJECTORIES)
            self.cache.keep(self.folder)

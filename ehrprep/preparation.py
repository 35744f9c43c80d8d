"""From a task and a source's path to events and a plan. Building, inspecting and searching start here."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ehrcommon.errors import UserError
from ehrcommon.folders import scratch_folder
from ehrcommon.tasks.task import Task
from ehrcommon.tasks.values import ExtraToken
from ehrprep import icd
from ehrprep.cohort.definitions import listed_codes, seeks_moved_diagnoses
from ehrprep.cohort.follow_up import Observation
from ehrprep.cohort.own_tables import OwnTables
from ehrprep.cohort.plan import Plan, Trained, icd_mapping, refuse_unanswerable, visit_unit
from ehrprep.database import connect
from ehrprep.ingest.cache import QUICK, Cache, digests
from ehrprep.ingest.events import Events, ingest, stage
from ehrprep.options import Options
from ehrprep.reading.yaml_files import validated
from ehrprep.resources import limit_libraries, working_bytes
from ehrprep.sources import find_source
from ehrprep.sources.layout import Source
from ehrprep.sources.people import CONFIRMED_CASES
from ehrprep.sources.settings import Settings

# They say how the events are used, and have no part in making them.
_LATER_SETTINGS = {"follow_up_start", "follow_up_end"}
_INPUTS = "inputs.json"


def open_source(
    path: Path,
    options: Options,
    extra_tokens: Sequence[ExtraToken] = (),
    searched: Sequence[ExtraToken] = (),
    listed: dict[str, list[str]] | None = None,
    seeks_moved_diagnoses: bool = False,
) -> Source:
    limit_libraries(options.memory_limit, options.threads)
    for name, lookup in options.lookups.items():
        if not lookup.is_file():
            raise UserError(f"There is no file {lookup}, which was given as the {name}.")
    source = find_source(path, extra_tokens, searched, listed, seeks_moved_diagnoses)
    if options.follow_up_end:
        try:
            stated = validated(Settings, {"follow_up_end": options.follow_up_end}, "").follow_up_end
        except UserError:
            raise UserError(
                "--follow-up-end takes a date such as 2020-12-31, complete or last_record."
            ) from None
        source.settings = source.settings.model_copy(update={"follow_up_end": stated})
    if source.problems:
        raise UserError("\n".join(source.problems))
    return source


@contextmanager
def scratch_beside(out: Path) -> Iterator[Path]:
    """Patient data stays where the cohorts are, on the disk that the cache is on."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(out.parent, ".scratch-") as scratch:
        yield scratch


@dataclass(frozen=True)
class Read:
    events: Events
    cache: Cache | None
    # The manifest's `inputs`.
    inputs: list[dict[str, Any]]


def read_events(source: Source, cache_beside: Path, scratch: Path, options: Options) -> Read:
    """From the cache, or else from the files."""
    options.progress("Fingerprinting the source")
    files = [(item.layout.name, item.table.path) for item in source.inputs]
    files += [("vocabulary", path) for path in source.lookups]
    files += options.lookups.items()
    before = [path.stat() for _, path in files]
    budget = working_bytes(options.memory_limit)
    columns = [item.columns for item in source.inputs]
    reading = [source.kind, source.settings.model_dump(exclude=_LATER_SETTINGS), columns, source.extra_tokens]
    made_from = [
        [(table, source.name_of(path)) for table, path in files],
        reading,
        source.listed,
        source.keeps_every_value,
        source.traits.last_plausible_year,
        budget,
    ]
    paths = [path for _, path in files]
    cache = Cache.beside(cache_beside, [made_from, digests(paths, QUICK)]) if options.cache else None
    if cache and (found := cache.find()):
        return Read(Events(found), cache, json.loads((found / _INPUTS).read_bytes()))
    with (
        ThreadPoolExecutor(1) as beside,
        connect(scratch / "source", options.memory_limit, options.threads) as connection,
    ):
        fingerprinting = beside.submit(fingerprints, source, files)
        staging = stage(source, scratch, options.progress)
        events = ingest(
            connection, staging, budget, options.drug_map, options.ndc_directory, options.progress
        )
    inputs = fingerprinting.result()
    (events.folder / _INPUTS).write_text(json.dumps(inputs), encoding="utf-8")
    for (_, path), stat in zip(files, before, strict=True):
        if _version(path.stat()) != _version(stat):
            raise UserError(f"{path} changed while it was read. Build again when it is complete.")
    return Read(Events(cache.keep(events.folder)) if cache else events, cache, inputs)


def fingerprints(source: Source, files: Iterable[tuple[str, Path]]) -> list[dict[str, Any]]:
    files = list(files)
    return [
        {"table": table, "file": source.name_of(path), "bytes": path.stat().st_size, "sha256": digest}
        for (table, path), digest in zip(
            files, digests([path for _, path in files], hashlib.sha256), strict=True
        )
    ]


def _version(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_size, stat.st_mtime_ns


class Preparation:
    """A mistake in the task, the settings or the user's tables is found before the source's rows are read."""

    def __init__(
        self, task: Task, source_path: Path, options: Options, trained: Trained | None = None
    ) -> None:
        self.options, self.trained = options, trained
        self.source = source = open_source(
            source_path,
            options,
            task.extra_tokens,
            task.searched_tables,
            listed_codes(task),
            seeks_moved_diagnoses(task),
        )
        is_labelled = not trained or trained.is_labelled
        if task.outcome and task.outcome.confirmed_cases and is_labelled:
            source.add(CONFIRMED_CASES, task.outcome.confirmed_cases)
            if source.problems:
                raise UserError("\n".join(source.problems))
        if trained and trained.manifest.format_version == 1 and source.traits.values_give_tokens:
            # Such a cohort took a row with a value for a plain code.
            for item in (item for item in source.inputs if "value" in item.columns):
                item.columns["value"] = []
        self.user_map = icd.read_user_map(options.icd_map) if options.icd_map else None
        self.mapping = icd_mapping(source, self.user_map is not None, trained)
        self.unit = visit_unit(task, source, trained)
        self.task = task.resolved(self.unit, self.mapping == "icd10_to_icd9")
        horizon = trained.horizon if trained else task.horizon
        self.tables = OwnTables(
            task, horizon, source, trained.manifest.covariates if trained else None, is_labelled
        )

    def planned(self, cache_beside: Path, scratch: Path) -> tuple[Plan, Read]:
        read = read_events(self.source, cache_beside, scratch, self.options)
        observation = Observation(self.source, read.events.summary)
        plan = Plan(self.task, self.unit, self.mapping, self.user_map, observation, self.tables, self.trained)
        refuse_unanswerable(plan)
        return plan, read

"""Carries out a plan's steps: supplies the tables that they start from, and does those that are not SQL."""

from collections.abc import Callable, Collection
from datetime import date
from functools import cached_property, partial, reduce
from pathlib import Path

import polars as pl
import pyarrow as pa
from duckdb import ColumnExpression, ConstantExpression, DuckDBPyConnection, DuckDBPyRelation

from ehrcommon.errors import UserError
from ehrprep import drugs, icd
from ehrprep.cohort.coverage import DEATHS, STAYS, Coverage
from ehrprep.cohort.files import CohortFiles
from ehrprep.cohort.flow import INCLUDED, lines_of
from ehrprep.cohort.follow_up import OutcomePeriod, coverage_of, outcome_period
from ehrprep.cohort.gaps import refuse_gaps
from ehrprep.cohort.kept import KeptSteps
from ehrprep.cohort.origins import Origins
from ehrprep.cohort.plan import Plan
from ehrprep.cohort.record_period import record_period
from ehrprep.cohort.runner import Runner
from ehrprep.cohort.steps import STEPS, Step
from ehrprep.cohort.token_lists import list_tokens
from ehrprep.cohort.units import refuse_unclear_units
from ehrprep.database import bind, load, records, run, view_parquet
from ehrprep.ingest.cache import Cache
from ehrprep.ingest.events import CODE_TABLES, SHARD_TABLES, Events
from ehrprep.sources.layout import Source

_ROLES = {"procedures": "procedure", "labs": "lab"}
_LAB_EDGES = pl.Schema({"item": pl.String, "unit": pl.String, "bin": pl.Int32, "lowest": pl.Float64})
PACKAGED: dict[str, Callable[[], pl.DataFrame]] = {
    "icd_descriptions": icd.descriptions,
    "icd_headings": icd.headings,
    "general_equivalences": icd.general_equivalences,
    "class_examples": drugs.class_examples,
}
# A shard's tokens are listed and written outside DuckDB, with a quarter of its memory.
_LEAVE_ROOM = (
    "SET memory_limit = format_bytes(parse_formatted_bytes(current_setting('memory_limit'))::BIGINT * 3 // 4)"
)
_DOING = {
    "tokens/tokens": "Matching the task's codes",
    "phenotypes/listed_records": "Finding phenotypes",
    "visits/record_visits": "Forming visits",
    "output/trajectories": "Writing trajectories",
    "visits/task_visits": "Labelling",
    "splits/folds": "Matching",
    "histories/member_parts": "Writing histories",
}


def dictionary(source: Source, events: Events) -> pl.DataFrame:
    """What the source's own tables call its codes."""
    from_vocabulary = pl.read_parquet(events.path("descriptions"), glob=False)
    return pl.concat([from_vocabulary, *source.descriptions]).group_by("system", "code").min()


class Actions:
    def __init__(self, connection: DuckDBPyConnection, events: Events, plan: Plan) -> None:
        self.connection, self.events, self.plan = connection, events, plan
        self.lines = lines_of(plan)
        self.outcome_period = OutcomePeriod(None, None, [])

    def make(
        self,
        wanted: Collection[str],
        folder: Path,
        cache: Cache | None,
        scratch: Path,
        progress: Callable[[str], None],
    ) -> None:
        """Leaves the `wanted` tables in the database, and the files in `folder`."""
        connection, plan, shards = self.connection, self.plan, self.events.summary["shards"]
        bind(connection, **plan.values())
        run(connection, "macros")
        connection.execute(_LEAVE_ROOM)
        steps, frames = [step for step in STEPS if step.applies(plan.modes)], self._frames()
        kept = KeptSteps(cache, self.events, Origins(steps, plan, frames), scratch / "kept")
        given: dict[str, Callable[[], object]] = {
            **{name: partial(load, connection, name, frame) for name, frame in frames.items()},
            **{name: partial(self._load, name, make) for name, make in PACKAGED.items()},
            **{name: partial(self._view, name) for name in CODE_TABLES},
        }
        of_shard = {table: partial(self._view, table) for table in SHARD_TABLES}
        with CohortFiles(connection, folder, dict(plan.tables.kinds), plan.task.describe) as files:

            def do(step: Step, shard: int | None) -> None:
                if step in kept.found:
                    kept.restore(connection, step, shard)
                    return
                if step.name in _DOING:
                    is_divided = shard is not None and shards > 1
                    progress(_DOING[step.name] + f" ({(shard or 0) + 1} of {shards})" * is_divided)
                if not step.is_sql:
                    getattr(self, step.name)()
                elif step.makes_a_file:
                    files.add(step.makes.removesuffix(".parquet"), step.name)
                else:
                    run(connection, step.name)
                kept.set_aside(connection, step, shard)
                # Arrow would hold on to its batches' memory, which DuckDB's limit does not count.
                pa.default_memory_pool().release_unused()

            Runner(connection, shards, given, of_shard, do, kept.find).run(steps, wanted)
        kept.finish(folder)

    def _view(self, table: str, shard: int | None = None) -> None:
        view_parquet(self.connection, table, self.events.path(table, shard))

    def _frames(self) -> dict[str, pl.DataFrame]:
        plan, trained = self.plan, self.plan.trained
        rules = [*(line.rule for line in self.lines), INCLUDED]
        frames = {
            **plan.definitions.tables(),
            "flow": pl.DataFrame({"rule": rules}).with_row_index("position", 1).cast({"position": pl.Int32}),
            "index_rows": plan.tables.index_rows,
            "covariate_values": plan.tables.covariate_values,
            "groups": plan.tables.groups,
            "token_lengths": pl.DataFrame(
                list(plan.task.token_length.items()), {"system": pl.String, "length": pl.Int32}, orient="row"
            ),
            "user_map": pl.DataFrame(plan.user_map, {"icd9": pl.String, "icd10": pl.String}),
            "dictionary": dictionary(plan.source, self.events),
            "record_period": record_period(plan.observation, self._coverage),
        }
        if trained:
            edges = [dict(edge) | {"item": str(edge.item)} for edge in trained.manifest.lab_edges]
            frames |= {
                "trained_vocabulary": trained.vocabulary,
                "trained_edges": pl.DataFrame(edges, _LAB_EDGES),
            }
        return frames

    def _load(self, table: str, make: Callable[[], pl.DataFrame]) -> None:
        self.connection.from_arrow(make().to_arrow()).create_view(table)

    def check_codes(self) -> None:
        named = self.connection.table("concepts").filter("role != 'confirmed'").select("system")
        systems = named.union(self.connection.table("aliases").select("system")).distinct().order("system")
        resolution = records(self.connection.execute("FROM resolution"))
        self.plan.definitions.refuse_unresolved(resolution, [system for (system,) in systems.fetchall()])
        self.plan.definitions.refuse_without_icd(resolution, self.plan.source, self.events.summary)

    def check_units(self) -> None:
        refuse_unclear_units(self.plan.definitions, self.connection.table("all_value_units").pl())

    @cached_property
    def _coverage(self) -> Coverage:
        return coverage_of(self.plan.observation, self.events)

    def find_periods(self) -> None:
        plan, observation, coverage = self.plan, self.plan.observation, self._coverage
        showing: dict[str, list[tuple[str, str | None]]] = {"outcome": [], "index": []}
        for use, role, system in self.connection.table("showing_systems").fetchall():
            showing[use].append((role, system))
        showing["outcome"] += DEATHS * ("death" in plan.modes) + STAYS * ("readmission" in plan.modes)
        follow_up = "complete" if plan.modes & {"scoring", "own_labels", "paper"} else observation.follow_up
        self.outcome_period = found = outcome_period(
            coverage, showing["outcome"], follow_up, "fixed" in plan.modes
        )
        if follow_up != "complete":
            refuse_gaps(coverage, showing["outcome"], found.ends, plan)
        periods: dict[str, dict[str, date | None]] = {
            "outcome_period": {"starts": found.starts, "ends": found.ends},
            "index_period": {"starts": coverage.start_of_every_kind(coverage.streams(showing["index"]))},
        }
        for table, row in periods.items():
            load(self.connection, table, pl.DataFrame([row], dict.fromkeys(row, pl.Date)))

    def list_visit_tokens(self) -> None:
        list_tokens(self.connection, "visit_records", "concept_tokens", "visit_tokens")

    def list_part_tokens(self) -> None:
        list_tokens(self.connection, "part_records", "part_meanings", "part_tokens")

    def check_extra_tokens(self) -> None:
        task, is_kept = self.plan.task, dict(self.connection.table("kinds_in_vocabulary").fetchall())
        for kind in task.extra_tokens:
            if _ROLES[kind] not in is_kept:
                raise UserError(
                    f"The task asks for {kind}, and the source has none that can be used. "
                    f"See ehrprep inspect --extra-tokens {kind}."
                )
            if not is_kept[_ROLES[kind]]:
                raise UserError(
                    f"The task asks for {kind}, and no token of theirs is in {task.min_code_count} visits "
                    "of non-test patients. Lower --min-code-count, or change --extra-tokens."
                )

    def collect_removals(self) -> None:
        """One row per sample and rule that removes it, with the rule's place in the flow chart."""
        parts = []
        for position, line in enumerate(self.lines, 1):
            if line.table != "unmatched":
                removed = self.connection.table(line.table)
                if line.rule != line.table:
                    removed = removed.filter(ColumnExpression("use") == ConstantExpression(line.rule))
                parts.append(removed.select("sample", ConstantExpression(position).alias("position")))
        reduce(DuckDBPyRelation.union, parts).create("removals")

"""Finds a source's codes by their spelling or description."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ehrcommon.errors import UserError
from ehrcommon.tasks.values import ExtraTokens, Strict
from ehrprep.cohort.actions import PACKAGED, dictionary
from ehrprep.database import bind, connect, gather, load, run, shard_scope, view_parquet
from ehrprep.options import Options
from ehrprep.preparation import open_source, read_events, scratch_beside
from ehrprep.reading.yaml_files import validated


class Wanted(Strict):
    extra_tokens: ExtraTokens


def search_codes(
    text: str,
    source: Path | str,
    options: Options = Options(),
    extra_tokens: Sequence[str] = (),
    cohorts: Path | str = "cohorts",
) -> pl.DataFrame:
    """Each with its system, description and patients, commonest first. The cache is that of `cohorts`."""
    if not (words := text.lower().split()):
        raise UserError("Give a word, or the start of a code, to search for.")
    kinds = validated(Wanted, {"extra_tokens": extra_tokens}, "--extra-tokens").extra_tokens
    opened, beside = open_source(Path(source), options, kinds), Path(cohorts, "codes")
    with scratch_beside(beside) as scratch:
        events = read_events(opened, beside, scratch, options).events
        with connect(scratch / "search", options.memory_limit, options.threads) as connection:
            for table in ("concepts", "aliases"):
                view_parquet(connection, table, events.path(table))
            load(connection, "source_descriptions", dictionary(opened, events))
            for table in ("icd_descriptions", "icd_headings", "class_examples"):
                load(connection, table, PACKAGED[table]())
            bind(connection, words=words)
            run(connection, "codes/descriptions", "codes/search")
            for shard in range(events.summary["shards"]):
                with shard_scope(connection, "shard"):
                    for table in ("contacts", "results"):
                        view_parquet(connection, table, events.path(table, shard))
                    gather(run(connection, "source/events", "codes/holders"), "holders")
            found = connection.table("all_holders").pl().group_by("system", "code", "description").sum()
    return found.sort("patients", "system", "code", descending=[True, False, False])

"""Staged rows to the stored tables of patients, stays and events, one share of the patients at a time."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ehrprep.database import bind, gather, records, run, shard_scope, store_parquet, view_parquet
from ehrprep.ingest.codes import read_codes
from ehrprep.ingest.ledger import Account, Fate, Ledger
from ehrprep.ingest.sharding import count_shards, shared_out
from ehrprep.ingest.staging import Staging
from ehrprep.reasons import Reason
from ehrprep.sources.layout import LONGEST_STAY, Source

SHARD_TABLES = ("patients", "periods", "stays", "contacts", "results", "measurements")
CODE_TABLES = ("concepts", "aliases", "coded_ingredients", "vocabulary_codes", "code_parents")
SHARED_TABLES = (*CODE_TABLES, "descriptions", "record_days")
_ROWS_IN_BATCH = 100_000


@dataclass(frozen=True)
class Events:
    """A folder with the SHARED_TABLES, each shard's SHARD_TABLES, and what was counted."""

    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_bytes())
        return summary

    def path(self, table: str, shard: int | None = None) -> Path:
        return self.folder / (f"{table}.parquet" if shard is None else f"{table}-{shard}.parquet")


def stage(source: Source, scratch: Path, progress: Callable[[str], None]) -> Staging:
    staging = Staging(Ledger(source), scratch / "staged")
    for number, item in enumerate(source.inputs):
        progress(f"Reading {source.name_of(item.table.path)}")
        staging.read(number, lambda _: None)
        staging.ledger.refuse_unreadable(number)
    staging.ledger.refuse_misleading()
    for number in staging.ledger.empty_inputs:
        progress(f"{source.name_of(source.inputs[number].table.path)} has only a header")
    return staging


def ingest(
    connection: DuckDBPyConnection,
    staging: Staging,
    working_bytes: int,
    drug_map: Path | None,
    ndc_directory: Path | None,
    progress: Callable[[str], None],
) -> Events:
    """Leaves the events in a folder beside the staged rows."""
    ledger, source, traits = staging.ledger, staging.ledger.source, staging.ledger.source.traits
    events = Events(staging.folder.with_name("events"))
    events.folder.mkdir()
    progress("Reading codes and drugs")
    read_codes(connection, staging.entries.table(), ledger, drug_map, ndc_directory)
    ledger.refuse_misleading()
    run(connection, "codes/omop_dictionary")

    shards, files = count_shards(staging, working_bytes), [staging.paths]
    if shards > 1:
        progress(f"Dividing the patients into {shards} shares that fit the memory limit")
        files = shared_out(staging, shards)
    products = connection.table("entries").filter("notation = 'product'").select("input").distinct()
    bind(
        connection,
        inputs_linked_by_time=[n for n, item in enumerate(source.inputs) if source.links_by_time(item)],
        inpatient_visits=source.settings.inpatient_visits,
        inputs_on_request=[n for n, item in enumerate(source.inputs) if item.layout.is_on_request],
        inputs_with_diagnoses=[n for n, item in enumerate(source.inputs) if item.layout.holds_diagnoses],
        longest_stay_days=LONGEST_STAY.days,
        last_plausible_year=traits.last_plausible_year,
        inputs_with_products=sorted(products.pl().to_series()),
        inputs_with_returns=[n for n, item in enumerate(source.inputs) if "quantity" in item.columns],
    )
    concepts = connection.table("entry_concepts").order("entry").select("concept").pl().to_series().to_arrow()
    for shard in range(shards):
        progress("Placing events in stays" + f" ({shard + 1} of {shards})" * (shards > 1))
        with shard_scope(connection, f"staged_{shard}"):
            for table, paths in files[shard].items():
                view_parquet(connection, f"staged_{table}", *paths)
            connection.from_arrow(_with_concepts(files[shard]["contacts"], concepts)).create_view(
                "read_contacts"
            )
            _build_shard(connection, ledger, events, shard)
    connection.table("all_record_days").create_view("record_days")
    for table in SHARED_TABLES:
        store_parquet(connection, table, events.path(table))
    ledger.count_records(run(connection, "source/record_fates").fetchall())
    ledger.refuse_misleading()

    summary = _summary(connection, ledger) | {"shards": shards}
    (events.folder / "summary.json").write_text(json.dumps(summary, default=str), encoding="utf-8")
    shutil.rmtree(staging.folder)
    return events


def _with_concepts(paths: list[Path], concepts: pa.Array) -> pa.RecordBatchReader:
    """Staged contacts, with the concept of each entry that has one. DuckDB is slow at this look-up."""

    def translated(rows: pa.RecordBatch) -> pa.RecordBatch:
        entries = rows["entries"]
        found = concepts.take(pc.subtract(entries.values, 1))
        kept_before = np.concatenate([[0], np.cumsum(found.is_valid().to_numpy(zero_copy_only=False))])
        lists = pa.ListArray.from_arrays(kept_before[entries.offsets], found.drop_null())
        return rows.drop_columns("entries").append_column("concepts", lists)

    batches = (batch for path in paths for batch in pq.ParquetFile(path).iter_batches(_ROWS_IN_BATCH))
    schema = translated(pa.RecordBatch.from_pylist([], pq.read_schema(paths[0]))).schema
    return pa.RecordBatchReader.from_batches(schema, map(translated, batches))


def _shard_steps(source: Source) -> list[str]:
    """The files that place a shard's records in visits. Where sources differ, a trait picks the file."""
    traits = source.traits
    visits = "by_day" if traits.days_are_visits else "by_stay"
    names = [
        "dates/shifted" if traits.dates_shifted else "dates/calendar",
        "touching_stays/merge" if traits.touching_stays_merge else "touching_stays/apart",
        "results_outside_stays/" + ("kept" if traits.keeps_results_outside_stays else "dropped"),
        "result_tokens/given" if source.gives_tokens("lab") else "result_tokens/none",
        *("placeholders", "inpatient_visits", "births"),
        "paired_stay_rows" if traits.pairs_admissions else "stay_rows",
        *(f"{visits}/rows", "stays", "timed_links", "cancellations", "contacts"),
        *(f"{visits}/result_keys", "results"),
        "measurements/every_value" if source.keeps_every_value else "measurements/none",
        *(f"{visits}/visits", "last_results"),
    ]
    return [f"source/{name}" for name in names]


def _build_shard(connection: DuckDBPyConnection, ledger: Ledger, events: Events, shard: int) -> None:
    run(connection, *_shard_steps(ledger.source))
    # A copy in memory would cost more than reading the file does.
    store_parquet(connection, "visit_contacts", events.path("contacts", shard))
    view_parquet(connection, "contacts", events.path("contacts", shard))
    run(connection, "source/events", "source/patients", "source/periods", "source/diagnosis_counts")
    run(connection, "source/counts", "source/record_days", "source/period_ends", "source/patient_counts")
    for table in SHARD_TABLES:
        if table != "contacts":
            store_parquet(connection, table, events.path(table, shard))
    gather(connection, "record_counts", "source_measurements", "unmapped_drugs", "record_days", "period_ends")
    gather(connection, "patient_counts", "diagnosis_counts")
    for number, reason, kept, fault, rows in connection.table("result_fates").fetchall():
        ledger.count(Account(number, "rows"), Fate(Reason.named(reason), kept, fault), rows)
    for number, rows in connection.table("placeholder_counts").fetchall():
        ledger.count(Account(number, "values"), Fate(Reason.PLACEHOLDER), rows)


def _summary(connection: DuckDBPyConnection, ledger: Ledger) -> dict[str, Any]:
    source = ledger.source
    bind(connection, registers=[item.layout.name for item in source.inputs])
    values = [account for account in ledger.read if account.unit == "values"]

    def measured(name: str, counts: Callable[[Fate], bool]) -> dict[str, Any]:
        found = (rows for account in values for fate, rows in ledger.fates[account].items() if counts(fate))
        read = sum(ledger.read[account] for account in values)
        return {"name": name, "numerator": sum(found), "denominator": read}

    return {
        "rows": ledger.tables(),
        "measurements": [
            *records(run(connection, "source/measurement_totals")),
            measured("values_unreadable", lambda fate: fate.fault),
            measured("placeholder_dates", lambda fate: fate.reason == Reason.PLACEHOLDER),
        ],
        "records_by_year": records(run(connection, "source/records_by_year")),
        **connection.table("all_patient_counts").pl().sum().row(0, named=True),
        **connection.table("all_diagnosis_counts").pl().sum().row(0, named=True),
        "stated_periods": records(run(connection, "source/period_totals"))[0],
        "unmapped_drugs": records(run(connection, "source/unmapped_drug_totals")),
    }

"""Streams query results into a cohort's Parquet files, in the types of the cohort format."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ehrcommon.baseline import baseline_schema
from ehrcommon.cohort_format import schema
from ehrprep.cohort.token_lists import Meanings, as_lists, in_token_order, is_first, runs, spelled
from ehrprep.database import sql_of

ROWS_IN_GROUP = 20_000
TOKENS_IN_GROUP = 500_000
_SPELLED = pa.list_(pa.list_(pa.dictionary(pa.int32(), pa.string())))
Columns = dict[str, pa.Array]


class CohortFiles(ExitStack):
    """Each batch is compressed and written by another thread, while the next is made."""

    def __init__(
        self, connection: DuckDBPyConnection, folder: Path, covariates: dict[str, str], described: list[str]
    ) -> None:
        super().__init__()
        self.connection, self.folder = connection, folder
        self.covariates, self.described = covariates, described
        self.writers: dict[str, pq.ParquetWriter] = {}
        self.open_files = self.enter_context(ExitStack())
        self.thread = self.enter_context(ThreadPoolExecutor(1))
        self.writing: Future[None] = self.thread.submit(lambda: None)
        self.callback(lambda: self.writing.result())

    def add(self, table: str, step: str) -> None:
        if table not in self.writers:
            self.writers[table] = self.open_files.enter_context(self._writer(table))
        writer = self.writers[table]
        shaped: dict[str, Callable[[str], Iterator[Columns]]] = {
            "trajectories": partial(self._visits, "trajectory_visits"),
            "labelled": partial(self._visits, "contents"),
            "records": self._records,
            "baseline": self._baseline,
        }
        for columns in shaped.get(table, self._batches)(step):
            batch = pa.record_batch({name: columns[name] for name in writer.schema.names}).cast(writer.schema)
            self.writing.result()
            self.writing = self.thread.submit(writer.write_batch, batch)

    def _writer(self, table: str) -> pq.ParquetWriter:
        columns = baseline_schema(self.covariates, self.described) if table == "baseline" else schema(table)
        has_tokens = "visit_codes" in columns.names
        if has_tokens:
            place = columns.get_field_index("visit_codes")
            columns = columns.set(place, columns.field(place).with_type(_SPELLED))
        return pq.ParquetWriter(
            self.folder / f"{table}.parquet",
            columns,
            write_statistics=["patient_id"],
            write_batch_size=32_768,
            # With Arrow's own schema in the file, readers would get dictionaries in place of strings.
            store_schema=not has_tokens,
        )

    def _batches(self, step: str) -> Iterator[Columns]:
        for batch in self.connection.sql(sql_of(step)).to_arrow_reader(ROWS_IN_GROUP):
            yield dict(zip(batch.schema.names, batch.columns, strict=True))

    @cached_property
    def _token_names(self) -> pa.Array:
        """Tokens count from 1. They travel as numbers up to here, which is several times faster."""
        return pa.array(["", *self.connection.table("tokens").order("token").pl()["name"]])

    def _visits(self, contents: str, step: str) -> Iterator[Columns]:
        """A visit stands in the history of every later sample, and is spelled out only here."""
        names, table = self._token_names, self.connection.table(contents).to_arrow_table()
        numbers = table["content"].to_numpy()
        days, ages, tokens = (table[name].combine_chunks() for name in ("first_day", "age", "tokens"))
        del table
        row_of = np.zeros(numbers.max(initial=0) + 1, np.int32)
        row_of[numbers] = np.arange(len(numbers))
        sizes = pc.list_value_length(tokens).to_numpy()
        for batch in self._batches(step):
            rows, starts = row_of[batch["contents"].values.to_numpy()], batch["contents"].offsets.to_numpy()
            groups = np.concatenate([[0], sizes[rows].cumsum()])[starts[:-1]] // TOKENS_IN_GROUP
            for start, stop in pairwise([*np.flatnonzero(is_first(groups)), len(groups)]):
                columns = {name: values[start:stop] for name, values in batch.items()}
                visits, offsets = rows[starts[start] : starts[stop]], starts[start : stop + 1] - starts[start]
                visit_ages = ages.take(visits)
                if "age" in columns:
                    has_age = np.repeat(columns["age"].is_valid().to_numpy(False), np.diff(offsets))
                    visit_ages = pc.if_else(has_age, visit_ages, None)
                lists = {
                    "visit_dates": days.take(visits),
                    "visit_ages": visit_ages,
                    "visit_codes": spelled(tokens.take(visits), names),
                }
                yield columns | {
                    name: pa.ListArray.from_arrays(offsets, each) for name, each in lists.items()
                }

    def _records(self, step: str) -> Iterator[Columns]:
        names, meanings = self._token_names, Meanings(self.connection.table("kept_tokens").to_arrow_table())
        patients = (
            self.connection.table("followed_patients").to_arrow_table().sort_by("place").combine_chunks()
        )
        for batch in _whole_patients(self.connection.sql(sql_of(step)).to_arrow_reader(ROWS_IN_GROUP)):
            filled, tokens = as_lists(meanings.pairs(np.arange(len(batch)), batch["concepts"]))
            if not len(filled):
                continue
            rows = batch.drop_columns("concepts").take(filled)
            place, *days = (column.view(pa.int32()).to_numpy() for column in rows.columns)
            codes = spelled(tokens.take(in_token_order(is_first(place, *days), tokens)), names)
            starts_patient = is_first(place)
            own = patients.take(place[starts_patient])
            lists = {
                "record_dates": rows["record_dates"],
                "visit_dates": rows["visit_dates"],
                "visit_codes": codes,
            }
            yield {name: own[name].combine_chunks() for name in own.column_names} | {
                name: runs(starts_patient, each) for name, each in lists.items()
            }

    def _baseline(self, step: str) -> Iterator[Columns]:
        for columns in self._batches(step):
            maps = {"number": columns["numbers"], "category": columns["categories"]}
            values = {
                name: pc.map_lookup(maps[kind], name, "first") for name, kind in self.covariates.items()
            }
            met = {
                name: pc.map_lookup(columns["phenotypes"], name, "first").is_valid()
                for name in self.described
            }
            yield {"patient_id": columns["patient_id"], "sample": columns["sample"]} | values | met


def _whole_patients(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Rows in the order of `place`, regrouped so that no patient is divided."""
    held: list[pa.RecordBatch] = []
    codes = 0
    for batch in batches:
        codes += len(batch["concepts"].values)
        last_begins = int(np.searchsorted(batch["place"].to_numpy(), batch["place"][-1].as_py()))
        if codes >= TOKENS_IN_GROUP and last_begins:
            yield pa.concat_batches([*held, batch[:last_begins]])
            held, codes = [batch[last_begins:]], 0
        else:
            held.append(batch)
    if held:
        yield pa.concat_batches(held)

"""Streams query results into a cohort's Parquet files, in the types of the cohort format."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ehrcommon.cohort_format import schema
from ehrprep.database import sql_of

ROWS_IN_GROUP = 20_000


class CohortFile(pq.ParquetWriter):
    def __init__(self, folder: Path, table: str, token_names: Sequence[str] = ()) -> None:
        # Tokens count from 1.
        self.token_names = pa.array(["", *token_names])
        super().__init__(folder / f"{table}.parquet", schema(table), write_statistics=["patient_id"])

    def add(self, connection: DuckDBPyConnection, step: str) -> None:
        for batch in connection.sql(sql_of(step)).to_arrow_reader(ROWS_IN_GROUP):
            columns = {name: batch[name] for name in self.schema.names}
            if "visit_codes" in columns:
                columns["visit_codes"] = self._named(columns["visit_codes"])
            self.write_batch(pa.record_batch(columns).cast(self.schema))

    def _named(self, visits: pa.ListArray) -> pa.ListArray:
        """Tokens travel as numbers up to here, which is several times faster."""
        tokens = visits.values
        names = pa.ListArray.from_arrays(tokens.offsets, self.token_names.take(tokens.values))
        return pa.ListArray.from_arrays(visits.offsets, names)

"""Streams query results into a cohort's Parquet files, in the types of the cohort format."""

from pathlib import Path

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ehrcommon.cohort_format import schema
from ehrprep.database import sql_of

ROWS_IN_GROUP = 20_000


class CohortFile(pq.ParquetWriter):
    def __init__(self, folder: Path, table: str) -> None:
        super().__init__(folder / f"{table}.parquet", schema(table), write_statistics=["patient_id"])

    def add(self, connection: DuckDBPyConnection, step: str) -> None:
        for batch in connection.sql(sql_of(step)).to_arrow_reader(ROWS_IN_GROUP):
            self.write_batch(batch.select(self.schema.names).cast(self.schema))

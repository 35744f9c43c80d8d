"""Every source's rows, batch by batch, into the same few narrow tables."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from ehrprep.ingest.ledger import KEPT, Account, Fate, Ledger
from ehrprep.ingest.parsing import Parser
from ehrprep.sources.layout import Counted, People, Records, Stays

Schema = Mapping[str, pl.DataType | type[pl.DataType]]
_MOMENT = pl.Datetime("us")
STAGED: dict[str, Schema] = {
    "ids": {"patient": pl.Int64, "patient_id": pl.String},
    "people": {
        "patient": pl.Int64,
        "sex": pl.String,
        "birth_date": pl.Date,
        "birth_date_unknown": pl.String,
        "age": pl.Float64,
        "aged_on": pl.Date,
        "death_date": pl.Date,
        "death_date_unknown": pl.String,
        "observed_from": pl.Date,
        "observed_until": pl.Date,
    },
    "stays": {
        "patient": pl.Int64,
        "stay_key": pl.Int64,
        "admitted": _MOMENT,
        "discharged": _MOMENT,
        "inpatient": pl.Boolean,
    },
    "records": {
        "patient": pl.Int64,
        "stay_key": pl.Int64,
        "moment": _MOMENT,
        "quantity": pl.Float32,
        "entry": pl.UInt64,
    },
}
_SPELLING: Schema = dict.fromkeys(("text", "version", "ndc", "route", "strength", "drug_type"), pl.String)
_ENTRY: Schema = {
    "entry": pl.UInt64,
    "input": pl.UInt16,
    "notation": pl.String,
    "role": pl.String,
    "source_column": pl.String,
    **_SPELLING,
    "rows": pl.Int64,
}


def _conformed(rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    absent = {name: pl.lit(None, dtype) for name, dtype in schema.items() if name not in rows.columns}
    return rows.with_columns(**absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())


class Staging:
    """Millions of records share a few thousand spellings. Each is kept once, as an `entry`, and read once."""

    def __init__(self, ledger: Ledger, folder: Path | None) -> None:
        self.ledger, self.folder = ledger, folder
        self.files: defaultdict[str, list[Path]] = defaultdict(list)
        self.rows = 0
        self._entries = [pl.DataFrame(schema=_ENTRY)]
        for table, schema in STAGED.items():
            self._write(table, pl.DataFrame(schema=schema))

    def read(self, number: int, after_batch: Callable[[pl.DataFrame], object]) -> None:
        """Stops early if `after_batch` returns True."""
        item, rows_account = self.ledger.source.inputs[number], Account(number, "rows")
        for rows in Parser(number, self.ledger).batches():
            if "patient_id" in rows.columns:
                self._write("ids", rows.select("patient", "patient_id").drop_nulls().unique())
            if not item.layout.rows_are_records:
                self.ledger.count(rows_account, Fate(KEPT, kept=True), rows.height)
            for part in item.layout.parts(rows, item):
                match part:
                    case People():
                        self._write("people", part.rows)
                    case Stays():
                        self._write("stays", part.rows)
                    case Records() if part.rows.height:
                        self._write_records(number, part)
                    case Counted():
                        self.ledger.count(rows_account, Fate(part.reason, part.kept), part.rows)
            if after_batch(rows) is True:
                break

    def entries(self) -> pl.DataFrame:
        merged = pl.concat(self._entries).group_by("entry").agg(pl.exclude("rows").first(), pl.sum("rows"))
        self._entries = [merged]
        return merged

    def _write_records(self, number: int, records: Records) -> None:
        constants = {
            "input": number,
            "notation": records.notation,
            "role": records.role,
            "source_column": records.column,
        }
        spelling = [name for name in _SPELLING if name in records.rows.columns]
        seed = hash((*constants.values(), *spelling)) % 2**64
        rows = records.rows.with_columns(entry=pl.struct(spelling).hash(seed))
        entries = rows.group_by("entry").agg(pl.col(spelling).first(), rows=pl.len())
        labels = {name: pl.lit(value) for name, value in constants.items()}
        self._entries.append(_conformed(entries.with_columns(**labels), _ENTRY))
        if len(self._entries) > 32:
            self.entries()
        if (account := self.ledger.records_of(number)).unit == "codes":
            self.ledger.read[account] += rows.height
        self._write("records", rows)

    def _write(self, table: str, rows: pl.DataFrame) -> None:
        if self.folder and (rows.height or not self.files[table]):
            path = self.folder / f"{table}-{len(self.files[table])}.parquet"
            with path.open("wb") as file:
                _conformed(rows, STAGED[table]).write_parquet(file, compression="lz4", statistics=False)
            self.files[table].append(path)
            self.rows += rows.height

"""Every source's rows, batch by batch, into the same few narrow tables."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ehrprep.ingest.entries import Entries, Schema, conformed
from ehrprep.ingest.grouping import grouped
from ehrprep.ingest.id_forms import refuse_ids_in_two_forms
from ehrprep.ingest.ledger import Account, Fate, Ledger
from ehrprep.ingest.limits import PatientSizes
from ehrprep.ingest.parsing import Parser
from ehrprep.reading.batching import rows_in_batch
from ehrprep.reading.dates import MOMENT
from ehrprep.reasons import Reason
from ehrprep.sources.layout import Counted, Input, People, Records, Results, Stays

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
        "input": pl.UInt16,
    },
    "stays": {
        "patient": pl.Int64,
        "stay_key": pl.Int64,
        "admitted": MOMENT,
        "discharged": MOMENT,
        "inpatient": pl.Boolean,
        "visit_concept": pl.Int64,
        "input": pl.UInt16,
    },
    # The codes that a patient got at one moment, or in one stay, share a row.
    "contacts": {
        "patient": pl.Int64,
        "stay_key": pl.Int64,
        "moment": MOMENT,
        "direction": pl.Int8,
        "input": pl.UInt16,
        "gives_tokens": pl.Boolean,
        "is_for_lists": pl.Boolean,
        "entries": pl.List(pl.Int32),
    },
    "results": {
        "patient": pl.Int64,
        "stay_key": pl.Int64,
        "entry": pl.Int32,
        "moment": MOMENT,
        "stored": MOMENT,
        "value": pl.Float64,
        "unit": pl.String,
        "input": pl.UInt16,
    },
}
_SAMPLED_ROWS = 256


@dataclass(frozen=True)
class StagedFile:
    table: str
    path: Path
    rows: int
    codes: int
    # Of its patients' ids.
    least: int
    greatest: int
    sample: NDArray[np.int64]


class Staging:
    def __init__(self, ledger: Ledger, folder: Path) -> None:
        folder.mkdir()
        self.ledger, self.folder = ledger, folder
        # Each table's first file is empty.
        self.files: dict[str, list[StagedFile]] = {table: [] for table in STAGED}
        self._file_numbers = count()
        self.entries, self.sizes = Entries(), PatientSizes()
        # Sorted ids from a table that lists everyone. `inspect` may read only a part of it.
        self._everyone, self._lacks_persons = pl.Series("patient", dtype=pl.Int64), False
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0
        self._persons: list[pl.Series] = []
        for table, schema in STAGED.items():
            self._write(table, pl.DataFrame(schema=schema))

    @property
    def paths(self) -> dict[str, list[Path]]:
        return {table: [file.path for file in files] for table, files in self.files.items()}

    def read(self, number: int, after_batch: Callable[[pl.DataFrame], object]) -> None:
        """Stops early if `after_batch` returns True. After the last input, the files' ids are compared.

        Inputs are read in order. A small one's rows wait for those of the next, if the two are alike.
        """
        source = self.ledger.source
        item, account, is_last = (
            source.inputs[number],
            Account(number, "rows"),
            number == len(source.inputs) - 1,
        )
        try:
            for rows in Parser(number, self.ledger).batches():
                if item.layout.lists_everyone:
                    self._persons.append(rows["patient"])
                else:
                    rows = self._of_known_persons(rows, account)
                if not item.layout.rows_are_records:
                    self.ledger.count(account, Fate(Reason.KEPT, kept=True), rows.height)
                inputs = pl.Series("input", np.full(rows.height, number, np.uint16))
                self._waiting.append(rows.hstack([inputs]))
                self._waiting_rows += rows.height
                if self._waiting_rows >= rows_in_batch(rows.width) // 2:
                    self._stage_waiting(item)
                if after_batch(rows) is True:
                    self._lacks_persons |= item.layout.lists_everyone
                    break
        finally:
            if is_last or not item.is_like(source.inputs[number + 1]):
                self._stage_waiting(item)
        if is_last and number and self.files["ids"][1:] and not source.settings.similar_ids_differ:
            refuse_ids_in_two_forms(source, self.paths, self.folder)

    def _stage_waiting(self, item: Input) -> None:
        if not self._waiting:
            return
        rows = pl.concat(self._waiting, how="diagonal", rechunk=len(self._waiting) > 1)
        self._waiting, self._waiting_rows = [], 0
        if "patient_id" in rows.columns:
            self._write("ids", rows.select("patient", "patient_id").drop_nulls().unique())
        for part in item.layout.parts(rows, item):
            match part:
                case People():
                    self._write("people", part.rows)
                case Stays():
                    self._write("stays", part.rows)
                case Records() if part.rows.height:
                    self.sizes.add(part.rows["patient"], item)
                    self._write_records(part)
                case Results() if part.rows.height:
                    self.sizes.add(part.rows["patient"], item)
                    items = self.entries.number(Records(part.rows, "as written", "lab", part.column))
                    self._write("results", part.rows.with_columns(entry=items))
                case Counted():
                    for number, size in _by_input(part.inputs):
                        self.ledger.count(
                            Account(number, "rows"), Fate(part.reason, part.kept, part.fault), size
                        )

    def _of_known_persons(self, rows: pl.DataFrame, account: Account) -> pl.DataFrame:
        if self._persons:
            self._everyone, self._persons = pl.concat([self._everyone, *self._persons]).sort(), []
        if self._lacks_persons or self._everyone.is_empty():
            return rows
        places = self._everyone.search_sorted(rows["patient"]).clip(upper_bound=len(self._everyone) - 1)
        known = rows.filter(self._everyone.gather(places) == rows["patient"])
        self.ledger.count(account, Fate(Reason.NO_SUCH_PERSON), rows.height - known.height)
        return known

    def _write_records(self, records: Records) -> None:
        rows = records.rows
        for number, size in _by_input(rows["input"]):
            if (account := self.ledger.records_of(number)).unit == "codes":
                self.ledger.read[account] += size
        if "quantity" in rows.columns:
            rows = rows.with_columns(direction=pl.col("quantity").sign().cast(pl.Int8))
        keys = [key for key in ("input", "patient", "stay_key", "moment", "direction") if key in rows.columns]
        contacts = grouped(rows[keys], self.entries.number(records))
        gives_tokens = self.ledger.source.gives_tokens(records.role) and not records.is_for_lists
        self._write(
            "contacts",
            contacts.with_columns(gives_tokens=gives_tokens, is_for_lists=records.is_for_lists),
            rows.height,
        )

    def _write(self, table: str, rows: pl.DataFrame, codes: int = 0) -> None:
        if rows.height or not self.files[table]:
            patients = rows["patient"].to_numpy()
            least, greatest = (patients.min(), patients.max()) if rows.height else (0, 0)
            sample = patients[:: max(1, rows.height // _SAMPLED_ROWS)].copy()
            path = self.saved(table, conformed(rows, STAGED[table]))
            self.files[table].append(StagedFile(table, path, rows.height, codes, least, greatest, sample))

    def saved(self, table: str, rows: pl.DataFrame) -> Path:
        path = self.folder / f"{table}-{next(self._file_numbers)}.parquet"
        # Written by Python, so that a full disk is an OSError like any other.
        rows.write_parquet(packed := BytesIO(), compression="lz4", statistics=False)
        path.write_bytes(packed.getbuffer())
        return path


def _by_input(inputs: pl.Series) -> list[tuple[int, int]]:
    """Each input's number, and how often it stands there."""
    if inputs.min() == inputs.max():
        return [(number, len(inputs)) for number in inputs.head(1)]
    return inputs.value_counts().sort("input").rows()

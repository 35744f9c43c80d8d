"""Millions of records share a few thousand spellings. Each is numbered and kept once, to be read once."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import pyarrow.compute as pc

from ehrprep.reading.tables import trimmed
from ehrprep.sources.layout import Records

Schema = Mapping[str, pl.DataType | type[pl.DataType]]
_SPELLING: Schema = {
    **dict.fromkeys(("text", "version", "ndc", "route", "strength", "drug_type"), pl.String),
    **dict.fromkeys(("answers_to", "fallback"), pl.String),
    **dict.fromkeys(("concept_id", "source_concept_id"), pl.Int64),
    "is_main": pl.Boolean,
}
_ENTRY: Schema = {
    "fingerprint": pl.UInt64,
    "input": pl.UInt16,
    **dict.fromkeys(("notation", "role", "source_column"), pl.String),
    **_SPELLING,
}


def conformed(rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    absent = {name: pl.lit(None, dtype) for name, dtype in schema.items() if name not in rows.columns}
    return rows.with_columns(**absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())


class Entries:
    def __init__(self) -> None:
        self._known = pl.DataFrame(schema=_ENTRY)
        self._records = np.zeros(1, np.int64)

    def number(self, records: Records) -> pl.Series:
        """Each record's entry. They count from 1, as DuckDB's lists do."""
        labels = {"notation": records.notation, "role": records.role, "source_column": records.column}
        spellings = records.rows[["input", *(name for name in _SPELLING if name in records.rows.columns)]]
        fingerprints = spellings.hash_rows(hash((*labels.values(), *spellings.columns)) % 2**64)
        entries = self._look_up(fingerprints)
        if entries.has_nulls():
            is_new = entries.is_null()
            new = spellings.with_columns(fingerprint=fingerprints).filter(is_new).unique("fingerprint")
            new = new.with_columns(**{name: pl.lit(label) for name, label in labels.items()})
            # A copy, or the few strings that are kept would hold on to their whole batch.
            self._known = pl.concat([self._known, pl.DataFrame(conformed(new, _ENTRY).to_arrow())])
            entries = entries.scatter(is_new.arg_true(), self._look_up(fingerprints.filter(is_new)))
        counted = np.bincount(entries.to_numpy(), minlength=self._known.height + 1)
        counted[: len(self._records)] += self._records
        self._records = counted
        return entries

    def table(self) -> pl.DataFrame:
        return self._known.drop("fingerprint", "is_main").with_columns(
            text=trimmed(self._known["text"]),
            # A spreadsheet writes the ICD version 9 as 9.0.
            version=trimmed(self._known["version"]).str.normalize("NFKC").str.replace(r"[.,]0+$", ""),
            entry=pl.int_range(1, pl.len() + 1, dtype=pl.Int32),
            role=pl.when(self._known["is_main"]).then(pl.lit("main")).otherwise("role"),
            rows=pl.Series(self._records[1:]),
        )

    def _look_up(self, fingerprints: pl.Series) -> pl.Series:
        places = pc.index_in(fingerprints.to_arrow(), self._known["fingerprint"].to_arrow())
        return pl.Series("entry", places) + 1

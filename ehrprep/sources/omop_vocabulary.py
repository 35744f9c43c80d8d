"""OMOP's vocabulary tables, which have millions of rows. They are read in batches, and only when asked."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.reading.delimited import refuse_broken_lines
from ehrprep.reading.ids import read_ids
from ehrprep.reading.tables import Table, given, open_table

# Our names for each table's columns.
COLUMNS = {
    "concept": {
        "concept_id": "concept_id",
        "vocabulary_id": "vocabulary",
        "concept_code": "code",
        "concept_name": "name",
        "concept_class_id": "class",
    },
    "concept_relationship": {
        "concept_id_1": "concept_id",
        "concept_id_2": "target",
        "relationship_id": "relationship",
        "invalid_reason": "invalid_reason",
    },
    "concept_ancestor": {
        "ancestor_concept_id": "ancestor",
        "descendant_concept_id": "descendant",
        "min_levels_of_separation": "levels",
    },
}
_OPTIONAL = {"concept_class_id", "invalid_reason", "min_levels_of_separation"}
_NUMBERS = {"concept_id", "target", "ancestor", "descendant", "levels"}


@dataclass(frozen=True)
class Vocabulary:
    """A source without these tables has an empty one."""

    tables: Mapping[str, list[Table]] = field(default_factory=dict)
    max_unreadable_share: float = 0

    @classmethod
    def opened(cls, paths: Mapping[str, list[Path]], max_unreadable_share: float) -> "Vocabulary":
        # Athena's downloads are tab-separated and unquoted; a database export is neither.
        tables = {
            name: [open_table(path, COLUMNS[name], bare_tabs=True) for path in files]
            for name, files in paths.items()
        }
        return cls(tables, max_unreadable_share)

    def batches(self, name: str, keep: pl.Expr, only: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """The rows that fit `keep`. The first batch is empty, so that there always is one.

        `keep` sees ids as numbers but text as it is written, since few rows are worth trimming.
        """
        names = {theirs: ours for theirs, ours in COLUMNS[name].items() if not only or ours in only}
        empty = pl.DataFrame(
            schema={ours: pl.Int64 if ours in _NUMBERS else pl.String for ours in names.values()}
        )
        yield empty
        for table in self.tables.get(name, []):
            columns = [column for column in names if column in table.columns or column not in _OPTIONAL]
            ids = [names[column] for column in columns if "concept_id" in column]
            rows = unreadable = 0
            for written in table.batches(columns):
                written.columns = [names[column] for column in columns]
                batch = written.with_columns(_ids(written[column]).alias(column) for column in ids)
                rows += batch.height
                for column in (column for column in ids if batch[column].has_nulls()):
                    unreadable += given(written[column].filter(batch[column].is_null())).count()
                kept = batch.filter(keep).drop_nulls(ids)
                kept = kept.with_columns(_typed(values) for values in kept.drop(ids))
                yield pl.concat([empty, kept], how="diagonal")
            refuse_broken_lines(table.path, table.skipped, self.max_unreadable_share * rows)
            if unreadable > self.max_unreadable_share * rows:
                raise UserError(f"{table.path}: {unreadable:,} concept ids are not whole numbers.")


def _typed(values: pl.Series) -> pl.Series:
    if values.name == "levels":
        return given(values).cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    return given(values).str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)


def _ids(values: pl.Series) -> pl.Series:
    keys, text = read_ids(values, zeros_matter=False)
    return keys if text is None else keys.scatter(text.is_not_null().arg_true(), None)

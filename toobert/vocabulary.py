"""Tokens and their ids."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from torch import Tensor

from ehrcommon.agreed import MAX_UNKNOWN_SHARE
from ehrcommon.cohort_format import read_table
from ehrcommon.errors import UserError
from toobert.histories import FIRST_CODE, SPECIAL_TOKENS, Histories
from toobert.progress import console


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids go to the special tokens, then to the codes, commonest first."""

    table: pa.Table

    @classmethod
    def read(cls, folder: Path) -> "Vocabulary":
        table = read_table(folder, "vocabulary")
        if not len(table) or len(table["code"].unique()) < len(table):
            raise UserError(f"The vocabulary of {folder} is empty or repeats a code. Run ehrprep validate.")
        return cls(table.sort_by([("count", "descending"), ("code", "ascending")]))

    def write(self, folder: Path) -> None:
        pq.write_table(self.table, folder / "vocabulary.parquet")

    def __len__(self) -> int:
        return FIRST_CODE + len(self.table)

    @cached_property
    def tokens(self) -> list[str]:
        return [*SPECIAL_TOKENS, *self.table["code"].to_pylist()]

    @cached_property
    def descriptions(self) -> list[str | None]:
        return [None] * FIRST_CODE + self.table["description"].to_pylist()

    def encode(self, patients: pa.Table, max_unknown: float = MAX_UNKNOWN_SHARE) -> Histories:
        """Matches `visit_codes` by name, and drops the tokens that are not in this vocabulary."""
        return self.encode_and_count(patients, max_unknown)[0]

    def encode_and_count(self, patients: pa.Table, max_unknown: float) -> tuple[Histories, Tensor]:
        """Also gives each patient's number of unknown tokens."""
        visits = pc.list_flatten(patients["visit_codes"])
        found = pc.index_in(pc.list_flatten(visits), value_set=self.table["code"])
        if found.null_count > max_unknown * len(found):
            raise UserError(
                f"{found.null_count / len(found):.0%} of the cohort's tokens ({found.null_count:,} of "
                f"{len(found):,}) are not in the model's vocabulary, and at most {max_unknown:.0%} may be. "
                "Use a model that was trained on the same kind of source and coding."
            )
        if found.null_count:
            console.print(
                f"Left out {found.null_count:,} of {len(found):,} tokens: the model does not know them."
            )
        ids = _tensor(found.fill_null(-1)) + FIRST_CODE
        sizes, counts = (_tensor(pc.list_value_length(lists)) for lists in (visits, patients["visit_codes"]))
        whole = Histories(ids, sizes, counts)
        known = whole.keep_codes(ids >= FIRST_CODE) if found.null_count else whole
        return known.with_codes(known.codes), whole.code_counts - known.code_counts


def _tensor(column: pa.ChunkedArray) -> Tensor:
    return torch.tensor(column.to_numpy(), dtype=torch.int64)

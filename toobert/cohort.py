"""Reads a cohort folder. Row order carries no meaning there, so patients are sorted by id."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ehrcommon.cohort_format import read_manifest, read_table
from ehrcommon.errors import UserError
from toobert.histories import Histories
from toobert.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Cohort:
    path: Path
    manifest: dict[str, Any]
    vocabulary: Vocabulary

    def pretraining(self) -> Histories:
        table = read_table(self.path, "trajectories", ["patient_id", "split", "visit_codes"])
        table = table.filter(pc.field("split") == "pretrain").sort_by("patient_id")
        histories = self.vocabulary.encode(table)
        if not len(histories.codes):
            raise UserError(f"{self.path} has no patient in the pretrain split. Build a larger cohort.")
        return histories.select(histories.visit_counts.nonzero().flatten())

    def labelled(self) -> pa.Table:
        return read_table(self.path, "labelled").sort_by("patient_id")


def load_cohort(path: Path) -> Cohort:
    return Cohort(path, read_manifest(path), Vocabulary.read(path))

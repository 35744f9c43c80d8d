"""A patient is never divided between shards, so one of any size could exhaust the memory."""

import polars as pl

from ehrcommon.errors import UserError
from ehrprep.sources.layout import Input

MOST_CODES_A_PATIENT = 1_000_000
_MOST_WAITING_ROWS = 1_000_000


class PatientSizes:
    """Counts each patient's codes and results as they are read, over all files."""

    def __init__(self) -> None:
        self._counts: list[pl.DataFrame] = []
        # No patient has more than this. Until it passes the limit, batches need not be added up.
        self._at_most = 0

    def add(self, patients: pl.Series, source: Input) -> None:
        self._counts.append(patients.value_counts())
        self._at_most += self._largest()
        waiting = sum(counts.height for counts in self._counts[1:])
        if self._at_most > MOST_CODES_A_PATIENT or waiting > _MOST_WAITING_ROWS:
            self._counts = [pl.concat(self._counts).group_by("patient").sum()]
            self._at_most = self._largest()
        if self._at_most > MOST_CODES_A_PATIENT:
            # `inspect` goes on to the next file, which is not to blame.
            self._counts, self._at_most = [], 0
            raise UserError(
                f"{source.table.path}: one patient has over {MOST_CODES_A_PATIENT:,} codes and results, "
                f"which is the limit. Does column {source.named('id')} hold a placeholder, or no patient id?"
            )

    def _largest(self) -> int:
        return int(self._counts[-1].select(pl.col("count").max()).item() or 0)

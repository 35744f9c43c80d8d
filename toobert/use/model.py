"""A trained model, from a run's folder or an exported file, with any recalibration applied."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as InflateError

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ehrcommon.cohort_format import read_table
from ehrcommon.errors import UserError
from ehrcommon.folders import scratch_folder
from ehrcommon.tasks.task import Task
from toobert import runs
from toobert.evaluation.provenance import SEEN, Provenance
from toobert.inputs.histories import Histories
from toobert.labels.calibration import Calibration, logits_of

Location = str | PathLike[str]
VOCABULARY = "vocabulary.parquet"


@dataclass(frozen=True, eq=False)
class Model:
    """It also has every attribute of its `Run`."""

    run: runs.Run
    record: runs.Record
    task: Task
    provenance: Provenance | None
    origins: Sequence[dict[str, Any]]  # the sources and splits that it was pretrained on
    seen: pa.Table | None  # only a run's own folder has its patients' ids

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "run"), name)

    @property
    def recalibration(self) -> list[Calibration]:
        return self.provenance.recalibration if self.provenance else []

    def scores(self, histories: Histories) -> np.ndarray:
        """Risks at the longest horizon if `gives_risks`; otherwise they rank."""
        scores = self.run.scores(histories)
        return self.recalibration[-1].score(logits_of(scores)) if self.recalibration else scores

    def risks(self, histories: Histories) -> np.ndarray:
        """(samples, horizons), the longest last."""
        risks = self.run.risks(histories)
        return recalibrated(risks, self.recalibration) if self.recalibration else risks

    def shorter(self, risks: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of `risks` but the last, by horizon."""
        return dict(zip(self.run.horizons, risks.T[:-1], strict=False))


def recalibrated(risks: np.ndarray, calibrations: Sequence[Calibration]) -> np.ndarray:
    """Each horizon has its own line, and no risk may pass that of a longer horizon."""
    columns = [one.score(logits_of(column)) for one, column in zip(calibrations, risks.T, strict=True)]
    return np.minimum.accumulate(columns[::-1])[::-1].T


@contextmanager
def opened(model: Location) -> Iterator[Path]:
    """The folder of a run, or a private one that holds an exported file's content."""
    if not (path := Path(model)).is_file():
        yield path
        return
    with scratch_folder() as scratch:
        try:
            with ZipFile(path) as archive:
                archive.extractall(scratch)
        except (BadZipFile, InflateError):
            raise UserError(f"{path} is damaged, or is not a model that toobert export wrote.") from None
        try:
            # A model numbers its codes by count, and the file has only their order.
            codes = read_table(scratch, "vocabulary")
            places = pa.array(np.arange(len(codes), 0, -1))
            pq.write_table(codes.set_column(1, codes.field("count"), places), Path(scratch, VOCABULARY))
            yield scratch
        except UserError as error:
            raise UserError(str(error).replace(str(scratch), str(path))) from None


def load_run(run: Location) -> Model:
    """`run` is a run's folder or an exported model."""
    with opened(run) as folder:
        loaded, record = runs.load_run(folder), runs.read_record(folder)
        provenance = Provenance.read(folder)
        origins: Sequence[dict[str, Any]] = provenance.origins if provenance else []
        if (folder / runs.PRETRAINED).is_file():
            origins = runs.load_pretrained(folder).origins
        seen = pq.read_table(folder / SEEN) if (folder / SEEN).is_file() else None
        return Model(loaded, record, Task.model_validate(record.task), provenance, origins, seen)


def own_files(folder: Path) -> list[Path]:
    """What scoring needs. The pretrained model is not among it: its rates of rare codes tell their counts."""
    weights = sorted(path for path in folder.glob("*.safetensors") if path.name != runs.PRETRAINED)
    return [folder / runs.RECORD, folder / VOCABULARY, *weights]

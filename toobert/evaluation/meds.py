"""Scores in the form that the `meds-evaluation` package reads."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ehrcommon.agreed import END_OF_DAY
from ehrcommon.errors import UserError


def meds_predictions(labelled: pa.Table, scores: np.ndarray) -> pa.Table:
    """Leaves out patients without a label, since `meds-evaluation` knows no censoring."""
    has_label = labelled["label"].is_valid().to_numpy()
    if not has_label.any():
        raise UserError("meds-evaluation needs labels, and this cohort has none. Write plain scores instead.")
    labelled = labelled.select(["patient_id", "index_date", "label"]).filter(has_label)
    return pa.table(
        {
            "subject_id": _subject_ids(labelled["patient_id"]),
            "prediction_time": pc.add(labelled["index_date"].cast(pa.timestamp("us")), END_OF_DAY),
            "boolean_value": labelled["label"].cast(pa.bool_()),
            # The package reads this column even where there is no threshold to fill it by.
            "predicted_boolean_value": pa.nulls(len(labelled), pa.bool_()),
            "predicted_boolean_probability": np.asarray(scores, dtype=np.float32)[has_label],
        }
    )


def _subject_ids(patient_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Leading zeros are refused too: 007 and 7 would become one subject."""
    with suppress(pa.ArrowInvalid):
        if (numbers := patient_ids.cast(pa.int64())).cast(pa.string()).equals(patient_ids):
            return numbers
    raise UserError("MEDS needs patient ids that are whole numbers. Write plain scores instead.")

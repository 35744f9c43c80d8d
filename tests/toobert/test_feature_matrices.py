"""A cohort as input to a user's own model."""

import pyarrow.parquet as pq
import torch

import toobert
from tests.toobert.cohorts import write_landmarks


def test_a_matrix_and_a_dataset_hold_each_samples_codes(tmp_path):
    landmarks = write_landmarks(tmp_path, 100)
    rows = {
        (row["patient_id"], row["sample"]): row
        for row in pq.read_table(landmarks / "labelled.parquet").to_pylist()
    }
    table, data = toobert.feature_matrix(landmarks, "training"), toobert.dataset(landmarks, "training")
    assert table.matrix.shape == (210, len(table.columns)) and set(table.fold) == {-1, 0, 1, 2, 3, 4}
    [batch] = torch.utils.data.DataLoader(data, batch_size=210, collate_fn=data.collate)
    for place, key in enumerate(table.samples.to_pylist()):
        row = rows[key["patient_id"], key["sample"]]
        pairs = sorted((visit + 1, code) for visit, codes in enumerate(row["visit_codes"]) for code in codes)
        read = zip(batch["visits"][place].tolist(), batch["codes"][place].tolist(), strict=True)
        assert sorted((visit, data.tokens[code]) for visit, code in read if code) == pairs
        values = dict(zip(table.columns, table.matrix[[place]].toarray()[0], strict=True))
        assert values["ICD10/A007"] == sum(code == "ICD10/A007" for _, code in pairs)
        assert (values["female"], table.labels[place], batch["label"][place]) == (
            row["sex"] == "F",
            row["label"],
            row["label"],
        )

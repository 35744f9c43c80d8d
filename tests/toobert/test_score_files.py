"""A user's own scores, judged on a cohort."""

import pyarrow as pa
import pyarrow.csv as csv
import pytest
from sklearn.metrics import roc_auc_score

import toobert
from ehrcommon.errors import UserError
from tests.toobert.cohorts import write_landmarks
from tests.toobert.test_commands import command
from tests.toobert.test_samples import flat

pytestmark = pytest.mark.usefixtures("few_resamples")


@pytest.fixture(scope="module")
def landmarks(tmp_path_factory):
    return write_landmarks(tmp_path_factory.mktemp("landmarks"), 100)


def test_scores_as_a_spreadsheet_saves_them_are_read_and_the_missing_counted(landmarks, tmp_path):
    data = toobert.dataset(str(landmarks), "test")
    points = data.features[:, data.columns.index("bmi")].astype(float).round(1) + 20
    rows = zip(data.samples.to_pylist(), points, strict=True)
    lines = [f"{row['patient_id']};{row['index_date']};{str(value).replace('.', ',')}" for row, value in rows]
    lines = [
        "Patient_ID;index_date;_poäng",
        lines[0].rpartition(";")[0] + ";NA",
        *lines[1:],
        "nobody;2001-01-01;3",
    ]
    (tmp_path / "scores.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    printed = flat(
        command("evaluate", landmarks, "--scores", tmp_path / "scores.csv", "--out", tmp_path / "out")
    )
    assert (
        "1 of 91 rows of scores match no sample" in printed
        and "211 of the cohort's 300 samples lack" in printed
    )
    [saved] = csv.read_csv(tmp_path / "out" / "exact" / "models.csv").to_pylist()
    assert (
        saved["auc"] == pytest.approx(roc_auc_score(data.labels[1:], points[1:]), abs=1e-6)
        and "brier" not in saved
    )


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"patient_id": [1.0], "mine": [0.5]}, "needs the column index_date or sample"),
        ({"patient_id": [1, 1], "sample": [0, 0], "mine": [0.5, 0.4]}, "several rows for one"),
        ({"patient_id": [1], "sample": [0], "mine": ["secret"]}, "column mine that is not a number"),
        ({"patient_id": [1], "index_date": ["3/4/2010"], "mine": [1]}, "not a date"),
        ({"patient_id": ["01"], "sample": [0], "mine": [1]}, "No row"),
        ({"id": [1], "mine": [1]}, "needs the column patient_id"),
    ],
)
def test_scores_that_cannot_be_matched_are_refused(landmarks, tmp_path, scores, message):
    with pytest.raises(UserError, match=message) as raised:
        toobert.evaluate(landmarks, tmp_path / "out", scores=pa.table(scores))
    assert "secret" not in str(raised.value)

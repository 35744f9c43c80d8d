import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from ehrprep.simulate import simulate
from tests.ehrprep.pipeline.building import build

DAYS = pl.col("visit_dates").list.last() - pl.col("visit_dates").list.first()
FEATURES = {
    "length": pl.col("visit_dates").list.len(),
    "tokens": pl.col("visit_codes").list.eval(pl.element().list.len()).list.sum(),
    "age": pl.col("age"),
    "gaps": DAYS.dt.total_days() / pl.col("visit_dates").list.len(),
}


def aucs(source, task, **rules):
    rows = pl.read_parquet(build(source, task, min_visits=5, **rules).folder / "labelled.parquet")
    return {name: roc_auc_score(rows["label"], rows.select(feature)) for name, feature in FEATURES.items()}


def test_default_matching_hides_the_length_that_no_matching_shows(tmp_path):
    source = simulate("mdc", tmp_path / "data", 3000).folder
    assert 0.48 < aucs(source, "hf", matching="length")["length"] < 0.52
    assert 0.48 < aucs(source, "pls", matching="length")["length"] < 0.52
    assert not 0.48 < aucs(source, "hf", matching="none")["length"] < 0.52


def test_random_outcomes_leave_nothing_to_find(tmp_path):
    found = aucs(
        simulate("mdc", tmp_path / "data", 6000, random_outcomes=True).folder, "hf", matching="length"
    )
    # Three standard errors, with about a thousand cases.
    assert found == pytest.approx(dict.fromkeys(FEATURES, 0.5), abs=0.03)

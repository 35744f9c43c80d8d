"""A model leaves its training cohort: export, validation, recalibration, and what `predict` refuses."""

import json
import re
import shutil
from datetime import date
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import toobert
from ehrcommon.errors import UserError
from ehrcommon.manifest import Manifest
from tests.toobert.cohorts import HORIZON_DAYS, RISK_CODES, write_cohort
from tests.toobert.test_commands import command, edit_json
from tests.toobert.test_samples import QUICK, flat
from toobert.evaluation.samples import Judged, Samples
from toobert.labels.calibration import fit_calibration, logits_of
from toobert.use.naming import default_run
from toobert.use.validation import _folds

STORED = Path(__file__).parents[1] / "stored" / "format-1"
DICTIONARY = {"table": "vocabulary", "file": "codes.csv", "bytes": 1, "sha256": "shared by all"}
INDEX_TABLE = {"index_table": "/secret/server/dates.csv", "days": HORIZON_DAYS}


pytestmark = pytest.mark.usefixtures("few_resamples")


def region(folder, name="north", patients=1000, edit=None, seed=None, **changes):
    """Regions number their patients alike. The south has under half of the north's outcomes."""

    def thinned(rows):
        for row in rows:
            if name == "south" and row["label"] and int(row["patient_id"][1:]) // 10 % 5 < 3:
                row.update(label=0, event_kind="event_free", event_days=HORIZON_DAYS)
        if edit:
            edit(rows)

    inputs = [
        {"table": "events", "file": "/secret/server/events.csv", "bytes": 7, "sha256": name},
        DICTIONARY,
    ]
    changes = {"inputs": inputs} | changes | {"task": {"horizon": INDEX_TABLE} | changes.get("task", {})}
    return write_cohort(
        folder, patients, seed or int(name == "south"), "fixed_horizon", edit=thinned, **changes
    )


def for_scoring(folder, **changes):
    """As `--like` builds it: every patient is a test patient."""
    path = region(folder, purpose="scoring", **changes) / "labelled.parquet"
    rows = pq.read_table(path)
    pq.write_table(rows.set_column(1, rows.field("split"), pa.repeat("test", len(rows))), path)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("north")
    toobert.train(region(folder / "cohort"), folder / "run", QUICK)
    shutil.copytree(folder / "run", folder / "copy")
    (folder / "copy" / "my notes.txt").write_text("p000001", encoding="utf-8")
    command("export", folder / "copy", "--out", folder / "model.zip")
    shutil.rmtree(folder / "copy")
    return folder


def test_an_exported_model_scores_as_its_run_and_holds_no_id_count_or_path(home):
    assert toobert.predict(str(home / "model.zip"), str(home / "cohort")) == toobert.predict(
        home / "run", home / "cohort"
    )
    assert toobert.embed(home / "model.zip", home / "cohort") == toobert.embed(home / "run", home / "cohort")
    with ZipFile(home / "model.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert not re.search(rb"p\d{6}|secret|(leaf|internal)_count", b"".join(files.values()))
    assert [name for name in files if not name.endswith((".json", ".md"))] == [
        "vocabulary.parquet",
        "folds.safetensors",
    ]
    assert set(pq.read_table(BytesIO(files["vocabulary.parquet"]))["count"].to_pylist()) == {0}
    manifest = Manifest.model_validate_json(files["manifest.json"])
    assert manifest.task.horizon.days == HORIZON_DAYS and manifest.attrition[0].remaining == 0
    assert all(
        words in files["model_card.md"].decode() for words in ("I50", "1826 days", "| Women | ", "AUC")
    )


def test_export_replaces_only_a_model_and_a_damaged_one_is_named(home, tmp_path):
    (tmp_path / "model.zip").write_bytes((home / "model.zip").read_bytes()[:5000])
    with pytest.raises(UserError, match="not from toobert export"):
        toobert.export(home / "run", tmp_path / "model.zip")
    with pytest.raises(UserError, match=r"model\.zip is damaged"):
        toobert.load_run(tmp_path / "model.zip")


def test_a_model_is_validated_and_recalibrated_in_a_region_with_another_base_rate(home, tmp_path):
    south, out = region(tmp_path / "south", "south", 3000), tmp_path / "out"
    printed = command("evaluate", south, "--run", home / "model.zip", "--out", out, "--recalibrate")
    assert printed.index("exact") < printed.index("may leave")
    results = json.loads((out / "exact" / "metrics.json").read_bytes())
    after, before = (model["risk"] for model in results["models"].values())
    assert before["predicted"] > 2 * before["observed"] and before["calibration"] == "refuted"
    assert (
        after["predicted"] == pytest.approx(after["observed"], rel=0.02) and after["calibration"] == "shown"
    )
    assert results["basis"] == "external" and results["patients"]["test"]["not_judged"] == 0
    [risks] = (line for line in results["populations"] if line["characteristic"] == "Observed risk")
    assert risks["validation"] == f"{before['observed']:.1%}"
    assert float(risks["training"].rstrip("%")) == pytest.approx(40, abs=4)
    assert "The two populations" in (out / "report.html").read_text("utf-8")

    # The saved model is right for other patients of the south, as a folder and as a file.
    others = region(tmp_path / "others", "south", 3000, seed=2, inputs=[])
    again = toobert.evaluate(others, tmp_path / "again", run=toobert.export(out, tmp_path / "south.zip"))
    [risk] = (model["risk"] for model in again["models"].values())
    assert risk["predicted"] == pytest.approx(risk["observed"], rel=0.12)
    risks = toobert.predict(out, south)
    assert risks["seen"].to_numpy().all()
    assert toobert.explain_patient(out, south, "p000000").score == pytest.approx(
        risks["risk"][0].as_py(), abs=1e-6
    )
    for model, message in ((out, "seen every patient"), (tmp_path / "south.zip", "cannot tell")):
        with pytest.raises(UserError, match=message):
            toobert.evaluate(south, tmp_path / "twice", run=model)


def test_a_recalibrated_risk_comes_from_other_patients(home, tmp_path):
    toobert.evaluate(
        region(tmp_path / "south", "south", 300), tmp_path / "out", run=home / "run", recalibrate=True
    )
    saved = pq.read_table(tmp_path / "out" / "predictions.parquet")[:300]
    raw = toobert.predict(home / "run", tmp_path / "south")["risk"].to_numpy()
    labels, weights = saved["label"].fill_null(0).to_numpy(), saved["weight"].to_numpy()
    # Each fold's risks are one line of the raw log odds: the line that the other folds give.
    found, logits = logits_of(saved["score"].to_numpy()), logits_of(raw)
    fold = _folds(Judged(Samples.read(tmp_path / "south"), np.ones(300, bool), {}, "external"))
    for number in range(5):
        others = (fold != number) & (weights > 0)
        line = fit_calibration(logits[others], labels[others], weights[others])
        assert found[fold == number] == pytest.approx(
            line.slope * logits[fold == number] + line.intercept, abs=1e-3
        )


def test_each_horizon_is_judged_predicted_and_recalibrated(tmp_path):
    task = {"horizon": INDEX_TABLE | {"days": [900, HORIZON_DAYS]}}
    trained = toobert.train(region(tmp_path / "north", patients=600, task=task), tmp_path / "run", QUICK)
    assert list(trained["horizons"][0]["models"]) == ["toobert", "transformer"]
    south = region(tmp_path / "south", "south", 1000, task=task)
    results = toobert.evaluate(south, tmp_path / "out", run=tmp_path / "run", recalibrate=True)
    early, late = (
        at["models"]["recalibrated"]["risk"]["observed"] for at in (results["horizons"][0], results)
    )
    risks = toobert.predict(tmp_path / "out", south)
    by_900, by_end = risks["risk_900d"].to_numpy(), risks["risk"].to_numpy()
    assert [by_900.mean(), by_end.mean()] == pytest.approx([early, late], rel=0.1)
    assert early < 0.7 * late and (by_900 <= by_end).all()


def test_on_its_own_cohort_a_model_is_judged_on_the_unseen_patients(home, tmp_path):
    trained = json.loads((home / "run" / "exact" / "metrics.json").read_bytes())
    results = toobert.evaluate(home / "cohort", tmp_path / "out", run=home / "model.zip")
    assert results["basis"] == "unseen" and results["patients"]["test"]["not_judged"] == 900
    assert results["models"]["toobert"]["auc"] == pytest.approx(trained["models"]["toobert"]["auc"], abs=1e-3)
    with pytest.raises(UserError, match="must not be"):
        toobert.evaluate(home / "cohort", home / "run", run=home / "run")


def test_seen_patients_are_marked_in_a_new_delivery_and_not_in_another_region(home, tmp_path):
    delivery = for_scoring(tmp_path / "new", patients=1100, inputs=[])
    expected = [number < 1000 and number % 10 != 9 for number in range(1100)]
    assert toobert.predict(home / "run", delivery)["seen"].to_pylist() == expected
    assert not toobert.predict(home / "run", region(tmp_path / "south", "south"))["seen"].to_numpy().any()
    same_files = for_scoring(tmp_path / "same", patients=20)
    assert toobert.predict(home / "model.zip", same_files)["seen"].null_count == 20


@pytest.mark.parametrize("model", ["run", "model.zip"])
def test_another_split_of_the_training_source_is_refused(home, tmp_path, model):
    def resplit(rows):
        rows[0]["split"] = "test"

    with pytest.raises(UserError, match="another split"):
        toobert.predict(home / model, region(tmp_path, patients=50, edit=resplit, split={"seed": 1}))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"task": {"window_months": 1}}, "window_months: 1 here, and 6 in training"),
        ({"task": {"token_length": {"ATC": 5}}}, "token_length"),
        ({"task": {"removed_drugs": ["C03C"]}}, "removed_drugs: C03C here, and none"),
        ({"task": {"extra_tokens": ["procedures"]}}, "extra_tokens"),
        ({"task": {"outcome": {"death": True}}}, "definition of the outcome"),
        ({"task": {"horizon": INDEX_TABLE | {"days": 30}}}, "horizon: 30d here, and 1826d"),
        ({"source": {"visit_unit": "stay"}}, "visit unit"),
        ({"source": {"icd_mapping": "icd10_to_icd9"}}, "ICD mapping"),
        ({"lab_edges": [{"item": 1, "unit": "g", "bin": 2, "lowest": 3.0}]}, "laboratory bins"),
        ({"last_visits": 5}, "visits kept"),
    ],
)
def test_a_cohort_built_by_other_rules_is_refused(home, tmp_path, changes, named):
    cohort = region(tmp_path, "south", 10, **changes)
    for use in (toobert.predict, lambda *paths: toobert.explain_patient(*paths, "p000001")):
        with pytest.raises(UserError, match=named):
            use(home / "model.zip", cohort)


def test_another_drug_map_is_refused_on_the_training_source_and_named_elsewhere(home, tmp_path, capsys):
    def mapped(name):
        inputs = [DICTIONARY | {"table": "events", "sha256": name}, DICTIONARY | {"table": "drug map"}]
        measurements = {"drugs_unmapped": {"numerator": 0, "denominator": 1}}
        return region(tmp_path / name, name, 10, inputs=inputs, measurements=measurements)

    with pytest.raises(UserError, match="content of the drug map"):
        toobert.predict(home / "model.zip", mapped("north"))
    toobert.predict(home / "model.zip", mapped("south"))
    assert "drug map is not the model's" in capsys.readouterr().err


def test_predict_writes_csv_and_says_what_the_risks_are_worth(home, tmp_path):
    def edit(rows):
        rows[0]["patient_id"], rows[1]["patient_id"] = "=1+1", "007"

    periods = [{"table": "t", "kind": "drugs", "starts": "2000-01-01", "ends": "2001-02-03", "records": 50}]
    cohort = region(tmp_path / "south", "south", 40, edit, source={"periods": periods})
    for _ in range(2):
        printed = flat(command("predict", home / "run", cohort, "--out", tmp_path / "risks.csv"))
    for words in ("drugs end on 3 February 2001", "not shown to be calibrated", "I50", "1826 days"):
        assert words in printed
    assert [line[:7] for line in (tmp_path / "risks.csv").read_text("utf-8").splitlines()[1:3]] == [
        '"007",0',
        '"\'=1+1"',
    ]
    results = toobert.evaluate(cohort, tmp_path / "out", scores=tmp_path / "risks.csv")
    assert list(results["models"]) == ["risk"] and results["patients"]["test"]["not_judged"] == 0
    (tmp_path / "mine.csv").write_text("patient_id,sample\n", encoding="utf-8")
    with pytest.raises(UserError, match="not from toobert predict"):
        command("predict", home / "run", cohort, "--out", tmp_path / "mine.csv")


def test_train_by_default_keeps_another_cohorts_model(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert default_run(home / "cohort") == Path("runs/toy")
    shutil.copytree(home / "run", "runs/toy")
    assert default_run(home / "cohort") == Path("runs/toy")
    assert default_run(region(tmp_path / "south", "south", 10)) == Path("runs/south")
    assert default_run(region(tmp_path / "toy", patients=10, task={"window_months": 1})) == Path("runs/toy-2")
    Path("runs/toy/provenance.json").unlink()
    assert default_run(home / "cohort") == Path("runs/cohort")


def test_explain_gives_points_a_typical_risk_and_a_page(home, tmp_path):
    rows = pq.read_table(home / "cohort" / "labelled.parquet").to_pylist()
    row = next(row for row in rows if RISK_CODES[0] in str(row["visit_codes"]))
    found = toobert.explain_patient(home / "model.zip", home / "cohort", row["patient_id"])
    for table in (found.codes, found.visits):
        assert sum(table["points"].to_pylist()) == pytest.approx(
            100 * (found.score - found.empty_score), abs=0.01
        )
    # Whatever the age and sex, four in ten have a risk of 85%, and the rest of 10%.
    assert found.typical_risk == pytest.approx(0.4, abs=0.08) and found.score > 0.6

    cohort = region(
        tmp_path / "odd",
        "south",
        5,
        lambda rows: rows[0].update(patient_id="<b>", index_date=date(2012, 3, 4)),
    )
    printed = flat(
        command("explain", home / "run", cohort, "--patient", "<b>", "--out", tmp_path / "page.html")
    )
    page = (tmp_path / "page.html").read_text("utf-8")
    for words in ("I50", "4 March 2012", "1826 days", "For a typical", "percentage points"):
        assert words in printed and words in page
    assert "Patient &lt;b&gt;" in page and page.count("<img") == 1
    with pytest.raises(UserError, match="not from toobert explain"):
        found.write_page(str(home / "run" / "report.html"))


def test_the_texts_for_a_paper_follow_the_run(home):
    methods, checklist = (
        (home / "run" / "exact" / name).read_text("utf-8") for name in ("methods.md", "tripod_ai.md")
    )
    counts = json.loads((home / "run" / "exact" / "metrics.json").read_bytes())["patients"]["test"]
    assert all(
        words in methods for words in ("blend", "width: 8", "simulated", f"of whom {counts['cases']} had")
    )
    named = set(re.findall(r"`(\w+\.(?:csv|md|html))`", checklist))
    assert len(named) > 5 and named <= {path.name for path in (home / "run" / "exact").iterdir()}


def test_an_older_run_is_evaluated_and_with_its_cohort_exported(tmp_path):
    assert toobert.evaluate(STORED / "cohort", tmp_path / "out", run=STORED / "run")["basis"] == "unseen"
    with pytest.raises(UserError, match="--cohort"):
        toobert.export(STORED / "run", tmp_path / "model.zip")
    model = toobert.export(STORED / "run", tmp_path / "model.zip", STORED / "cohort")
    expected = pq.read_table(STORED / "scores.parquet")["risk"].to_pylist()
    assert toobert.predict(model, STORED / "cohort")["risk"].to_pylist() == pytest.approx(expected, abs=1e-5)
    other = shutil.copytree(STORED / "cohort", tmp_path / "cohort")
    edit_json(
        other / "manifest.json",
        task=json.loads((other / "manifest.json").read_bytes())["task"] | {"window_months": 1},
    )
    with pytest.raises(UserError, match="window_months"):
        toobert.predict(STORED / "run", other)


def test_new_patients_are_not_scored_long_after_a_table_has_ended(home, tmp_path):
    def scored(name, other_starts, records=5000):
        spans = {"old": ("1990-01-01", "2001-02-03"), "other": (other_starts, "2030-01-01")}
        periods = [
            {"table": table, "kind": "diagnoses", "starts": starts, "ends": ends, "records": records}
            for table, (starts, ends) in spans.items()
        ]
        cohort = region(tmp_path / name, "south", 10, purpose="scoring", source={"periods": periods})
        return len(toobert.predict(home / "model.zip", cohort))

    with pytest.raises(UserError, match=r"In old, the diagnoses end on 3 February 2001.*-date 2001-02-03"):
        scored("ended", "1990-01-01")
    assert scored("taken over", "2001-02-04") == scored("few", "1990-01-01", records=50) > 0

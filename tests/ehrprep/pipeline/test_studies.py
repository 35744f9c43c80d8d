"""What a task file can say, on a handful of patients whose answers are worked by hand."""

import json
from datetime import date, datetime
from xml.etree import ElementTree

import polars as pl
import pytest
from typer.testing import CliRunner

from ehrcommon.baseline import read_baseline
from ehrcommon.errors import UserError
from ehrprep import Options, build_for_scoring, export_meds, show_patient
from ehrprep.cli import app
from tests.ehrprep.pipeline.building import (
    Built,
    build,
    rows_of,
    write_csv,
    write_mimic,
    write_registers,
    write_task,
)
from tests.ehrprep.pipeline.generated import register_rows

EVENTS = """
    1 2009-01-01 E119 ICD10 -
    1 2009-06-01 hba1c LAB 48
    1 2010-03-01 E119 ICD10 -
    1 2010-09-01 ER VISIT -
    2 2009-01-01 I10 ICD10 -
    2 2009-06-01 hba1c LAB 53
    2 2009-07-01 hba1c LAB 40
    2 2010-01-01 A10BA02 ATC -
    3 2009-02-01 I10 ICD10 -
    3 2010-06-01 hba1c LAB 60
    3 2012-12-31 ER VISIT -
"""
AT_2010 = {"index_date": "2010-01-01", "months": 12}


@pytest.fixture
def source(data):
    write_csv(data / "events.csv", "patient_id date code system value", rows_of(EVENTS))
    write_csv(data / "people.csv", "patient_id sex home", rows_of("1 F a\n2 M a\n3 F -\n4 M b"))
    settings = "{events: {files: events.csv}, people: {files: people.csv}, follow_up_end: 2012-12-31}"
    (data / "source.yaml").write_text(settings, encoding="utf-8")
    return data


def study(source, **content):
    content = {
        "outcome": {"codes": {"VISIT": ["er"]}, "recurrent": True},
        "horizon": AT_2010,
        "min_visits": 0,
    } | content
    return build(source, write_task(source.parent, content), min_visits=None)


def baseline(built):
    return {row.pop("patient_id"): list(row.values())[1:] for row in read_baseline(built.folder).to_pylist()}


def test_the_first_of_two_codes_may_stand_in_the_history(source):
    twice = {"codes": {"ICD10": ["E11"]}, "at_least": 2}
    built = study(source, phenotypes={"diabetes": twice}, outcome={"phenotype": "diabetes"})
    assert (built.decision(1), built.rows("labelled")["1"]["event_days"]) == (1, 59)
    assert "ICD10/E119" in built.visits(1)["2009-01-01"]


def test_values_give_tokens_and_meet_limits_as_of_the_index_date(source):
    phenotypes = {
        "raised": {"codes": {"LAB": ["HbA1c"]}, "above": 48},
        "middling": {"codes": {"LAB": ["hba1c"]}, "above": 41, "below": 52},
    }
    built = study(source, phenotypes=phenotypes, describe=list(phenotypes), token_length={"ATC": 5})
    assert baseline(built) == {
        "1": [False, True],
        "2": [True, False],
        "3": [False, False],
        "4": [False, False],
    }
    assert built.visits(2) == {
        "2009-01-01": "ICD10/I10 LAB/hba1c/Q5",
        "2009-07-01": "LAB/hba1c/Q1",
        "2010-01-01": "ATC/A10BA",
    }
    assert (built.visits(4), built.manifest["phenotypes"]) == ({}, {"raised": 2, "middling": 1})


def test_a_limit_holds_in_one_unit(source):
    results = "1 7.0 %\n2 38 mmol/mol\n3 53 MMOL/MOL\n4 60 -"
    rows = [[patient, "2009-06-01", "hba1c", "LAB", *rest] for patient, *rest in rows_of(results)]
    rows += [[*row, ""] for row in rows_of(EVENTS) if row[3] != "LAB"]
    write_csv(source / "events.csv", "patient_id date code system value unit", rows)

    def raised(*limits):
        parts = [{"codes": {"LAB": ["hba1c"]}, "above": above, "unit": unit} for above, unit in limits]
        built = study(source, phenotypes={"raised": {"any": parts}}, describe=["raised"])
        return [patient for patient, (is_met,) in baseline(built).items() if is_met]

    with pytest.raises(UserError, match=r'raised: the values are in "mmol/mol", "" \(no unit\) and "%"'):
        raised((6.5, []))
    with pytest.raises(UserError, match='raised: no value is in "g/L"'):
        raised((6.5, "g/L"))
    assert raised((6.5, "%"), (48, "mmol/Mol"), (1, "g/L")) == ["1", "3"]
    assert raised((48, ["mmol/mol", ""])) == ["3", "4"]


def test_each_test_in_a_phenotype_must_have_its_own_unit(source):
    rows = [[*row, "%"] for row in rows_of(EVENTS)] + [[2, "2009-06-01", "glucose", "LAB", 9, "mmol/L"]]
    write_csv(source / "events.csv", "patient_id date code system value unit", rows)
    parts = [
        {"codes": {"LAB": ["hba1c"]}, "above": 6.5, "unit": "%"},
        {"codes": {"LAB": ["glucose"]}, "above": 126, "unit": "mg/dL"},
    ]
    with pytest.raises(UserError, match='raised: no value is in "mg/dL"'):
        study(source, phenotypes={"raised": {"any": parts}}, describe=["raised"])


def test_covariates_are_read_as_of_the_index_date(source):
    rows = "1 2009-01-01 20,5 never\n1 2010-01-01 22 -\n1 2010-01-02 30 daily\n"
    rows += "2 2011-01-01 40 daily\n3 2008-01-01 NA 7"
    write_csv(source / "checks.csv", "patient_id date BMI Smoking", rows_of(rows), delimiter=";")
    built = study(source, covariates={"file": str(source / "checks.csv"), "columns": ["bmi", "smoking"]})
    assert baseline(built) == {"1": [22, "never"], "2": [None, None], "3": [None, "7"], "4": [None, None]}

    with pytest.raises(UserError, match="Give the new patients' as --covariates"):
        build_for_scoring(built.folder, source, source.parent / "new")
    new = write_csv(source.parent / "new.csv", "patient_id bmi smoking", [[2, 25, 1]])
    cohort = build_for_scoring(built.folder, source, source.parent / "new", covariates=[new])
    assert baseline(Built(cohort.folder, cohort.manifest))["2"] == [25, "1"]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ("1 20\n2 21\n3 <15", "line 4, column bmi: 1 values among the numbers are not numbers"),
        ("1 20\n1 21", "two values of bmi"),
        ("P1 20", "No patient in the table of covariates is in the source"),
    ],
)
def test_covariates_that_would_mislead_are_refused(source, rows, named):
    path = write_csv(source.parent / "checks.csv", "patient_id bmi", rows_of(rows))
    with pytest.raises(UserError, match=named):
        study(source, covariates={"file": path.name, "columns": "bmi"})


def test_an_ohdsi_cohort_table_gives_index_dates(source):
    rows = rows_of("7 1 2010-01-01\n7 1 2010-09-01\n7 1 2010-09-01\n8 2 2010-01-01\n7 9 2010-01-01")
    write_csv(source.parent / "cohort.csv", "cohort_definition_id subject_id cohort_start_date", rows)
    with pytest.raises(UserError, match="holds 2 cohorts"):
        study(source, horizon={"index_table": "cohort.csv", "months": 12})
    built = study(source, horizon={"index_table": {"file": "cohort.csv", "cohort_id": 7}, "months": 12})
    assert (built.labels(1), built.decision(2), built.measured("index_patients_unknown")) == (
        [1, 0],
        "no_index_date",
        1,
    )


def test_meds_labels_need_no_outcome_and_keep_their_time_of_day(source):
    (source.parent / "labels").mkdir()
    times = [datetime(2010, 3, 1), datetime(2010, 1, 1, 9), datetime(2010, 1, 1)]
    labels = pl.DataFrame(
        {"subject_id": [1, 2, 3], "prediction_time": times, "boolean_value": [True, False, None]}
    )
    for number, part in enumerate(labels.iter_slices(2)):
        part.write_parquet(source.parent / "labels" / f"{number}.parquet")
    built = study(source, outcome=None, horizon={"index_table": "labels"})
    assert [built.labels(patient) for patient in (1, 2, 3)] == [[1], [0], [None]]
    assert ("2010-03-01" in built.visits(1), "2010-01-01" in built.visits(2)) == (True, False)


@pytest.mark.parametrize(
    ("phenotype", "named"),
    [
        ({"codes": {"READ": ["G58"]}}, "the source has no READ codes"),
        ({"codes": {"ICD10": ["I10"]}, "above": 1}, "no numeric values"),
        ({"codes": {"ATC": ["C10AA05"]}}, "only the class of ATC C10AA05"),
    ],
)
def test_a_code_that_the_source_cannot_resolve_is_refused(source, phenotype, named):
    write_csv(
        source / "events.csv",
        "patient_id date code system value",
        rows_of(EVENTS + "3 2009-01-01 C10A ATC -"),
    )
    with pytest.raises(UserError, match=f"(?s)cannot resolve.*sought: .*{named}"):
        study(source, phenotypes={"sought": phenotype})


def test_an_ingredient_is_found_in_a_combination_and_a_result_outside_any_stay(data):
    stays = "\n".join(f"{n} {n} 2150-01-01T08:00 2150-01-05T08:00 486" for n in (1, 2, 3))
    write_mimic(
        data, stays, [[1, 1, "Caduet", "PO"], [2, 2, "Simvastatin", "PO"]], deaths={"3": "2150-02-01"}
    )
    results = (
        "2 - 50912 2149-12-01T09:00 2149-12-01T10:00 2.5\n3 3 50912 2150-01-05T07:00 2150-01-05T09:00 2.5"
    )
    write_csv(
        data / "labevents.csv", "subject_id hadm_id itemid charttime storetime valuenum", rows_of(results)
    )
    phenotypes = {"statin": {"codes": {"ATC": "C10AA05"}}, "kidneys": {"codes": {"LAB": "50912"}, "above": 2}}
    task = {"outcome": {"death": True}, "horizon": {"index_visit": 1, "months": 6}}
    built = study(data, **task, phenotypes=phenotypes, describe=list(phenotypes))
    assert [baseline(built)[n] for n in "123"] == [[True, False], [False, True], [False, False]]
    assert not built.manifest["lab_edges"]


@pytest.fixture(scope="module")
def landmarks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("landmarks")
    source = write_registers(folder / "data", **register_rows(1, 400), settings="people: {files: people.csv}")
    write_csv(source / "people.csv", "lopnr sex family", [[n, "FM"[n % 2], n // 3] for n in range(1, 401)])
    task = """
        phenotypes:
          diabetes: {codes: {ICD10: [E11, E14]}, at_least: 2, days_apart: 30}
          pneumonia: {codes: {ICD10: [J12-J18]}}
        exclude: [{has: pneumonia, within_days: 90}]
        outcome: {codes: {ICD10: [N18, C61]}}
        describe: diabetes
        split_by: family
        horizon:
          index_date: [2003-01-01, 2003-04-01, 2004-01-01, 2005-01-01, 2006-01-01]
          months: 9
          test_from: 2005-01-01
    """
    return build(source, write_task(folder, task), folder / "cohorts" / "landmarks", Options(), report=True)


def test_a_family_stays_in_one_split_and_fold_and_on_one_side_of_the_cut_off(landmarks):
    rows = landmarks.all_rows("labelled")
    assert len({(row["group"], row["split"], row["fold"]) for row in rows}) == len(
        {row["group"] for row in rows}
    )
    assert {row["split"] for row in rows} == {"pretrain", "finetune", "test"}
    assert all((row["split"] == "test") == (row["index_date"] >= date(2005, 1, 1)) for row in rows)
    trajectories = landmarks.all_rows("trajectories")
    assert max(row["visit_dates"][-1] for row in trajectories if row["split"] != "test") <= date(2004, 1, 1)


def test_the_report_states_the_users_rules_in_plain_words(landmarks):
    report = json.loads((landmarks.folder / "report.json").read_bytes())
    rule = "with pneumonia on the index date or in the 90 days before"
    assert rule in [step["description"] for step in report["attrition"]]
    assert f"We excluded patients {rule}." in report["methods"][0]
    assert (
        "diabetes as records of ICD-10 E11, E14 on at least 2 different days spanning at least 30 days"
        in report["methods"][0]
    )
    assert "Some listed codes match nobody: ICD10 E14 in diabetes." in report["verdict"]["attention"]
    assert "diabetes" in [row["name"] for row in report["table_one"]["label"]["rows"]]
    page = (landmarks.folder / "report.html").read_text(encoding="utf-8").partition("<body>")[2].lower()
    assert "control" not in page and " cases" not in page


def test_inspect_counts_what_a_build_would(landmarks, monkeypatch):
    monkeypatch.chdir(landmarks.folder.parents[1])
    shown = CliRunner().invoke(app, ["inspect", "--task", "task.yaml"], catch_exceptions=False)
    own_rule = next(step for step in landmarks.manifest["attrition"] if step["rule"] == "exclude_1")
    lines = [line.split() for line in shown.stdout.splitlines()]
    assert [str(landmarks.manifest["phenotypes"]["diabetes"]), "diabetes"] in lines
    assert [f"{own_rule[key]:,}" for key in ("samples_removed", "samples_remaining")] in [
        line[2:4] for line in lines
    ]
    assert "Reading" not in shown.stderr

    found = CliRunner().invoke(app, ["codes", "heart", "failure"], catch_exceptions=False).stdout
    with_code = {
        row[0] for text in register_rows(1, 400).values() for row in rows_of(text) if "I509" in row[-1]
    }
    assert f"{len(with_code) + 1}  ICD10 I509  Heart failure, unspecified" in found


def test_show_and_export_give_each_sample_only_its_own_past(landmarks, tmp_path):
    samples = landmarks.samples()
    patient = next(patient for patient, rows in samples.items() if len(rows) == 3)
    assert "Sample 2: Included as" in (shown := show_patient(landmarks.folder, patient, 0))
    assert "History of sample 0" in shown

    export_meds(landmarks.folder, tmp_path / "meds")
    events = pl.read_parquet(tmp_path / "meds/data/*/*.parquet").filter(
        pl.col("code").str.contains("^(ICD|ATC)")
    )
    labels = pl.read_parquet(tmp_path / "meds/labels/task/*.parquet")
    known = labels.join(events, on="subject_id").filter(pl.col("time") <= pl.col("prediction_time"))
    seen = known.group_by(pl.col("subject_id").cast(pl.String), pl.col("prediction_time").dt.date()).agg(
        "code"
    )
    assert seen.height == labels.height > len(samples)
    for subject, day, codes in seen.rows():
        so_far = [row for row in samples[subject] if row["index_date"] <= day]
        assert set(codes) == {code for row in so_far for visit in row["visit_codes"] for code in visit}


def test_new_patients_can_be_labelled_by_a_trained_cohorts_rules(landmarks, data):
    source = write_registers(data, **register_rows(2, 400))
    cohort = build_for_scoring(landmarks.folder, source, data.parent / "new", labels=True)
    task = landmarks.manifest["task"]
    task = task | {"split_by": None, "horizon": task["horizon"] | {"test_from": None}}
    alone, like = build(source, write_task(data.parent, task)), Built(cohort.folder, cohort.manifest)

    def outcomes(built):
        return {
            (row["patient_id"], row["index_date"], row["event_kind"], row["event_days"])
            for row in built.all_rows("labelled")
        }

    # A history of only unknown tokens is none.
    assert outcomes(like) <= outcomes(alone) and len(outcomes(like)) > 0.98 * len(outcomes(alone))
    assert {row["split"] for row in like.all_rows("labelled")} == {"test"}
    assert like.tables()["vocabulary"] == landmarks.tables()["vocabulary"]


def test_the_exact_results_hide_nothing_and_are_files_too(landmarks):
    flow = pl.read_csv(landmarks.folder / "exact" / "flow.csv")
    assert flow["Samples removed"].to_list() == [
        step["samples_removed"] for step in landmarks.manifest["attrition"]
    ]
    for name in ("flow", "cumulative-incidence", "age-at-the-index-date"):
        assert ElementTree.parse(landmarks.folder / "exact" / f"{name}.svg").getroot().tag.endswith("}svg")
    assert (
        "median" not in (landmarks.folder / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    )


def test_a_count_of_many_samples_from_few_people_is_hidden(data):
    regulars = [
        f"{n} {2000 + year}-01-01 {'E119' if n < 4 else 'J189'}" for n in range(1, 31) for year in range(12)
    ]
    write_registers(data, outpatient="\n".join([*regulars, *(f"{n} 2012-01-01 I509" for n in range(10, 30))]))
    task = {
        "phenotypes": {"rare": {"codes": {"ICD10": "E11"}}},
        "describe": "rare",
        "outcome": {"codes": {"ICD10": "I50"}},
    }
    built = build(data, write_task(data, task), report=True)
    report = json.loads((built.folder / "report.json").read_bytes())
    (row,) = (row for row in report["table_one"]["label"]["rows"] if row["name"] == "rare")
    assert sum(row["rare"] for row in read_baseline(built.folder).to_pylist()) == 33
    assert row["cells"]["controls"] == {"count": None, "share": None}
    assert "ICD10/E119" not in [code["code"] for code in report["audit"]["codes"]]

import csv
import json
from datetime import datetime

import meds
import polars as pl
import pyarrow.parquet as pq
import pytest

from ehrcommon.errors import UserError
from ehrprep import export_meds
from tests.ehrprep.pipeline.building import build, rows_of, write_csv, write_registers, write_task
from tests.ehrprep.pipeline.generated import register_rows

# The MEDS demo's twenty patients hold no new case of heart failure, so kidney failure is compared too.
KIDNEY_FAILURE = "outcome: {codes: {ICD9: [584], ICD10: [N17]}}"


def cases(built, ids=None):
    """Everyone with the outcome, and whether they had it from their first visit."""
    rows = built.rows("decisions").values()
    return {
        (ids or {}).get(row["patient_id"], row["patient_id"]): row["rule"]
        for row in rows
        if row["label"] == 1
    }


def test_the_omop_demo_has_the_raw_demos_cases(open_data, tmp_path):
    omop = open_data / "mimic-iv-demo-omop-0.9"
    people = pl.read_csv(omop / "1_omop_data_csv" / "person.csv", infer_schema=False)
    found = build(omop, out=tmp_path / "omop")
    expected = cases(build(open_data / "mimic-iv-demo-2.2", out=tmp_path / "raw"))
    assert cases(found, dict(people["person_id", "person_source_value"].rows())) == expected
    assert "included" in expected.values()
    assert found.fates("condition_occurrence")["free text, or a code that is not ICD"] > 10_000


def test_the_meds_demo_has_the_raw_demos_cases(open_data, tmp_path):
    source = open_data / "mimic-iv-demo-meds-0.0.1"
    task = write_task(tmp_path, KIDNEY_FAILURE)
    found = build(source, task, tmp_path / "meds")
    shared = found.rows("decisions").keys()

    def raw_cases(task):
        everyone = cases(build(open_data / "mimic-iv-demo-2.2", task, tmp_path / "raw"))
        return {patient: rule for patient, rule in everyone.items() if patient in shared}

    assert cases(found) == raw_cases(task)
    assert set(raw_cases("hf").values()) == {"prevalent"}
    with pytest.raises(
        UserError, match=rf"(?s)no cases.* {len(raw_cases('hf'))} +\d+ +with no history before"
    ):
        build(source, "hf", tmp_path / "meds")


def write_omop(folder):
    write_csv(
        folder / "PERSON.csv",
        "person_id gender_concept_id year_of_birth",
        rows_of("1 8532 1950\n2 8507 1950"),
    )
    visits = """
        11 1 9202 2010-01-01 2010-01-01
        12 1 9201 2010-03-01 2010-03-09
        13 1 9201 2012-01-01 2012-01-03
        21 2 9202 2010-01-01 2010-01-01
        22 2 9202 2012-01-01 2012-01-01
    """
    header = "visit_occurrence_id person_id visit_concept_id visit_start_date visit_end_date"
    write_csv(folder / "VISIT_OCCURRENCE.csv", header, rows_of(visits))
    conditions = """
        1 11 2010-01-01 local-7 101
        1 - 2010-03-05 E11.9 0
        1 13 2012-01-01 local-8 102
        2 21 2010-01-01 E11.9 0
        2 22 2012-01-01 E11.9 0
        2 - 2011-01-01 J18.9 0
    """
    header = (
        "person_id visit_occurrence_id condition_start_date "
        "condition_source_value condition_source_concept_id"
    )
    write_csv(folder / "CONDITION_OCCURRENCE.csv", header, rows_of(conditions))
    header = "person_id visit_occurrence_id drug_exposure_start_date drug_concept_id drug_source_value"
    # The second is a refill that names the first visit, and comes after the outcome.
    write_csv(
        folder / "DRUG_EXPOSURE.csv", header, rows_of("1 11 2010-01-01 103 x\n1 11 2013-01-01 0 N02BE01")
    )
    concepts = [
        [101, "ICD9CM", "401.9", '"Essential'],
        [102, "ICD10CM", "I50.9", ""],
        [103, "RxNorm", "1", "metformin 500 MG Oral Tablet"],
    ]
    write_csv(
        folder / "CONCEPT.csv",
        "concept_id vocabulary_id concept_code concept_name",
        concepts,
        delimiter="\t",
        quotechar=None,
    )
    return folder


def test_omop_with_its_vocabulary(data):
    built = build(write_omop(data))
    assert built.visits(1) == {"2010-01-01": "ATC/A10B ICD9/4019", "2010-03-01": "ICD10/E119"}
    assert (built.decision(1), built.rows("labelled")["1"]["sex"]) == (1, "F")
    assert built.fates("records in this task")["outside any stay"] == 1


def test_omop_as_a_spreadsheet_saves_it(data):
    expected = build(write_omop(data)).tables()
    header = ["Person Id", "Gender Concept Id", "Year Of Birth"]
    (data / "PERSON.csv").write_text(f'{",".join(header)}\n1,8532,"1,950"\n2,8507,1950.0\n', encoding="utf-8")
    header, *concepts = (data / "CONCEPT.csv").read_text(encoding="utf-8").splitlines()
    padded = [[f" {cell} " for cell in line.split("\t")] for line in concepts]
    write_csv(data / "CONCEPT.csv", header, padded, delimiter="\t", quoting=csv.QUOTE_ALL)
    path = data / "CONDITION_OCCURRENCE.csv"
    text = (
        path.read_text(encoding="utf-8").replace("local-7,101", '"401,9",0').replace("J18.9", "J18.9\xa0\t")
    )
    path.write_text(text, encoding="utf-8")
    built = build(data)
    assert (built.tables(), built.fates("condition_occurrence")) == (expected, {"kept": 6})


def test_a_placeholder_year_of_birth_gives_no_age(data):
    write_csv(write_omop(data) / "PERSON.csv", "person_id year_of_birth", [[1, 1], [2, 2000]])
    assert [row["age"] and round(row["age"]) for row in build(data).rows("labelled").values()] == [None, 10]


def test_an_omop_vocabulary_that_loses_its_lines_is_refused(data):
    path = write_omop(data) / "CONCEPT.csv"
    path.write_bytes(path.read_bytes().replace(b"500 MG", b"500\tMG"))
    with pytest.raises(UserError, match=r"CONCEPT.csv: 1 lines cannot be read"):
        build(data)


@pytest.mark.parametrize("code_type", [pl.String, pl.Categorical])
def test_meds_codes_may_be_padded_categorical_or_in_lower_case(data, code_type):
    events = [
        (patient, datetime(year, 1, day), code)
        for patient, last in ((1, "ICD10CM/I50.9"), (2, "ICD10CM/J18.9"))
        for year, diagnosis in ((2010, " icd9cm/038.9 "), (2012, last))
        for day, code in ((1, " hospital_admission"), (5, diagnosis), (5, "Hospital_Discharge//HOME "))
    ]
    for folder in ("data", "metadata"):
        (data / folder).mkdir()
    (data / "metadata" / "dataset.json").write_text("{}", encoding="utf-8")
    schema = {"subject_id": pl.Int32, "time": pl.Datetime("ns", "UTC"), "code": code_type}
    pl.DataFrame(events, schema, orient="row").write_parquet(data / "data" / "0.parquet")
    built = build(data)
    assert (built.decision(1), built.visits(1)) == (1, {"2010-01-01": "ICD9/0389"})


def test_omop_in_windows(data):
    (write_omop(data) / "source.yaml").write_text("visits: windows", encoding="utf-8")
    built = build(data)
    assert built.visits(2) == {"2010-01-01": "ICD10/E119", "2011-01-01": "ICD10/J189"}


def test_a_plain_table_keeps_ids_as_written_and_pads_dotted_codes(data):
    rows = """
        007 2001-01-01 38.9 dx
        007 2003-01-01 428 dx
        7 2001-01-01 99231 px
        7 2003-01-01 8 dx
        7 2003-01-01 250a dx
        7 2003-01-01 x other
    """
    write_csv(data / "long.csv", "who day what domain", rows_of(rows))
    settings = """
        events:
          files: long.csv
          columns: {id: who, date: day, code: what, system: domain}
          systems: {dx: ICD-9-CM, px: CPT}
    """
    (data / "source.yaml").write_text(settings, encoding="utf-8")
    built = build(data)
    assert built.visits("007") == {"2001-01-01": "ICD9/0389"}
    assert list(built.visits("7", "trajectories").values()) == ["CPT/99231", "ICD9/008 ICD9/250A"]
    assert built.fates("events")["a coding system that source.yaml does not name"] == 1


def test_desynpuf_builds_as_a_plain_table(open_data, data):
    settings = f"""
        events:
          files: {json.dumps(str(open_data / "desynpuf-acs-1000" / "rwd.csv.gz"))}
          columns: {{date: event_date, code: event_code, system: domain}}
          systems: {{dx: ICD9, rx: NDC, px: PROCEDURE}}
    """
    (data / "source.yaml").write_text(settings, encoding="utf-8")
    built = build(data, window_months=1, min_visits=3, min_code_count=None, matching=None)
    assert built.manifest["rows"][0]["read"] == 69_333
    assert len(built.rows("labelled")) > 200


def test_an_export_passes_the_meds_schemas_and_reads_back(data, tmp_path):
    built = build(write_registers(data, **register_rows(3)))
    export_meds(built.folder, out := tmp_path / "meds")
    for path in out.glob("data/*/*.parquet"):
        meds.DataSchema.validate(pq.read_table(path))
    meds.LabelSchema.validate(labels := pq.read_table(out / "labels" / "hf.parquet"))
    meds.SubjectSplitSchema.validate(pq.read_table(out / meds.subject_splits_filepath))
    meds.CodeMetadataSchema.validate(pq.read_table(out / meds.code_metadata_filepath))
    meds.DatasetMetadataSchema.validate(json.loads((out / meds.dataset_metadata_filepath).read_bytes()))
    expected = {int(patient): row["label"] == 1 for patient, row in built.rows("labelled").items()}
    assert (
        dict(zip(labels["subject_id"].to_pylist(), labels["boolean_value"].to_pylist(), strict=True))
        == expected
    )
    events = pl.read_parquet(out / "data" / "*" / "*.parquet").join(pl.DataFrame(labels), on="subject_id")
    assert (events["time"] <= events["prediction_time"]).all()
    assert "ATC/C03C" not in events["code"]

    export_meds(built.folder, out, whole_records=True)
    assert build(out).rows("trajectories") == built.rows("trajectories")

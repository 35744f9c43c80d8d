import csv
import gzip
import json
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import datetime

import polars as pl
import pytest

from ehrcommon.errors import UserError
from ehrprep import Options, build_for_scoring, export_meds, show_patient
from ehrprep.ingest import sharding
from ehrprep.ingest.parsing import read_numbers
from tests.ehrprep.pipeline.building import Built, build, rows_of, write_csv, write_mimic, write_task
from tests.ehrprep.pipeline.reference import Stay, merged, split_of

HEADER = "subject_id hadm_id itemid charttime storetime valuenum valueuom"
PATIENTS = range(1, 41)
TEST_PATIENTS = {patient for patient in PATIENTS if split_of(patient) == "test"}


def write_labs(folder, results):
    """Three stays a patient, a year apart. Even patients get heart failure in the last."""
    stays = (
        f"{patient} {patient}{stay} 215{stay}-03-01T08:00 215{stay}-03-05T08:00 "
        + ("4280" if stay == 2 and patient % 2 == 0 else "486")
        for patient in PATIENTS
        for stay in range(3)
    )
    write_mimic(folder, "\n".join(stays))
    write_csv(folder / "labevents.csv", HEADER, results)
    return folder


def result(patient, stay, item, value, unit="mg/dL", day=2):
    moment = f"215{stay}-03-0{day}T09:00"
    return [patient, f"{patient}{stay}", item, moment, moment, value, unit]


def random_results(seed, scale=1):
    """Crowded onto few times and values, so that ties are common."""
    rng = random.Random(seed)
    return [
        result(
            patient, stay, item, scale * rng.randrange(30), rng.choice(["g/L", "%"]), rng.choice([2, 3, 6])
        )
        for patient in PATIENTS
        for stay in range(3)
        for item in rng.choices([1, 2, 3], k=8)
    ]


def labs(built, patient, table="labelled"):
    return [
        " ".join(code for code in codes.split() if code.startswith("LAB/"))
        for codes in built.visits(patient, table).values()
    ]


def test_every_result_has_its_fate(data):
    results = """
        2 20 1 2150-03-04T09:00 2150-03-04T10:00 9 mg/dL
        2 20 1 2150-03-02T09:00 2150-03-04T23:00 1 mg/dL
        2 20 1 2150-03-05T07:00 2150-03-05T08:01 1 mg/dL
        2 20 1 2150-03-04T11:00 2150-03-04T12:00 - -
        2 20 1 2150-03-04T12:00 2150-03-04T13:00 inf mg/dL
        2 20 1 2150-03-04T13:00 - 1 mg/dL
        2 - 1 2151-03-01T08:00 2151-03-01T09:00 1 MG/DL
        2 - 2 2151-03-05T09:00 2151-03-05T10:00 1 mg/dL
        2 - 2 2152-03-01T07:00 2152-03-01T07:30 1 mg/dL
        2 22 3 2152-03-01T06:00 2152-03-01T07:00 1 mg/dL
        2 10 4 2150-03-02T09:00 2150-03-02T10:00 1 mg/dL
        77 770 4 2150-03-02T09:00 2150-03-02T10:00 1 mg/dL
        2 20 4.5 2150-03-02T09:00 2150-03-02T10:00 1 mg/dL
        2 20 4 - 2150-03-02T10:00 1 mg/dL
    """
    built = build(write_labs(data, rows_of(results)), extra_tokens="labs", lab_bins=2)
    assert labs(built, 2) == ["LAB/1/Q2", "LAB/1/Q1"]
    assert labs(built, 2, "trajectories")[2] == "LAB/3/Q2"
    assert "77" not in built.rows("decisions")
    assert built.fates("labevents") == {
        "kept": 2,
        "names no admission, but was taken during a stay": 1,
        "not the last result of its item in its stay": 1,
        "stored after discharge": 1,
        "no numeric value": 2,
        "no time of storage": 1,
        "names no admission, and was taken outside any stay": 2,
        "names an admission that is not in the source": 2,
        "an item that is not a whole number": 1,
        "no specimen time": 1,
    }


def test_ties_constants_and_units(data):
    ten = range(1, 11)
    assert not TEST_PATIENTS & {*ten} and 12 in TEST_PATIENTS
    results = [
        *(result(patient, 0, 1, patient) for patient in ten),
        *(result(patient, 1, 1, 88 * (11 - patient), "umol/L") for patient in ten),
        *(result(patient, 0, 2, 7 * (patient == 10)) for patient in ten),
        *(result(patient, 0, 3, 100) for patient in ten),
        *(result(12, 0, item, value) for item, value in ((1, -5), (2, 6.9), (3, 1e9))),
        *(result(patient, 2, 1, 1, f"unit {patient}") for patient in (1, 3)),
    ]
    built = build(write_labs(data, results), extra_tokens="labs", min_code_count=2)
    assert [labs(built, patient)[0].split()[0][-1] for patient in ten] == list("1122334455")
    assert labs(built, 1, "trajectories") == ["LAB/1/Q1 LAB/2/Q3 LAB/3/Q3", "LAB/1/Q5", ""]
    assert labs(built, 12)[0] == "LAB/1/Q1 LAB/2/Q3 LAB/3/Q3"
    assert {token["code"] for token in built.manifest["rare_tokens"]} >= {"LAB/1/UNBINNED", "LAB/2/Q5"}
    assert "LAB/1/UNBINNED: not in the vocabulary" in show_patient(built.folder, "1")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    source = write_labs(tmp_path_factory.mktemp("labs") / "data", random_results(0))
    return build(source, extra_tokens="labs", options=Options())


def test_test_patients_shape_no_edge(trained, data):
    results = [row for row in random_results(0) if row[0] not in TEST_PATIENTS]
    results += [row for row in random_results(1, scale=100) if row[0] in TEST_PATIENTS]
    built = build(write_labs(data, results), extra_tokens="labs")
    assert len(built.manifest["lab_edges"]) == 30
    assert built.manifest["lab_edges"] == trained.manifest["lab_edges"]
    changed = {patient for patient in PATIENTS if labs(built, patient) != labs(trained, patient)}
    assert changed == TEST_PATIENTS


def test_neither_row_order_nor_parts_nor_shards_matter(trained, data, monkeypatch):
    results = random_results(0)
    random.Random(0).shuffle(results)
    (write_labs(data, []) / "labevents.csv").unlink()
    for part in range(2):
        write_csv(data / "labevents" / f"{part}.csv", HEADER, results[part::2])
    monkeypatch.setattr(sharding, "_BYTES_A_RESULT", 3_000_000)
    steps = []
    built = build(data, extra_tokens="labs", options=Options(cache=False, progress=steps.append))
    assert "Forming visits (2 of 3)" in steps
    assert built.tables() == trained.tables()
    assert built.manifest | {"inputs": None} == trained.manifest | {"inputs": None}


def test_the_future_changes_no_edge_or_history(tmp_path):
    task = write_task(
        tmp_path,
        "{outcome: {codes: {ICD9: [428]}}, horizon: {index_visit: 2, months: 12}, extra_tokens: [labs]}",
    )

    def is_known(row):
        return row[4] <= "2151-03-05T08:00"

    spliced = [*filter(is_known, random_results(0))]
    spliced += [row for row in random_results(1, scale=100) if not is_known(row)]
    before, after = (
        build(write_labs(tmp_path / name, results), task)
        for name, results in (("before", random_results(0)), ("after", spliced))
    )
    assert all(labs(before, 1))
    assert (after.manifest["lab_edges"], after.tables()) == (before.manifest["lab_edges"], before.tables())


def test_new_patients_get_the_trained_edges(trained, data, tmp_path):
    high = [result(patient, 0, 1, 1000 + patient, "%") for patient in PATIENTS]
    cohort = build_for_scoring(trained.folder, write_labs(data, high), tmp_path / "new")
    built = Built(cohort.folder, cohort.manifest)
    assert {labs(built, patient)[0] for patient in PATIENTS if patient % 2} == {"LAB/1/Q5"}
    assert built.manifest["lab_edges"] == trained.manifest["lab_edges"]

    write_labs(data, [[*row[:-1], "another unit"] for row in high])
    with pytest.raises(UserError, match="not in the trained cohort's vocabulary"):
        build_for_scoring(trained.folder, data, tmp_path / "other")
    manifest = cohort.folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"lab_edges": []}), encoding="utf-8")
    with pytest.raises(UserError, match="lab_edges is empty"):
        build_for_scoring(cohort.folder, data, tmp_path / "other")


def test_the_cache_keeps_numbers_of_bins_apart(trained):
    steps, beside = [], trained.folder.parent
    options = Options(progress=steps.append)
    built = build(beside / "data", out=beside / "two", options=options, extra_tokens="labs", lab_bins=2)
    assert not any(step.startswith("Reading") for step in steps)
    codes = pl.read_parquet(built.folder / "trajectories.parquet")["visit_codes"].explode().explode()
    assert set(codes.filter(codes.str.starts_with("LAB"))) == {f"LAB/{i}/Q{n}" for i in "123" for n in "12"}
    assert len(labs(built, 1, "trajectories")[0].split()) == len(labs(trained, 1, "trajectories")[0].split())


def expected_in_demo(hosp):
    """The rules in plain Python: the laboratory tokens of each patient's days of admission."""

    def table(name):
        with gzip.open(hosp / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)

    stays, rows = defaultdict(list), defaultdict(list)
    for row in table("admissions"):
        times = (datetime.fromisoformat(row[name]) for name in ("admittime", "dischtime"))
        stays[row["subject_id"]].append(Stay(*times, [row["hadm_id"]]))
    stays = {patient: merged(parts, False) for patient, parts in stays.items()}
    for row in table("labevents"):
        taken, stored = (datetime.fromisoformat(row[n] or "9999-01-01") for n in ("charttime", "storetime"))
        for stay in reversed(stays[row["subject_id"]]):
            if row["hadm_id"] in stay.events if row["hadm_id"] else stay.admitted <= taken:
                if row["valuenum"] and max(taken, stored) <= stay.discharged:
                    found = (taken, stored, float(row["valuenum"]), row["valueuom"].strip().lower())
                    rows[row["subject_id"], stay.admitted, row["itemid"]].append(found)
                break
    ranked, tokens = defaultdict(list), defaultdict(list)
    last = {key: max(found)[2:] for key, found in rows.items() if split_of(key[0]) != "test"}
    for (_, _, item), (value, unit) in sorted(last.items(), key=lambda pair: pair[1]):
        ranked[item, unit].append(value)
    for (patient, admitted, item), (value, unit) in last.items():
        values = ranked[item, unit]
        middle = bisect_left(values, value) + bisect_right(values, value)
        tokens[patient].append((admitted.date(), f"LAB/{item}/Q{1 + 5 * middle // (2 * len(values))}"))
    return {patient: sorted(found) for patient, found in tokens.items()}


def test_the_real_demo(open_data, tmp_path):
    source = open_data / "mimic-iv-demo-2.2"
    built = build(source, "pls", tmp_path / "cohort", extra_tokens="procedures,labs", report=True)
    found = {
        patient: sorted(
            (day, code)
            for day, codes in zip(row["visit_dates"], row["visit_codes"], strict=True)
            for code in codes
            if code.startswith("LAB/")
        )
        for patient, row in built.rows("trajectories").items()
        if row["split"] != "test"
    }
    assert found == expected_in_demo(source / "hosp")
    assert sum(built.fates("labevents").values()) == 107_727
    assert built.fates("procedures_icd") == {"kept": 722}

    export_meds(built.folder, tmp_path / "meds")
    described = dict(pl.read_parquet(tmp_path / "meds/metadata/codes.parquet")["code", "description"].rows())
    assert described["LAB/50912/Q5"] == "Creatinine (Blood), bin 5 of 5 from low to high"
    assert described["ICD9PROC/3893"] == "Venous catheterization, not elsewhere classified"
    assert "Superior Vena Cava" in described["ICD10PCS/02HV"]
    report = (built.folder / "report.json").read_text(encoding="utf-8")
    assert "5 quantile bins" in report and '"150+"' in report and "lowest" not in report


@pytest.mark.parametrize(
    "spellings",
    [("1,234", "2,000.5", "0.25", "7"), ("1.234", "2.000,5", "0,25", "7"), ("1234", "2000.5", "0,250", "7")],
)
def test_a_thousands_separator_is_no_decimal_mark(spellings):
    assert read_numbers(pl.Series([*spellings, None])).to_list() == [1234, 2000.5, 0.25, 7, None]

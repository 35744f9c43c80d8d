import gzip

import polars as pl
import pytest

from ehrcommon.errors import UserError
from tests.ehrprep.pipeline.building import build, write_mimic
from tests.ehrprep.pipeline.reference import split_of

TEST_PATIENT = next(str(patient) for patient in range(100, 200) if split_of(patient) == "test")


@pytest.fixture(scope="module")
def hard_cases(tmp_path_factory):
    return write_mimic(
        tmp_path_factory.mktemp("mimic") / "data",
        f"""
        1 2 2151-01-01T08:00 2151-01-02T08:00 5849
        1 9 2150-01-01T08:00 2150-01-02T08:00 I10,E11311,U071,I119,33183,3315,4019,2500
        1 3 2152-01-01T08:00 2152-01-02T08:00 486
        2 21 2150-01-01T08:00 2150-01-02T08:00 4019
        2 22 2150-06-01T15:00 2150-06-01T03:00 5849
        3 31 2150-01-01T08:00 2150-01-02T08:00 4019
        3 32 2150-03-01T00:00 2150-03-20T00:00 486
        3 33 2150-03-03T00:00 2150-03-04T00:00 5849
        3 34 2150-03-10T00:00 2150-03-25T00:00 2500
        4 41 2150-01-01T08:00 2150-01-02T08:00 4019
        4 42 2150-03-01T14:00 2150-03-01T20:00 486
        5 51 2150-01-01T08:00 2150-01-02T08:00 4019
        5 52 2150-03-01T08:00 2150-03-03T08:00 486
        6 61 2150-01-01T08:00 2150-01-02T08:00 4019
        6 62 2150-03-01T08:00 2150-03-13T08:00 5849
        7 71 2150-01-01T08:00 2150-01-02T08:00 4019
        7 72 2150-01-02T08:00 2150-01-07T08:00 I110
        8 81 2150-01-01T08:00 2150-01-02T08:00 4019
        8 82 2150-03-01T08:00 2150-03-06T08:01 3310
        9 91 2150-01-01T08:00 2150-01-02T08:00 4019
        9 92 2150-03-01T08:00 2150-03-02T08:00 4254
        {TEST_PATIENT} 1001 2150-01-01T08:00 2150-01-02T08:00 4019,7802
        """,
        [
            [1, 9, "Furosemide", "IV"],
            [1, 9, "Synjardy", "PO"],
            [1, 9, "Heparin", "SC"],
            [1, 9, "Sodium Chloride 0.9%  Flush", "IV"],
            [1, 777, "Heparin", "SC"],
        ],
        deaths={"4": "2150-03-01"},
    )


@pytest.fixture(scope="module")
def hf(hard_cases):
    return build(hard_cases, "hf", hard_cases.with_name("hf"))


@pytest.fixture(scope="module")
def pls(hard_cases):
    return build(hard_cases, "pls", hard_cases.with_name("pls"))


def test_admissions_are_ordered_by_time_and_not_by_number(hf):
    assert list(hf.visits(1)) == ["2150-01-01", "2151-01-01"]
    assert str(hf.rows("labelled")["1"]["index_date"]) == "2151-01-02"


def test_icd10_is_mapped_to_the_unspecified_code_and_every_part(hf):
    tokens = hf.visits(1)["2150-01-01"].split()
    assert {"ICD9/4019", "ICD9/2505", "ICD9/3620", "ICD10/U071"} <= set(tokens)
    assert not {"ICD9/4010", "ICD9/4011"} & set(tokens)
    assert hf.manifest["unmapped_codes"] == [{"code": "ICD10/U071", "rows": 1, "patients": 1}]


def test_removed_drugs_leave_histories_whole_and_stay_in_trajectories(hf):
    def drugs(table):
        return {token for token in hf.visits(1, table)["2150-01-01"].split() if token.startswith("ATC")}

    assert drugs("labelled") == {"ATC/B01A"}
    assert drugs("trajectories") == {"ATC/B01A", "ATC/C03C", "ATC/A10B"}


def test_every_prescription_is_counted(hf):
    expected = {"kept": 3, "an infusion fluid or flush": 1, "names an admission that is not in the source": 1}
    assert hf.fates("prescriptions") == expected


def test_outcomes_are_matched_on_full_codes(hard_cases, hf):
    ad = build(hard_cases, "ad")
    assert (hf.decision(1), hf.decision(7), hf.decision(9)) == (0, 1, 0)
    assert (ad.decision(1), ad.decision(8)) == (0, 1)


def test_the_paper_matches_mapped_tokens(hard_cases):
    paper = build(hard_cases, "hf-paper", matching="paper")
    assert (paper.decision(1), paper.decision(7), paper.decision(9)) == ("prevalent", 1, 1)
    assert {len(row["visit_dates"]) for row in paper.rows("labelled").values()} == {1}


def test_a_stay_that_ends_before_it_starts_keeps_its_codes_and_gives_no_label(pls):
    assert pls.measured("stays_ending_before_start") == 1
    assert pls.visits(2, "trajectories")["2150-06-01"] == "ICD9/5849"
    assert pls.decision(2) == "impossible_stay"


def test_overlapping_stays_merge_and_touching_ones_do_not(hard_cases, pls, tmp_path):
    assert pls.visits(3, "trajectories")["2150-03-01"] == "ICD9/2500 ICD9/486 ICD9/5849"
    assert pls.visits(7) == {"2150-01-01": "ICD9/4019"}
    task = tmp_path / "task.yaml"
    for days, label in ((23.99, 1), (24, 0)):
        task.write_text(f"outcome: {{long_stay_days: {days}}}", encoding="utf-8")
        source = write_mimic(
            tmp_path / "data",
            """
            3 31 2150-01-01 2150-01-02 4019
            3 32 2150-03-01 2150-03-20 486
            3 33 2150-03-03 2150-03-04 486
            3 34 2150-03-10 2150-03-25 486
            4 41 2150-01-01 2150-01-02 4019
            4 42 2150-03-01 2150-05-01 486
            """,
        )
        assert build(source, task).decision(3) == label


def test_a_long_stay_is_more_than_120_hours(pls):
    assert (pls.decision(7), pls.decision(8)) == (0, 1)


def test_an_admission_on_the_day_of_death_is_not_after_it(pls):
    assert (pls.measured("stays_after_death"), pls.decision(4)) == (0, 0)


def test_the_target_stay_does_not_show_in_the_history(pls):
    short, long = (pls.rows("labelled")[patient] for patient in "56")
    differing = {column for column in short if short[column] != long[column]}
    assert differing - {"patient_id", "split", "fold"} == {"label"}


def test_a_code_of_test_patients_alone_is_not_in_the_vocabulary(hf):
    assert "ICD9/7802" not in {row["code"] for row in hf.tables()["vocabulary"]}
    assert hf.visits(TEST_PATIENT, "trajectories") == {"2150-01-01": "ICD9/4019"}


def test_late_quotes_and_leading_zeros_survive(data):
    gauze = 'Gauze 2" wide, sterile'
    codes = ",".join(["4019"] * 30_000 + ["0389"])
    prescriptions = [[1, 1, "Heparin", "SC"]] * 30_000 + [[1, 1, gauze, "TP"]]
    built = build(write_mimic(data, f"1 1 2150-01-01 2150-01-02 {codes}", prescriptions))
    assert sum(built.fates("prescriptions").values()) == 30_001
    assert [drug["name"] for drug in built.manifest["unmapped_drugs"]] == [gauze]
    assert "ICD9/0389" in built.visits(1, "trajectories")["2150-01-01"]


def test_lost_leading_zeros_are_refused(data):
    with pytest.raises(UserError, match=r"diagnoses_icd.csv, column icd_code.*leading zeros"):
        build(write_mimic(data, "1 1 2150-01-01 2150-01-02 4019,389,42"))


def test_other_formats_columns_and_row_orders_give_the_same_cohort(hard_cases, hf, data):
    (data / "hosp").mkdir()
    for path in hard_cases.glob("*.csv"):
        rows = pl.read_csv(path, infer_schema=False).sample(fraction=1, shuffle=True, seed=1)
        rows = rows.select(pl.lit("x").alias("added"), *reversed(rows.columns)).rename(str.upper)
        if path.stem == "admissions":
            typed = rows.with_columns(pl.col("^.*TIME$").str.to_datetime(), pl.col("^.*_ID$").cast(pl.Int32))
            typed.write_parquet(data / "hosp" / "admissions.parquet")
        else:
            padded = rows.with_columns(pl.col("^ICD_CODE$").str.pad_end(7))
            (data / "hosp" / f"{path.name}.gz").write_bytes(gzip.compress(padded.write_csv().encode()))
    assert build(data).tables() == hf.tables()


def test_a_missing_column_or_table_is_named(data):
    write_mimic(data, "")
    pl.read_csv(data / "diagnoses_icd.csv", glob=False).drop("icd_version").write_csv(
        data / "diagnoses_icd.csv"
    )
    (data / "prescriptions.csv").unlink()
    with pytest.raises(
        UserError, match=r"(?s)diagnoses_icd.csv has no column icd_version.*no prescriptions table"
    ):
        build(data)


def test_a_half_copied_archive_is_named_and_gives_no_cohort(data):
    write_mimic(
        data, "1 1 2150-01-01 2150-01-02 4019", [[1, 1, f"Drug {n**3}", "PO"] for n in range(200_000)]
    )
    packed = gzip.compress((data / "prescriptions.csv").read_bytes(), 1)
    (data / "prescriptions.csv").unlink()
    (data / "prescriptions.csv.gz").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(UserError, match=r"prescriptions.csv.gz is damaged"):
        build(data, out=data.parent / "cohort")
    assert not (data.parent / "cohort").exists()


def test_excluding_everyone_names_the_rule_and_shows_the_attrition(data):
    with pytest.raises(
        UserError, match=r"(?s)too_few_visits.*Removed +Remaining.*2 +0 +4 +0 +with fewer than 10"
    ):
        build(write_mimic(data, ""), min_visits=10)

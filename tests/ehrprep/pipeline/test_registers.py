from datetime import date

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from ehrcommon.errors import UserError
from ehrprep import Inspection, Options
from ehrprep.simulate import simulate
from tests.ehrprep.pipeline.building import build, write_csv, write_registers, write_task


@pytest.fixture(scope="module")
def hf(tmp_path_factory):
    source = write_registers(
        tmp_path_factory.mktemp("registers") / "data",
        inpatient="""
        1 1995-03-01 1995-03-02 250a,E872,V45A
        1 19970301 19970305 428A
        1 2008-03-01 2008-03-02 I509
        1 18000101 18000102 I509
        2 2005-01-01 2005-01-02 i10.9,I109,E872,F00.1*G30.1†,J18-,M796G,BLANKED,N05BA01,W19,JDF00
        2 2009-01-01 2009-01-02 J189
        3 2005-01-01 2005-01-02 I109
        3 2005-06-20 2005-06-25 E119
        3 2005-06-25 2005-07-10 N189
        """,
        outpatient="""
        2 2005-01-01 I109
        3 2005-07-05 I509
        4 2005-08-31 I109
        4 2006-02-27 E119
        4 2006-02-28 N189
        4 2009-01-01 I109
        """,
        drugs="""
        5 2006-01-01 N02BE01 0,14
        5 2006-01-05 C03CA01 1
        5 2006-01-09 C03CA01 -1
        5 2006-01-09 Y92AA 1
        6 2006-01-01 C03CA01 1
        6 2006-05-01 N02BE01 1
        6 2006-08-01 C07AB02 1
        6 2009-01-01 N02BE01 1
        """,
    )
    write_csv(
        source / "old_SV.txt",
        "lopnr indatuma utdatuma hdia ekod1 op",
        [[1, 19800101, 19800102, "427,09", "E888", "JDF00"]],
    )
    return build(source)


def test_icd9_se_dates_the_onset_and_an_impossible_date_never_does(hf):
    assert (hf.decision(1), hf.rows("decisions")["1"]["target_date"]) == (1, date(1997, 3, 1))
    assert hf.fates("inpatient")["an impossible date"] == 1


def test_the_version_follows_from_year_and_shape(hf):
    assert hf.visits(1) == {"1980-01-01": "ICD8/4270", "1995-03-01": "ICD9/250A ICD9/V45A"}
    assert "ICD10/E872" in hf.visits(2)["2005-01-01"]


def test_every_spelling_is_read_and_a_repeated_code_stands_once(hf):
    tokens = "ICD10/E872 ICD10/F001 ICD10/G301 ICD10/I109 ICD10/J18 ICD10/M796"
    assert hf.visits(2) == {"2005-01-01": tokens}
    dropped = {reason: rows for reason, rows in hf.fates("inpatient codes").items() if reason != "kept"}
    assert dropped == {
        "an external cause": 2,
        "redacted": 1,
        "an ATC code in a diagnosis field": 1,
        "an operation, SNOMED or morphology code": 1,
    }


def test_a_stay_that_runs_into_the_target_visit_is_not_history_transfers_included(hf):
    assert hf.visits(3, "trajectories")["2005-01-01"] == "ICD10/E119 ICD10/I109 ICD10/N189"
    assert hf.visits(3) == {"2005-01-01": "ICD10/I109"}


def test_a_stay_with_the_outcome_makes_one_case_however_many_windows_it_spans(data):
    stays = "\n".join(f"{patient} 2005-06-20 2005-07-10 I509" for patient in (1, 2, 3))
    contacts = [f"{patient} {day} J189" for patient in (1, 2, 3) for day in ("2003-01-01", "2005-01-01")]
    # The second window closes on 30 June. Patient 1 opens a third during the stay, 2 after it, and 3 none.
    built = build(
        write_registers(data, stays, "\n".join([*contacts, "1 2005-07-05 J189", "2 2005-08-01 J189"]))
    )
    assert [built.labels(patient) for patient in (1, 2, 3)] == [[0, 1], [1], [1]]


def test_an_earlier_secondary_diagnosis_excludes_however_the_outcome_is_written(data):
    source = write_registers(data, outpatient="1 2002-01-01 J189,I509\n1 2004-01-01 I509")
    main = {"codes": {"ICD10": ["I50"]}, "sources": ["main"]}
    named = {"phenotypes": {"hf": main}, "outcome": {"phenotype": "hf"}}
    tasks = [{"outcome": main}, named, named | {"outcome": {"phenotype": "hf", "recurrent": True}}]
    decisions = [build(source, write_task(data, task)).decision(1) for task in tasks]
    assert decisions == ["exclusion_code", "exclusion_code", 1]


def test_a_window_that_opens_at_a_months_end_closes_at_one(hf):
    assert hf.visits(4) == {"2005-08-31": "ICD10/E119 ICD10/I109", "2006-02-28": "ICD10/N189"}


def test_a_return_cancels_and_a_fraction_counts(hf):
    assert hf.visits(5, "trajectories") == {"2006-01-01": "ATC/N02B"}
    assert hf.fates("drugs") == {"kept": 5, "a return": 1, "cancelled by a return": 1, "not a drug": 1}


def test_a_removed_drug_opens_no_window(hf):
    assert list(hf.visits(6, "trajectories")) == ["2006-01-01", "2006-08-01", "2009-01-01"]
    assert hf.visits(6) == {"2006-05-01": "ATC/C07A ATC/N02B"}


def test_numbers_as_spreadsheets_write_them(data):
    returns = [
        f"{n} 2006-01-01 C07AB02 1\n{n} 2006-01-02 C07AB02 {minus}"
        for n, minus in enumerate(["(1)", "1-", "\u22121,0", "-\uff11"])
    ]
    write_csv(data / "ov.csv", "lopnr kon indatum hdia", [["1.0", "2.0", "2005-01-01", "J189"]])
    built = build(write_registers(data, drugs="\n".join(returns)))
    assert built.fates("drugs") == {"a return": 4, "cancelled by a return": 4}
    assert built.rows("trajectories")["1"]["sex"] == "F"


@pytest.mark.parametrize(
    ("matching", "treated_later", "treated_before"),
    [("paper", "treated_control", 1), ("none", 0, "treated_control")],
)
def test_other_dementia_and_its_drugs_exclude(data, matching, treated_later, treated_before):
    outpatient = """
        1 2002-01-01 F019
        1 2004-01-01 G309
        2 2002-01-01 J189
        2 2004-01-01 G309,F019
        3 2002-01-01 J189
        3 2004-01-01 G318A
        4 2002-01-01 J189
        4 2004-01-01 J189
        5 2002-01-01 J189
        5 2007-01-01 F001
    """
    built = build(
        write_registers(data, outpatient=outpatient, drugs="4 2006-01-01 N06DX01 1\n5 2006-01-01 N06DA02 1"),
        "ad",
        matching=matching,
    )
    before_other_dementia = "exclusion_code" if matching == "paper" else 0
    expected = ["exclusion_code", 1, before_other_dementia, treated_later, treated_before]
    assert [built.decision(n) for n in range(1, 6)] == expected
    assert built.visits(2) == {"2002-01-01": "ICD10/J189"}


def test_partial_death_dates_never_precede_the_last_care(data):
    outpatient = "\n".join(f"{patient} 2002-01-01 J189" for patient in range(1, 5))
    source = write_registers(
        data,
        inpatient="2 2010-03-18 2010-03-20 J189",
        outpatient=f"{outpatient}\n4 2010-11-03 J189",
        deaths="1 20100300 I219\n2 20100300 I219\n3 20100000 I219\n4 20100000 I219",
        settings="follow_up_end: 2020-12-31",
    )
    task = write_task(data, "outcome: {death: true}\nhorizon: {index_date: 2009-01-01, months: 60}")
    decisions = build(source, task).rows("decisions")
    found = [str(decisions[patient]["target_date"]) for patient in "1234"]
    assert found == ["2010-03-15", "2010-03-20", "2010-07-01", "2010-11-03"]


def test_a_users_icd_map_translates_tokens_and_not_outcomes(data):
    icd_map = write_csv(data.parent / "map.csv", "ICD9 ICD10", [["250A", "E11.9"], ["401X", "I50.9"]])
    source = write_registers(data, "1 1995-01-01 1995-01-02 250A,486X\n1 1997-01-01 1997-01-02 401X")
    built = build(source, options=Options(icd_map=icd_map))
    assert (built.decision(1), built.visits(1)) == (0, {"1995-01-01": "ICD10/E119 ICD9/486X"})


def test_settings_name_files_and_columns(data):
    write_csv(
        data / "vård.csv",
        "nr från kod",
        [[1, "01/02/2005", "J189"], [1, "01/02/2007", "I509"]],
        encoding="cp1252",
    )
    settings = """
        date_order: day first
        outpatient: {files: vård.csv, columns: {id: NR, date: Från, diagnoses: kod}}
    """
    built = build(write_registers(data, settings=settings))
    assert (built.decision(1), built.visits(1)) == (1, {"2005-02-01": "ICD10/J189"})


def test_many_unreadable_rows_stop_the_build_without_showing_them(data):
    write_registers(data, outpatient="\n".join(f"{patient} 38353 J189" for patient in range(7001, 7020)))
    with pytest.raises(
        UserError, match=r"(?s)par_ov_1_2021.csv: 19 of 19 rows.*not a date.*indatum, first at line 2"
    ) as error:
        build(data)
    assert "38353" not in str(error.value)
    assert Inspection(data).problems == [str(error.value)]


def test_a_register_that_lacks_a_column_is_refused_and_not_ignored(data):
    write_csv(write_registers(data) / "t_r_lmed__1.csv", "lopnr atc fdatum", [[1, "N02BE01", "2006-01-01"]])
    with pytest.raises(UserError, match=r"t_r_lmed__1.csv has no column edatum.*drugs.columns.date"):
        build(data)


def test_a_source_without_rows_says_so(data):
    with pytest.raises(UserError, match="hold no rows"):
        build(write_registers(data, bystanders=False))


def test_covering_notes_are_ignored_and_a_delivered_file_never_is(data):
    for name in ("variables_lmed.xlsx", "readme_sv.txt"):
        (write_registers(data) / name).touch()
    assert not Inspection(data).problems
    (data / "ut_r_par_ov.txt").write_text("1,2005-01-01,J189", encoding="utf-8")
    assert "ut_r_par_ov.txt has no column lopnr" in Inspection(data).problems[0]


def test_an_age_or_sex_that_only_the_future_shows_stays_unknown(data):
    rows = [
        [1, 2, 70, "2010-01-01", "I509"],
        [2, 2, 60, "2000-01-01", "J189"],
        [2, 2, 70, "2010-01-01", "J189"],
    ]
    write_csv(data / "ov.csv", "lopnr kon alder indatum hdia", rows)
    write_registers(data, drugs="1 2006-01-01 N02BE01 1", settings="follow_up_end: 2020-12-31")
    for rules in ({}, {"index_date": "2008-01-01", "horizon_months": 60}):
        first, second = (build(data, **rules).rows("labelled")[patient] for patient in "12")
        assert (first["sex"], first["age"], first["visit_ages"]) == (None, None, [None])
        assert (second["sex"], round(second["visit_ages"][0], 1)) == ("F", 60.5)


def test_parquet_columns_of_any_type(data):
    columns = {
        "lopnr": pl.Series([1, 1]).cast(pl.Decimal(10, 2)),
        "indatum": pl.Series(["20050101", "20080101"], dtype=pl.Categorical),
        "hdia": pl.Series(["J189", "I509"], dtype=pl.Categorical),
        "kon": pl.Series(["2", "2"], dtype=pl.Categorical),
        "dia1": pl.Series([None, None]),
        "dia2": pl.Series([float("nan")] * 2),
    }
    pl.DataFrame(columns).write_parquet(data / "ov.parquet")
    built = build(write_registers(data))
    assert (built.decision(1), built.visits(1)) == (1, {"2005-01-01": "ICD10/J189"})


def test_sas_numbers_join_text_ids_and_count_days_from_1960(data):
    frame = pd.DataFrame({"P1_LopNr_PersonNr": [1.0], "INDATUM": [16437.0], "HDIA": ["E119"]})
    pyreadstat.write_sas7bdat(frame, str(data / "UT_PAR_OV.sas7bdat"))
    built = build(write_registers(data, "1 2008-01-01 2008-01-02 I509"))
    assert (built.decision(1), built.visits(1)) == (1, {"2005-01-01": "ICD10/E119"})


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("ending", ["sas7bdat", "dta"])
def test_a_half_copied_file_is_named(data, share, ending):
    path = write_registers(data) / f"ut_r_par_ov.{ending}"
    frame = pd.DataFrame({"LopNr": range(30_000), "INDATUMA": "20050101", "HDIA": "E119"})
    getattr(pyreadstat, f"write_{ending}")(frame, str(path))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UserError, match=rf"ut_r_par_ov.{ending} is (cut short|damaged)"):
        build(data)


def test_one_delivery_in_every_format_gives_one_cohort(tmp_path):
    cohorts = [
        build(simulate("mdc", tmp_path / ending, 150, file_format=ending).folder, matching="length").tables()
        for ending in ("parquet", "sas7bdat", "dta", "tsv", "csv")
    ]
    assert len(cohorts[0]["labelled"]) > 20
    assert all(cohort == cohorts[0] for cohort in cohorts)


def test_third_party_files_build(open_data, tmp_path):
    built = build(
        open_data / "swereg-fake-registers",
        "pls",
        tmp_path / "pls",
        min_visits=None,
        min_code_count=None,
        matching=None,
    )
    assert sum(built.fates("inpatient and outpatient").values()) == 5000
    assert {row["label"] for row in built.rows("labelled").values()} == {0, 1}


def test_inspect_shows_matches_ranges_and_what_it_ignored(data):
    write_csv(write_registers(data, "1 2005-02-30 2005-03-01 I109") / "codebook.csv", "name meaning", [])
    inspection = Inspection(data)
    assert not inspection.problems
    for expected in (
        "inpatient, 5 rows",
        "indatum  (2001-01-01 to 2003-01-01)",
        "1 rows: not a date",
        "Ignored files: codebook.csv",
    ):
        assert expected in str(inspection)


def test_a_list_finds_a_combination_by_its_code(data):
    codes = ["A10BD20", "C10BX04", "C03EB01", "C07FX05", "A10BD", "A10BD07", "A10BA02", "C10BA05"]
    drugs = "\n".join(f"{n} 2001-01-01 {code} 1" for n, code in enumerate(codes))
    write_registers(data, "\n".join(f"{n} 2003-01-01 2003-01-02 J189" for n in range(8)), drugs=drugs)

    def removed(task, **rules):
        omitted = build(data, task, **rules).all_rows("omitted")
        return [row["code"].removeprefix("ATC/") for row in omitted if row["reason"] == "removed drug"]

    assert removed("hf") == codes[:5]
    assert removed("hf-paper", matching="paper") == [code for code in codes if code.startswith("A10B")]
    metformin = {"codes": {"ATC": ["A10BA02"]}}
    task = {
        "phenotypes": {"any": metformin, "plain": metformin | {"except": {"ATC": ["A10BD"]}}},
        "outcome": {"codes": {"ICD10": ["I50"]}},
    }
    assert build(data, write_task(data, task)).manifest["phenotypes"] == {"any": 3, "plain": 1}


def test_in_1997_the_contact_shows_its_version(data):
    contacts = ["820A,E885,V45A", "S720,V18,E872", "E872", "V58B,E878"]
    stays = [f"{n} 1997-03-01 1997-03-02 {codes}" for n, codes in enumerate(contacts)]
    later = [f"{n} 2003-01-01 2003-01-02 J189" for n in range(4)]
    built = build(write_registers(data, "\n".join(stays + later)))
    assert [built.visits(n)["1997-03-01"] for n in range(4)] == [
        "ICD9/820A ICD9/V45A",
        "ICD10/E872 ICD10/S720",
        "ICD10/E872",
        "ICD9/V58B",
    ]

import json
import re
from statistics import fmean, pstdev

import pytest
from sklearn.metrics import roc_auc_score

from ehrcommon.errors import UserError
from ehrcommon.tasks.task import Task
from ehrprep.cohort.definitions import Definitions
from ehrprep.quality.report import write_report
from ehrprep.quality.validation import validate
from tests.ehrprep.quality.cohorts import integers, sound_cohort


@pytest.fixture
def report_of(tmp_path, connection):
    def write(cohort, **options):
        folder = cohort.save(tmp_path)
        return write_report(folder, validate(folder, connection), connection=connection, **options)

    return write


def published(folder):
    return [(folder / name).read_text(encoding="utf-8") for name in ("report.html", "report.json")]


def test_a_sound_cohort_needs_no_attention(cohort, report_of, tmp_path):
    report = report_of(cohort)
    page, figures = published(tmp_path)
    assert report.attention == []
    assert json.loads(figures) == report.content
    assert page.index("Passed, with nothing") < page.index("Flow of patients")
    assert "Simulated data" in page
    assert "simulated" in report.content["methods"][0]


def test_a_failed_check_heads_the_verdict(cohort, report_of):
    cohort.trajectories[0]["split"] = "test"
    cohort.manifest["measurements"]["drugs_unmapped"]["numerator"] = 2_504
    report = report_of(cohort)
    assert report.content["verdict"]["status"] == "failure"
    assert report.attention[0].startswith("Patients who, or whose groups, are in more than one split. ")
    assert report.attention[1].startswith("Drug rows with no ATC class: 2,500 of 10,000 (25.0%). ")


@pytest.mark.parametrize("in_controls", [0, 3])
def test_a_proxy_before_the_outcome_tops_the_audit_and_enters_the_verdict(in_controls, report_of):
    cohort = sound_cohort(900)
    cases, controls = cohort.patients(1), cohort.patients(0)
    cohort.add_token("ICD10/I109", cases[:210] + controls[:130], visit=0)
    cohort.add_token("ICD10/R060", cases[:90] + controls[:in_controls], description="Dyspnoea")
    report = report_of(cohort)
    proxy, risk_factor = report.content["audit"]["codes"][:2]
    assert (proxy["code"], proxy["flagged"], proxy["cases"]) == ("ICD10/R060", True, 90)
    assert (risk_factor["code"], risk_factor["flagged"]) == ("ICD10/I109", False)
    [sentence] = report.attention
    assert sentence.startswith("ICD10/R060 (Dyspnoea) may be a proxy")


def test_a_rare_code_that_no_control_has_is_a_proxy(report_of):
    cohort = sound_cohort(900)
    cohort.add_token("ICD10/R060", cohort.patients(1)[:25])
    assert report_of(cohort).attention[0].startswith("ICD10/R060 may be a proxy")


def test_a_common_code_is_a_proxy_if_only_cases_have_it_last(cohort, report_of):
    cohort.add_token("ICD10/R060", cohort.patients(1))
    cohort.add_token("ICD10/R060", cohort.patients(0), visit=0)
    top = report_of(cohort).content["audit"]["codes"][0]
    assert (top["code"], top["place"], top["auc"], top["flagged"]) == ("ICD10/R060", "last visit", 0.97, True)


@pytest.mark.parametrize(("cases", "holders"), [(20, 1), (100, 11)])
def test_hiding_and_rounding_make_no_proxy(cases, holders, report_of):
    cohort = sound_cohort(900)
    for row in cohort.patients(1)[cases:]:
        row["label"] = 0
    cohort.add_token("ICD10/R060", cohort.patients(1)[:holders] + cohort.patients(0)[:20])
    assert not any(code["flagged"] for code in report_of(cohort).content["audit"]["codes"])


def test_test_patients_do_not_enter_the_audit(cohort, report_of):
    before = report_of(cohort).content["audit"]
    cohort.add_token("ICD10/R060", cohort.patients(1, ["test"]))
    for row in cohort.patients(1, ["test"]):
        row["age"] = 99
    assert report_of(cohort).content["audit"] == before


def test_single_measures_match_an_independent_auc(cohort, report_of):
    for row in cohort.patients(1):
        row["age"] += 4
        row |= {column: row[column][-2:] for column in ("visit_dates", "visit_ages", "visit_codes")}
    rows = cohort.patients(0) + cohort.patients(1)
    report = report_of(cohort)
    values = {
        "age": [row["age"] for row in rows],
        "visits": [len(row["visit_dates"]) for row in rows],
        "codes": [sum(map(len, row["visit_codes"])) for row in rows],
        "index_year": [row["index_date"].year for row in rows],
    }
    for name, measure in report.content["audit"]["measures"].items():
        expected = roc_auc_score([row["label"] for row in rows], values.pop(name))
        assert measure["auc"] == pytest.approx(expected, abs=0.0051)
    assert not values
    assert any(sentence.startswith("Number of visits alone") for sentence in report.attention)


def test_table_one_and_distributions_match_the_patients(cohort, report_of):
    for row in cohort.labelled[1::2]:
        row["age"] += 5
    cases, controls = ([row["age"] for row in cohort.labelled[first::2]] for first in (1, 0))
    content = report_of(cohort).content
    rows = {row["name"]: row for row in content["table_one"]["label"]["rows"]}
    age = rows["Age at the index date"]
    assert age["cells"]["cases"] == {
        "mean": round(fmean(cases), 1),
        "sd": round(pstdev(cases), 1),
        "hidden": False,
    }
    assert age["standardised_difference"] == round(5 / pstdev(controls), 2)
    assert rows["Women"]["cells"]["controls"] == {"count": 60, "share": 0.5}
    assert content["table_one"]["split"]["patients"] == {"pretrain": 80, "finetune": 80, "test": 80}
    visits = content["distributions"][0]
    assert [cell["count"] for cell in visits["series"]["cases"][:5]] == [0, 30, 60, 30, 0]


def with_small_counts(small):
    """Every count that must be hidden is `small`, and every other rounds the same for 1 to 4."""
    cohort = sound_cohort(900, excluded=small)
    manifest = cohort.manifest
    manifest["rows"][0]["fates"][0]["rows"] = 10_000 - small
    manifest["rows"][0]["fates"][1]["rows"] = small
    for name in ("drugs_unmapped", "stays_after_death"):
        manifest["measurements"][name]["numerator"] = small
    manifest["measurements"]["stays_ending_before_start"] = {"numerator": small, "denominator": 150}
    manifest["records_by_year"].append({"register": "inpatient", "year": 1950 + small, "rows": small})
    manifest["records_by_year"][4]["rows"] = small
    manifest["unmapped_drugs"] = [{"name": f"Orphan drug {small}", "rows": 500, "patients": small}]
    manifest["rare_tokens"] = [{"code": f"ICD10/Q9{small}", "count": 15, "patients": small}]
    for row in [row for row in cohort.patients(1, ["test"]) if row["sex"] == "M"][:small]:
        row["sex"] = None
    holders = {row["patient_id"] for row in cohort.patients(0)[:small] + cohort.patients(1)[:200]}
    for row in cohort.labelled:
        row["visit_codes"][-1] = ["ICD10/R060" if row["patient_id"] in holders else "ICD10/R061"]
    cohort.add_token("ICD10/R060", [])
    cohort.add_token("ICD10/R061", [])
    return cohort


def test_no_byte_of_the_report_depends_on_a_hidden_count(report_of, tmp_path):
    reports = []
    for small in (1, 4):
        report_of(with_small_counts(small))
        reports.append("".join(published(tmp_path)).splitlines())
    assert reports[0] == reports[1]


def test_the_report_holds_no_id_small_count_or_rare_name(report_of, tmp_path):
    content = report_of(with_small_counts(4)).content
    assert all((number % 10 == 0 and number != 10) or 2005 <= number < 2015 for number in integers(content))
    assert content["attrition"][1]["removed"] is None
    for text in published(tmp_path):
        assert not re.search(r"7000\d{4}|Orphan drug|Q94|1954", text)


def test_the_hidden_range_is_a_setting(report_of):
    cohort = sound_cohort(excluded=37)
    cohort.manifest["unmapped_drugs"] = [{"name": "Honey", "rows": 500, "patients": 37}]
    for hide_up_to, removed, names in [(36, 40, ["Honey"]), (37, None, [])]:
        content = report_of(cohort, hide_up_to=hide_up_to).content
        assert content["attrition"][1]["removed"] == removed
        assert [drug["name"] for drug in content["left_out"]["drugs_unmapped"]["commonest"]] == names


def test_a_tiny_cohort_gets_a_report_with_no_means(report_of):
    content = report_of(sound_cohort(8)).content
    cells = [
        cell
        for table in content["table_one"].values()
        for row in table["rows"]
        for cell in row["cells"].values()
    ]
    assert not any(cell.get("mean") or cell.get("count") for cell in cells)
    assert content["audit"] is None
    assert "Too few patients" in " ".join(content["verdict"]["attention"])


def test_a_lone_case_is_not_described(report_of):
    contents = []
    for sex, age in [("F", 25), ("M", 85)]:
        cohort = sound_cohort(900)
        for row in cohort.labelled[2:]:
            row["label"] = 0
        cohort.labelled[1] |= {"sex": sex, "age": age}
        content = report_of(cohort).content
        cells = [row["cells"]["cases"] for row in content["table_one"]["label"]["rows"]]
        contents.append(cells + [chart["series"]["cases"] for chart in content["distributions"]])
    assert contents[0] == contents[1]


def test_shifted_dates_give_no_years(cohort, report_of):
    cohort.manifest["source"] |= {"kind": "mimic4", "dates_shifted": True, "visit_unit": "stay"}
    content = report_of(cohort).content
    assert content["records_by_year"] == []
    assert "index_year" not in content["audit"]["measures"]
    assert "Year of the index date" not in json.dumps(content)


def test_methods_and_claims_follow_the_design(report_of):
    def prose(cohort):
        content = report_of(cohort).content
        return " ".join(
            content["methods"] + content["claims"]["can_claim"] + content["claims"]["cannot_claim"]
        )

    next_visit = prose(sound_cohort())
    fixed = prose(sound_cohort().to_fixed_horizon(censored=30, gap_days=90))
    scoring = prose(sound_cohort().to_scoring())
    assert all(fact in next_visit for fact in ("I50", "39891", "C01EB17", "120 cases", "not risks"))
    assert all(fact in fixed for fact in ("1 January 2015", "60 months", "90 days", "30 were censored"))
    assert "not risks" not in fixed
    assert "no labels" in scoring
    assert "cases" not in scoring


def test_methods_say_when_a_secondary_diagnosis_excludes():
    def excludes(**failure):
        phenotypes = {"failure": {"codes": {"ICD10": ["I50"]}} | failure}
        task = Task.model_validate(
            {"name": "t", "phenotypes": phenotypes, "outcome": {"phenotype": "failure"}}
        )
        return Definitions(task).excludes_uncounted_diagnoses

    assert (excludes(sources=["main"]), excludes()) == (True, False)


def test_a_damaged_cohort_is_refused_in_one_message(cohort, tmp_path, connection):
    (cohort.save(tmp_path) / "labelled.parquet").unlink()
    with pytest.raises(UserError, match="too damaged"):
        write_report(tmp_path, validate(tmp_path, connection), connection=connection)
    assert not (tmp_path / "report.html").exists()

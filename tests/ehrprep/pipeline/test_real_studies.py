"""Whole studies on open data and on the simulated registers, against answers that are worked out apart."""

import json
import re
import shutil
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lifelines import AalenJohansenFitter

from ehrcommon.baseline import read_baseline
from ehrprep import Options
from ehrprep.simulate import simulate
from tests.ehrprep.pipeline.building import build, write_task
from tests.ehrprep.pipeline.generated import with_returns
from tests.ehrprep.pipeline.reference import Event, Patient, Stay
from tests.ehrprep.pipeline.test_against_reference import assert_agrees
from toobert.labels.study import Study

EXAMPLES = Path(__file__).parents[3] / "examples"
MEPS_OUTCOMES = {
    "heart disease or stroke": ({"ICD9": ["410-414", "428", "430-436"]}, r"^(41[0-4]|428|43[0-6])"),
    "admission": ({"VISIT": ["INPATIENT"]}, "^INPATIENT$"),
}


def described_by(folder, settings):
    (folder / "source.yaml").write_text(json.dumps(settings, default=str), encoding="utf-8")
    return folder


@pytest.mark.parametrize("outcome", MEPS_OUTCOMES)
def test_meps(open_data, tmp_path_factory, outcome):
    (folder := tmp_path_factory.getbasetemp() / "meps" / "data").mkdir(parents=True, exist_ok=True)
    people_file, events_file = (open_data / "meps" / f"{name}.parquet" for name in ("people", "events"))
    codes, pattern = MEPS_OUTCOMES[outcome]
    task = {
        "outcome": {"codes": codes, "recurrent": "VISIT" in codes},
        "split_by": "household",
        "min_visits": 0,
        "horizon": {"index_table": str(people_file), "months": 12, "min_age": 18},
    }
    source = described_by(folder, {"events": {"files": events_file}, "people": {"files": people_file}})
    built = build(source, write_task(folder, task), options=Options(), min_visits=None, min_code_count=None)
    found = pl.read_parquet(
        built.folder / "labelled.parquet", columns=["patient_id", "label", "split", "group"]
    )

    people = pl.read_parquet(people_file).filter(
        pl.col("birth_date").dt.offset_by("18y") <= pl.col("index_date"),
        pl.col("observed_until") > pl.col("index_date"),
        # The last panel is coded in ICD-10, where these codes could not be seen.
        (pl.col("panel") != 21) | ("VISIT" in codes),
    )
    events = (
        pl.read_parquet(events_file)
        .filter(pl.col("code").str.contains(pattern))
        .join(people, on="patient_id")
    )
    is_past = pl.col("date") <= pl.col("index_date")
    if "VISIT" not in codes:
        people = people.join(events.filter(is_past), on="patient_id", how="anti")
    cases = set(events.filter(~is_past, pl.col("date") <= pl.col("observed_until"))["patient_id"])
    expected = {str(patient): int(patient in cases) for patient in people["patient_id"]}
    assert dict(found.drop_nulls("label")["patient_id", "label"].rows()) == expected
    assert found.n_unique(["group", "split"]) == found.n_unique("group") < found.height


def test_nafld_has_the_five_year_risk_of_an_independent_estimate(open_data, tmp_path):
    for path in [*(open_data / "nafld").glob("*.csv.gz"), *(EXAMPLES / "nafld").glob("*.yaml")]:
        shutil.copy(path, tmp_path)
    built = build(
        tmp_path,
        tmp_path / "diabetes.yaml",
        tmp_path / "cohort",
        min_visits=None,
        min_code_count=None,
        report=True,
    )
    assert {"LAB/hdl/Q1", "LAB/sbp/Q5", "DIAGNOSIS/htn"} <= {
        row["code"] for row in built.tables()["vocabulary"]
    }

    assert built.manifest["records_by_year"] == []

    people, events = (pd.read_csv(tmp_path / f"nafld{number}.csv.gz", index_col="id") for number in (1, 3))
    onsets = events[events.event == "diabetes"].groupby("id").days.min().reindex(people.index)
    people, onsets = people[~(onsets <= 0)], onsets[~(onsets <= 0)]
    kinds = (2 * people.status).mask(onsets <= people.futime, 1)
    with pytest.warns(Warning, match="Tied event times"):
        fitted = AalenJohansenFitter(calculate_variance=False, seed=0).fit(
            np.fmin(onsets, people.futime), kinds, 1
        )
    study = Study.open(built.folder)
    expected = fitted.cumulative_density_.loc[:1827.5].iloc[-1, 0]
    assert np.average(study.labels, weights=study.weights) == pytest.approx(expected, rel=0.005)
    exact = pd.read_csv(built.folder / "exact" / "cumulative-incidence.csv").set_index("day")
    for day in (365, 1000, 1827):
        expected = fitted.cumulative_density_.loc[: day + 0.5].iloc[-1, 0]
        assert exact.risk_of_outcome.loc[:day].iloc[-1] == pytest.approx(expected, rel=0.005)
    table_one = pd.read_csv(built.folder / "exact" / "table-1.csv", index_col=0)["All"]
    quartiles = "{1:.1f} ({0:.1f}\N{EN DASH}{2:.1f})".format(*people.bmi.quantile([0.25, 0.5, 0.75]))
    assert table_one["bmi":].iloc[1:3].to_list() == [quartiles, f"{people.bmi.isna().sum():,}"]
    bmi = read_baseline(built.folder).to_pandas().astype({"patient_id": int}).set_index("patient_id").bmi
    assert bmi.sort_index().to_numpy() == pytest.approx(people.bmi.to_numpy(), nan_ok=True)


def diagnoses(cells, day, role=None):
    """The simulator's spellings. Of a contact's cells, the first holds the main diagnosis."""
    for rank, cell in enumerate(cells):
        for written in re.findall(r"\d{3},\d+|[A-Z0-9][A-Z0-9.]*", (cell or "").upper()):
            code = re.sub("[.,]", "", written)
            is_older = code[0].isdigit() or (code[0] == "V" and day.year < 1998)
            system = "ICD8" if "," in written else "ICD9" if is_older else "ICD10"
            if is_older or re.fullmatch(r"[A-UZ]\d\d(\d\w{0,2})?", code):
                tokens = () if role else (f"{system}/{code[:4]}",)
                yield Event((f"{system}/{code}",), tokens, day, role or ("secondary" if rank else "main"))


def simulated_patients(folder):
    def rows(pattern):
        for path in sorted(folder.glob(f"{pattern}.parquet")):
            yield from pl.read_parquet(path).rename(str.upper).iter_rows(named=True)

    def cells(row):
        return [row["HDIA"], *(value for name, value in row.items() if name.startswith("DIA"))]

    patients = {
        str(row["LOPNR"]): Patient(birth=row["FODELSEDATUM"], enrolled=row["STARTDATUM"])
        for row in rows("participants")
    }
    for row in rows("emigration"):
        patients[str(row["LOPNR"])].emigrated = row["UTVDATUM"]
    for row in rows("*_sv_*"):
        ends = (datetime.combine(row[name], time()) for name in ("INDATUM", "UTDATUM"))
        patients[str(row["LOPNR"])].stays.append(Stay(*ends, [*diagnoses(cells(row), row["UTDATUM"])]))
    for row in rows("*_ov_*"):
        if (day := row.get("INDATUM") or date.fromisoformat(row["INDATUMA"])).year > 1900:
            patients[str(row["LOPNR"])].events += diagnoses(cells(row), day)
    drugs = [(str(row["LOPNR"]), row["EDATUM"], row["ATC"], row["ANTAL"]) for row in rows("*_lmed_*")]
    for patient, events in with_returns(row for row in drugs if row[2][0] != "Y").items():
        patients[patient].events += events
    for row in rows("*_dors_*"):
        patient, written = patients[str(row["LOPNR"])], row["DODSDAT"]
        known = re.sub("(00)+$", "", written[4:])
        care = [*(event.day for event in patient.events), *(stay.discharged.date() for stay in patient.stays)]
        middle = date.fromisoformat(written[:4] + known + {0: "0701", 2: "15", 4: ""}[len(known)])
        patient.death = max(
            [middle, *(day for day in care if f"{day:%Y%m%d}".startswith(written[:4] + known))]
        )
        causes = [value for name, value in row.items() if "ORSAK" in name]
        patient.events += diagnoses(causes, patient.death, "cause_of_death")
    return patients


def test_the_new_user_study_agrees_with_the_reference(tmp_path):
    source = simulate("mdc", tmp_path / "data", 1000).folder
    task = shutil.copytree(EXAMPLES, tmp_path / "examples") / "new-users.yaml"
    # Its ICD-9 and ICD-10 lists can be met from 1992, and metformin from the drug register's first day.
    period = date(1992, 1, 1), date(2020, 12, 31), date(2005, 7, 1)
    built = assert_agrees(source, simulated_patients(source), task, True, period=period, min_code_count=3)
    assert min(map([row["label"] for row in built.all_rows("labelled")].count, (0, 1))) >= 5

import csv
import gzip
import os
import random
from collections import Counter
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ehrprep import Options, Task, drugs
from ehrprep.ingest import sharding
from ehrprep.simulate import simulate
from tests.ehrprep.pipeline.building import build, write_registers
from tests.ehrprep.pipeline.generated import (
    ENDS,
    INDEX_RULES,
    STARTS,
    generated_patients,
    people_rows,
    register_rows,
    useful_task,
    write_generated,
)
from tests.ehrprep.pipeline.mapped import gem_targets
from tests.ehrprep.pipeline.reference import Event, Patient, Reference, Sample, Stay, split_of

EXAMPLES = Path(__file__).parents[3] / "examples"
# Set EHRPREP_TEST_SEEDS to try more.
GENERATED_SEEDS = range(int(os.environ.get("EHRPREP_TEST_SEEDS", 1)))
SEEDS = st.integers(0, 2**32)


@cache
def mimic_patients(folder):
    def table(name):
        with gzip.open(folder / "hosp" / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    patients = {
        row["subject_id"]: Patient(death=date.fromisoformat(row["dod"]) if row["dod"] else None)
        for row in table("patients")
    }
    stays = {}
    for row in table("admissions"):
        stays[row["hadm_id"]] = Stay(
            *(datetime.fromisoformat(row[name]) for name in ("admittime", "dischtime")), []
        )
        patients[row["subject_id"]].stays.append(stays[row["hadm_id"]])
    for row in table("diagnoses_icd"):
        system, code = f"ICD{row['icd_version']}", row["icd_code"].strip()
        mapped = gem_targets().get(code, []) if system == "ICD10" else []
        tokens = [f"ICD9/{target[:4]}" for target in mapped] or [f"{system}/{code[:4]}"]
        role = "main" if row["seq_num"] == "1" else "secondary"
        stays[row["hadm_id"]].events.append(Event((f"{system}/{code}",), tokens, role=role))
    products = pl.DataFrame(table("prescriptions")).rename({"prod_strength": "strength"})
    classified = drugs.classify(products.select(pl.all().replace("", None)))
    for admission, classes, ingredients in classified["hadm_id", "atc", "ingredients_atc"].rows():
        codes = [f"ATC/{code}" for code in classes + ingredients]
        stays[admission].events.append(Event(codes, [f"ATC/{code[:4]}" for code in classes], role="drug"))
    return patients


def listed(row):
    return list(zip(row["visit_dates"], row["visit_codes"], strict=True))


def assert_agrees(source, patients, task, is_register, out=None, period=(), **rules):
    built = build(source, task, out, **rules)
    found, loaded = built.tables(), Task.model_validate(built.manifest["task"])
    reference = Reference(patients, loaded, is_register, *period)
    assert {row["code"]: row["count"] for row in found["vocabulary"]} == reference.vocabulary
    assert found["decisions"].keys() == patients.keys()
    rules = [step["rule"] for step in built.manifest["attrition"]]
    last_visits = built.manifest["last_visits"] or 10**6
    for patient, decision in found["decisions"].items():
        trajectory = found["trajectories"].get(patient)
        assert (listed(trajectory) if trajectory else []) == reference.listed(
            reference.pretraining_visits(patient)
        )
        samples = reference.samples(patient)
        expected = [
            replace(each, history=each.history[-last_visits:]) for each in samples if each.rule is None
        ]
        rows = [
            Sample(None, row["index_date"], listed(row), row["label"], row["event_kind"], row["event_days"])
            for row in found["labelled"].get(patient, [])
        ]
        if loaded.matching == "length":
            expected = [sample for sample in expected if sample.label or sample in rows]
        assert rows == expected, patient
        assert decision["split"] == split_of(patient)
        if all(sample.rule for sample in samples):
            assert decision["rule"] == max((sample.rule for sample in samples), key=rules.index), patient
    return built


def test_the_real_demo(open_data, tmp_path):
    source = open_data / "mimic-iv-demo-2.2"

    def labels(task, **rules):
        built = assert_agrees(source, mimic_patients(source), task, False, tmp_path / "cohort", **rules)
        return [row["label"] for row in built.all_rows("labelled")]

    assert len(labels("hf", min_visits=2) + labels("pls", min_visits=2)) == 283
    readmissions = labels(EXAMPLES / "readmission-every-discharge.yaml")
    assert (len(readmissions), sum(readmissions)) == (260, 53)
    deaths = labels(EXAMPLES / "death-in-hospital.yaml", min_visits=0)
    assert (len(deaths), sum(deaths)) == (275, 15)


@pytest.fixture(scope="module")
def simulated_mimic(tmp_path_factory):
    return simulate("mimic4", tmp_path_factory.mktemp("mimic") / "data", patients=900).folder


@pytest.mark.parametrize(("task", "matching"), [("hf", "length"), ("ad", "paper"), ("pls", "paper")])
def test_simulated_mimic(simulated_mimic, task, matching):
    patients = mimic_patients(simulated_mimic)
    assert_agrees(simulated_mimic, patients, task, False, matching=matching, min_visits=2, min_code_count=3)


def assert_generated_agree(folder, seed, task, **rules):
    registers, people = register_rows(seed, 300), people_rows(seed, 300)
    source = write_generated(folder / "data", registers, people)
    return assert_agrees(
        source, generated_patients(registers, people), task, True, period=(STARTS, ENDS), **rules
    )


@pytest.mark.parametrize(
    ("task", "matching"), [("hf", "paper"), ("ad", "paper"), ("ad", "length"), ("pls", "none")]
)
def test_built_in_tasks_on_generated_registers(tmp_path, task, matching):
    assert_generated_agree(tmp_path, 1, task, matching=matching, min_visits=2, min_code_count=3, report=True)


@pytest.mark.parametrize("index_rule", INDEX_RULES)
def test_generated_tasks_on_generated_registers(tmp_path, index_rule):
    for seed in GENERATED_SEEDS:
        patients = generated_patients(register_rows(seed, 300), people_rows(seed, 300))
        task = useful_task(tmp_path, seed, index_rule, patients)
        assert_generated_agree(tmp_path, seed, task, min_visits=None, min_code_count=None)


@settings(max_examples=1)
@given(seed=SEEDS)
def test_neither_row_order_nor_sharding_matters(tmp_path_factory, seed):
    folder, registers = tmp_path_factory.mktemp("order"), register_rows(seed)
    expected = build(write_registers(folder / "a", **registers), "ad", matching="length")
    lines = {name: text.splitlines() for name, text in registers.items()}
    shuffled = {name: "\n".join(random.Random(seed).sample(rows, len(rows))) for name, rows in lines.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "_BYTES_A_ROW", 1_500_000)
        steps = []
        options = Options(cache=False, progress=steps.append)
        found = build(write_registers(folder / "b", **shuffled), "ad", options=options, matching="length")
    assert any("(2 of" in step for step in steps)
    assert found.tables() == expected.tables()
    assert found.manifest | {"inputs": None} == expected.manifest | {"inputs": None}


def test_each_case_has_four_controls_of_its_split_and_length(data):
    source = write_registers(data, **register_rows(5, patients=1500))
    everyone, drawn = (
        build(source, "ad", matching=matching, min_visits=2).all_rows("labelled")
        for matching in ("none", "length")
    )
    at_risk, kept = (
        Counter((row["split"], len(row["visit_dates"]), row["label"]) for row in rows)
        for rows in (everyone, drawn)
    )
    for split, length, _ in at_risk:
        cases = at_risk[split, length, 1]
        assert (kept[split, length, 1], kept[split, length, 0]) == (
            cases,
            min(4 * cases, at_risk[split, length, 0]),
        )
    cases, controls = ({row["patient_id"] for row in drawn if row["label"] == label} for label in (1, 0))
    assert cases & controls
    folds = {(row["patient_id"], row["split"], row["fold"]) for row in drawn}
    assert len(folds) == len(cases | controls)
    assert all((fold is None) == (split != "finetune") for _, split, fold in folds)
    for patients in (cases, controls - cases):
        sizes = Counter(fold for patient, _, fold in folds if patient in patients and fold is not None)
        assert len(sizes) == 5
        assert max(sizes.values()) - min(sizes.values()) <= 1

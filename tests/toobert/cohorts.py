"""Small synthetic cohort folders, written directly."""

import datetime
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from hypothesis import strategies as st
from scipy.special import expit

from ehrcommon.baseline import baseline_schema
from ehrcommon.cohort_format import schema
from toobert.inputs.histories import Histories
from toobert.inputs.vocabulary import Vocabulary

CODES = [f"ICD10/A{number:03}" for number in range(40)]
RISK_CODES = ["ICD10/R001", "ATC/R01A"]
HORIZON_DAYS = 1826

_VISIT = st.sets(st.integers(4, 12), min_size=1, max_size=6).map(sorted)
PATIENTS = st.lists(st.lists(_VISIT, min_size=1, max_size=6), min_size=1, max_size=5)


def histories_of(patients):
    """From nested lists: patients, visits, code ids. Gaps, ages and sexes are random, and tell nothing."""
    visits = [sorted(visit) for patient in patients for visit in patient]
    flat = [code for visit in visits for code in visit]
    columns = flat, [len(visit) for visit in visits], [len(patient) for patient in patients]
    random = np.random.default_rng(0)
    days = [day for patient in patients for day in random.integers(1, 400, len(patient)).cumsum()[::-1]]
    facts = days, random.uniform(40, 80, len(patients)), random.integers(-1, 2, len(patients))
    return Histories(
        *(torch.tensor(column, dtype=torch.int64) for column in columns),
        *(torch.tensor(np.array(column), dtype=torch.float32) for column in facts),
        torch.zeros(len(patients), 0),
    )


def vocabulary_of(tokens, has_parents=True):
    """The codes with ids from 4 to `tokens`, in families of ten."""
    codes = [f"ICD10/A{number:03}" for number in range(tokens - 4)]
    return Vocabulary(
        pa.table({"code": codes, "description": pa.nulls(len(codes), pa.string())}), has_parents
    )


def as_lists(histories):
    visits = iter(histories.codes.split(histories.visit_sizes.tolist()))
    return [[next(visits).tolist() for _ in range(count)] for count in histories.visit_counts.tolist()]


def _patient(number, random, design):
    """Codes drift upwards from visit to visit, so order can be learned. Only RISK_CODES carry risk."""
    count = int(random.integers(3, 9))
    visits = [
        {CODES[min(39, int(32 * visit / count + step))] for step in random.integers(0, 8, size=size)}
        for visit, size in enumerate(random.integers(2, 6, size=count))
    ]
    at_risk = random.random() < 0.4
    if at_risk:
        for code in RISK_CODES:
            visits[random.integers(count)].add(code)
    label = int(random.random() < (0.85 if at_risk else 0.1))
    dates = [datetime.date(2005, 1, 1) + datetime.timedelta(200 * visit) for visit in range(count)]
    age = float(random.integers(40, 80))
    row = {
        "patient_id": f"p{number:06}",
        "split": "pretrain" if number % 10 < 7 else "finetune" if number % 10 < 9 else "test",
        "sex": str(random.choice(["F", "M"])),
        "visit_dates": dates,
        "visit_ages": [age + 0.55 * visit for visit in range(count)],
        "visit_codes": [sorted(visit) for visit in visits],
        "index_date": dates[-1],
        "age": age + 0.55 * (count - 1),
        "label": label,
        "sample": 0,
    }
    if design == "fixed_horizon":
        days = int(random.integers(1, HORIZON_DAYS)) if label else HORIZON_DAYS
        lost_after = int(random.integers(1, 3 * HORIZON_DAYS))
        row |= {"event_days": days, "event_kind": "outcome" if label else "event_free"}
        if lost_after < days:
            row |= {"label": None, "event_days": lost_after, "event_kind": "censored"}
    return row


def manifest_of(design="next_visit", purpose="training", **changes):
    horizon = {"index_age": 60, "days": HORIZON_DAYS} if design == "fixed_horizon" else None
    outcome = {"codes": {"ICD10": ["I50"]}}
    manifest = {
        "format_version": 2,
        "task": {"name": "toy", "outcome": outcome, "matching": "none", "horizon": horizon},
        "purpose": purpose,
        "split": {"seed": 0, "test_from": None},
        "source": {"kind": "mdc", "visit_unit": "window", "dates_shifted": False, "simulated": True},
        "attrition": [{"rule": "source", "description": "patients", "removed": 0, "remaining": 0}],
        "measurements": {},
        **{
            name: []
            for name in ("rows", "records_by_year", "unmapped_drugs", "unmapped_codes", "rare_tokens")
        },
    }
    for key, change in changes.items():
        manifest[key] = manifest[key] | change if isinstance(change, dict) else change
    return manifest


def write_cohort(folder, patients=300, seed=0, design="next_visit", purpose="training", edit=None, **changes):
    """`edit` may change the list of rows in place before they are counted. `changes` go into the manifest."""
    random = np.random.default_rng(seed)
    rows = [_patient(number, random, design) for number in range(patients)]
    if edit:
        edit(rows)
        for row in rows:
            for name in ("visit_dates", "visit_ages"):
                row[name] = (row[name][:1] * len(row["visit_codes"]) + row[name])[-len(row["visit_codes"]) :]
                row[name] = row[name][: len(row["visit_codes"])]
    tuning = [row for row in rows if row["split"] == "finetune"]
    folds = {}
    for row in sorted(tuning, key=lambda row: (str(row["label"]), row["patient_id"])):
        row["fold"] = folds.setdefault(row.get("group") or row["patient_id"], len(folds) % 5)
    if purpose == "scoring":
        rows = [row | {"label": None, "fold": None, "event_days": None, "event_kind": None} for row in rows]

    holders = {}
    for row in rows:
        if row["split"] != "test":
            for code in (code for visit in row["visit_codes"] for code in visit):
                holders.setdefault(code, []).append(row["patient_id"])
    vocabulary = [
        {"code": code, "count": len(ids), "description": f"About {code}"} for code, ids in holders.items()
    ]

    folder.mkdir(parents=True, exist_ok=True)
    latest = list({row["patient_id"]: row for row in rows}.values())
    for name, content in (("trajectories", latest), ("labelled", rows), ("vocabulary", vocabulary)):
        pq.write_table(pa.Table.from_pylist(content, schema(name)), folder / f"{name}.parquet")
    manifest = manifest_of(design, purpose, **changes)
    if kinds := {entry["name"]: entry["kind"] for entry in manifest.get("covariates", [])}:
        baseline = pa.Table.from_pylist(rows[::-1], baseline_schema(kinds, manifest["described"]))
        pq.write_table(baseline, folder / "baseline.parquet")
    (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    return folder


def write_landmarks(folder, patients, **changes):
    """Three samples a patient, the first with no visit, in no order. Age, BMI and smoking carry the risk.

    Two patients share a household. Three in ten are test patients, and six of those smoke a pipe.
    """
    random = np.random.default_rng(1)

    def samples_of(number, row):
        bmi, smoking = random.normal(26, 4.5), str(random.choice(["never", "current"]))
        risk = expit((row["age"] - 60) / 8 + (bmi - 26) / 3 + 2.5 * (smoking == "current") - 2)
        has_pipe = number % 100 == 19
        for sample, visits in enumerate((0, 2, len(row["visit_codes"]))):
            label = int(has_pipe or random.random() < risk)
            yield row | {
                "patient_id": str(number),
                "split": ("pretrain", "finetune", "test")[np.digitize(number // 2 % 10, [4, 7])],
                "group": f"household {number // 2}",
                "sample": sample,
                **{name: row[name][:visits] for name in ("visit_codes", "visit_dates", "visit_ages")},
                "index_date": row["visit_dates"][0] + datetime.timedelta(200 * visits - 100),
                "label": label,
                "event_days": 300 if label else HORIZON_DAYS,
                "event_kind": "outcome" if label else "event_free",
                "bmi": None if number % 17 == 0 else bmi,
                "smoking": "pipe" if has_pipe else None if number % 13 == 5 else smoking,
                "diabetes": number % 3 == 0,
            }

    def edit(rows):
        samples = [sample for number, row in enumerate(rows) for sample in samples_of(number, row)]
        rows[:] = random.permutation(samples)

    covariates = [{"name": "bmi", "kind": "number"}, {"name": "smoking", "kind": "category"}]
    changes |= {"covariates": covariates, "described": ["diabetes"]}
    return write_cohort(folder, patients, design="fixed_horizon", edit=edit, **changes)

"""A hospital shaped like MIMIC-IV 2.2: its patients, their admissions and their diagnoses."""

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue, load_catalogue
from ehrprep.simulate.courses import Setting
from ehrprep.simulate.draws import as_date, day_number, pick, sometimes
from ehrprep.simulate.mimic4_prescriptions import PROVIDERS, as_time, prescriptions, providers
from ehrprep.simulate.records import Batch, Records, simulate_records
from ehrprep.simulate.risk import YEAR, Strength

PATIENTS = 20_000
BATCH = 10_000
FORMATS = ("csv.gz", "csv", "parquet")
TOKEN_SYSTEMS = {"ICD9": "icd9cm", "ATC": "atc"}
SETTING = Setting(
    strengths={
        "hf": Strength(intercept=-5.4, presence=1.25, order=0.95),
        "ad": Strength(intercept=-5.35, presence=1.18, order=0.9),
        "pls": Strength(intercept=-2.5, presence=1.65, order=1.5),
    },
    unseen_visits=10,
    first_risks={"hf": 0.09, "ad": 0.008, "pls": 0.3},
    ticks_per_day=24 * 60,
    deaths_per_year_at_70=0.015,
    deaths_per_stay=0.012,
    minor_diagnoses_per_visit=4.5,
    minor_drugs_per_visit=8.0,
)
ADMITTED = 0.58
MOST_ADMISSIONS = 240
ICD10_START = day_number("2015-10-01")
ADMISSION_TYPES = {
    "EW EMER.": 35,
    "EU OBSERVATION": 22,
    "OBSERVATION ADMIT": 12,
    "URGENT": 10,
    "SURGICAL SAME DAY ADMISSION": 8,
    "DIRECT EMER.": 5,
    "DIRECT OBSERVATION": 4,
    "ELECTIVE": 3,
}
ORIGINS = {"EMERGENCY ROOM": 54, "PHYSICIAN REFERRAL": 27, "TRANSFER FROM HOSPITAL": 9, "CLINIC REFERRAL": 3}
DESTINATIONS = {"HOME": 36, "": 27, "HOME HEALTH CARE": 18, "SKILLED NURSING FACILITY": 10, "REHAB": 3}
BACKGROUNDS: dict[str, dict[str, float]] = {
    "insurance": {"Other": 53, "Medicare": 37, "Medicaid": 10},
    "language": {"ENGLISH": 90, "?": 10},
    "marital_status": {"MARRIED": 42, "SINGLE": 38, "WIDOWED": 11, "DIVORCED": 7, "": 2},
    "race": {"WHITE": 66, "BLACK/AFRICAN AMERICAN": 15, "HISPANIC OR LATINO": 6, "ASIAN": 4, "UNKNOWN": 9},
}


def catalogue() -> Catalogue:
    return load_catalogue("icd9cm", 2_100, "hospital")


def batch(numbers: range, codes: Catalogue, random_outcomes: bool, rng: np.random.Generator) -> Batch:
    people = _people(numbers, rng)
    records = simulate_records(people, _plan(people, rng), codes, SETTING, random_outcomes, rng)
    stays = _stays(records, numbers, rng)
    tables = {
        "hosp/patients": _patients(records, stays, rng),
        "hosp/admissions": _admissions(records, stays, rng),
        "hosp/diagnoses_icd": _diagnoses(records, stays, codes, rng),
        "hosp/prescriptions": prescriptions(records, stays, codes, rng),
    }
    return tables, records.truth


def _people(numbers: range, rng: np.random.Generator) -> pl.DataFrame:
    """All days are already shifted, by a number of years that is each patient's own."""
    count = len(numbers)
    admissions = np.minimum(1 + (3.42 * rng.pareto(2.65, count) ** 1.2).astype(int), MOST_ADMISSIONS)
    admissions *= rng.random(count) < ADMITTED
    first, last = day_number("2008-01-01"), day_number("2019-12-31")
    # Those with many admissions come early, to have room for them.
    real_entry = rng.uniform(first, last - (last - first) * (1 - 0.8 ** np.maximum(admissions - 1, 0)))
    shift = np.round(YEAR * rng.integers(102, 190, count))
    age = 18 + 78 * rng.beta(np.where(admissions > 0, 1.8, 1.0), 1.9)
    return pl.DataFrame(
        {
            "id": 10_000_000 + 30 * np.array(numbers) + rng.integers(30, size=count),
            "male": rng.random(count) < 0.47,
            "birth": real_entry + shift - age * YEAR,
            "entry": real_entry + shift,
            "frailty": rng.lognormal(0.1, 0.45, count),
            "admissions": admissions,
            "shift": shift,
        }
    ).with_columns(seen_until=pl.col("shift") + last, truth_until=pl.col("shift") + last + 5 * YEAR)


def _plan(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Gaps shorten from one admission to the next, and say nothing about how many are still to come."""
    patient = np.repeat(np.arange(people.height), people["admissions"])
    number = pl.int_range(pl.len())
    days_since_entry = ((number > 0) * pl.col("gap") / (number + 2)).cum_sum().over("patient")
    return (
        people[patient]
        .with_columns(patient=patient, gap=rng.lognormal(6.0, 1.2, len(patient)))
        .select("patient", day=pl.col("entry") + days_since_entry, inpatient=True, records_drugs=True)
    )


def _stays(records: Records, numbers: range, rng: np.random.Generator) -> pl.DataFrame:
    """One row for each visit. As in the real tables, an admission's id says nothing about its time."""
    visits = records.visits
    # Each batch has its own range of ids. The odd ones are kept for stays inside other stays.
    ids = 20_000_000 + 30 * numbers.start + 2 * rng.choice(15 * BATCH, visits.height, replace=False)
    people = records.people[visits["patient"]].select("death", "shift", subject_id="id")
    return people.hstack(visits.select("patient", "day", "stay")).with_columns(
        hadm_id=ids, discharge=pl.col("day") + pl.col("stay")
    )


def _patients(records: Records, stays: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    last_stays = stays.filter(pl.col("patient").is_last_distinct()).select(
        "day", "discharge", id="subject_id"
    )
    people = records.people.join(last_stays, on="id", how="left", maintain_order="left")
    anchor_year = as_date(pl.col("entry")).dt.year()
    age = anchor_year - as_date(pl.col("birth")).dt.year()
    group = as_date(pl.col("entry") - pl.col("shift")).dt.year().sub(2008).floordiv(3).mul(3).add(2008)
    # The state's records sometimes put a death before the last admission.
    death = pl.when(sometimes(0.03, people.height, rng)).then(pl.col("day") - 2).otherwise("death")
    return people.select(
        subject_id="id",
        gender=pl.when("male").then(pl.lit("M")).otherwise(pl.lit("F")),
        anchor_age=pl.when(age > 89).then(91).otherwise(age),
        anchor_year=anchor_year,
        anchor_year_group=pl.format("{} - {}", group, group + 2),
        dod=as_date(pl.when(pl.col("death") <= pl.col("discharge") + 365).then(death)),
    )


def _admissions(records: Records, stays: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    start, length = pl.col("day"), pl.col("stay")
    inner = stays.filter(sometimes(0.001, stays.height, rng) & (length > 2)).with_columns(
        pl.col("hadm_id") + 1, day=start + 0.5, discharge=start + 1.2
    )
    backwards = sometimes(0.004, stays.height, rng) & (length < 1)
    stays = stays.with_columns(discharge=pl.when(backwards).then(start - length / 2).otherwise("discharge"))
    stays = pl.concat([stays, inner]).sort("subject_id", "hadm_id")
    count, died = stays.height, pl.col("death") <= pl.col("discharge")
    origin = pick(ORIGINS, count, rng)
    emergency = pl.when(origin == "EMERGENCY ROOM")
    return stays.select(
        "subject_id",
        "hadm_id",
        admittime=as_time(start),
        dischtime=as_time(pl.col("discharge")),
        deathtime=pl.when(died).then(as_time(pl.col("discharge"))),
        admission_type=pick(ADMISSION_TYPES, count, rng),
        admit_provider_id=providers(rng.integers(PROVIDERS, size=count)),
        admission_location=origin,
        discharge_location=pl.when(died).then(pl.lit("DIED")).otherwise(pick(DESTINATIONS, count, rng)),
        **{
            name: pick(shares, records.people.height, rng).gather(stays["patient"])
            for name, shares in BACKGROUNDS.items()
        },
        edregtime=emergency.then(as_time(start - pl.Series(rng.uniform(0.05, 0.4, count)))),
        edouttime=emergency.then(as_time(start + pl.Series(rng.uniform(0.01, 0.08, count)))),
        hospital_expire_flag=died.cast(pl.Int32),
    )


def _diagnoses(
    records: Records, stays: pl.DataFrame, catalogue: Catalogue, rng: np.random.Generator
) -> pl.DataFrame:
    events = records.events.filter(~catalogue.is_drug[records.events["code"].to_numpy()])
    events = events[np.argsort(events["visit"].to_numpy() + 0.99 * rng.random(events.height))]
    codes = catalogue.codes.select("icd9cm", "icd10cm")[events["code"]]
    icd10 = pl.col("discharge") - pl.col("shift") >= ICD10_START
    return (
        stays[events["visit"]]
        .hstack(codes)
        .select(
            "subject_id",
            "hadm_id",
            seq_num=pl.int_range(1, pl.len() + 1).over("hadm_id"),
            icd_code=pl.when(icd10).then("icd10cm").otherwise("icd9cm"),
            icd_version=pl.when(icd10).then(10).otherwise(9),
        )
    )

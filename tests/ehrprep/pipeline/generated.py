"""Random patients, crowded onto the dates and codes where rules meet: as text, and for the reference."""

import random
from datetime import date, datetime, time, timedelta

from tests.ehrprep.pipeline.building import rows_of
from tests.ehrprep.pipeline.reference import Event, Patient, Stay

HARMLESS = ["I109", "I119", "E119", "E112", "J189", "N189", "M169", "K359", "H259", "C619"]
TELLING = ["I509", "I110", "G301", "F009", "F019", "G318A"]
DRUGS = ["N02BE01"] * 4 + ["C07AB02", "A10BA02", "A10BK01", "C03CA01", "C09AA05", "C01EB17", "C01EB10"]


def _day(rng):
    year, month = rng.randrange(2002, 2008), rng.choice([1, 2, 3, 5, 8, 9, 11, 12])
    return date(year, month, 1) + timedelta(rng.choice([-3, -2, -1, -1, 0, 0, 1, 14]))


def _codes(rng):
    rare = f"L{rng.randrange(10, 99)}0"
    return [
        rng.choice(TELLING if rng.random() < 0.04 else [*HARMLESS, rare]) for _ in range(rng.randrange(1, 4))
    ]


def register_rows(seed, patients=150):
    """The text of the inpatient, outpatient and drug registers."""
    rng = random.Random(seed)
    lines = {"inpatient": [], "outpatient": [], "drugs": []}
    for patient in range(1, patients + 1):
        for _ in range(rng.randrange(6)):
            admitted = _day(rng)
            discharged = admitted + timedelta(rng.choice([-1, 0, 1, 2, 5, 6, 30, 200]))
            lines["inpatient"].append(f"{patient} {admitted} {discharged} {','.join(_codes(rng))}")
        lines["outpatient"] += [
            f"{patient} {_day(rng)} {','.join(_codes(rng))}" for _ in range(rng.randrange(7))
        ]
        for _ in range(rng.randrange(12)):
            drug = "N06DA02" if rng.random() < 0.01 else rng.choice(DRUGS)
            lines["drugs"].append(f"{patient} {_day(rng)} {drug} {rng.choice([1, 1, 1, 2, -1])}")
    return {register: "\n".join(rows) for register, rows in lines.items()}


def register_patients(registers):
    patients = {}

    def events(system, codes, day=None):
        return [
            Event((f"{system}/{code}",), (f"{system}/{code[:4]}",), day, day) for code in codes.split(",")
        ]

    for patient, *days, codes in rows_of(registers["inpatient"]):
        admitted, discharged = (datetime.combine(date.fromisoformat(day), time()) for day in days)
        patients.setdefault(patient, Patient()).stays.append(
            Stay(admitted, discharged, events("ICD10", codes))
        )
    for patient, day, codes in rows_of(registers["outpatient"]):
        patients.setdefault(patient, Patient()).events += events("ICD10", codes, date.fromisoformat(day))
    standing = {}
    for patient, day, drug, quantity in sorted(
        rows_of(registers["drugs"]), key=lambda row: (row[1], -int(row[3]))
    ):
        patients.setdefault(patient, Patient())
        days = standing.setdefault((patient, drug), [])
        days[:] = [*days, date.fromisoformat(day)] if int(quantity) > 0 else days[:-1]
    for (patient, drug), days in standing.items():
        patients[patient].events += [event for day in days for event in events("ATC", drug, day)]
    return patients

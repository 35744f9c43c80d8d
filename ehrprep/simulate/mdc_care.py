"""The inpatient and outpatient registers: one row for each stay or contact, in both diagnosis layouts."""

import numpy as np
import polars as pl

from ehrprep.simulate.catalogue import Catalogue
from ehrprep.simulate.courses import DISEASES
from ehrprep.simulate.draws import as_date, day_number, pick, sometimes
from ehrprep.simulate.mdc_format import ICD10_START, OUTPATIENT_START, WINDOW_DAYS, compact_date, last_days
from ehrprep.simulate.records import Records
from ehrprep.simulate.risk import PLANTED, YEAR

CONTACTS_PER_WINDOW = 3
DIAGNOSIS_COLUMNS = 30
# The outpatient register comes as two files, which share the last month of the first.
OLD_LAYOUT_END = day_number("2010-12-31")
# Per mille of ICD-10 codes: plain, with a dot, in lower case, padded with a dash, with a fifth letter.
SPELLING_SHARES = np.array([960, 20, 5, 5, 10]) / 1000


def care_registers(
    records: Records, catalogue: Catalogue, rng: np.random.Generator
) -> dict[str, pl.DataFrame]:
    contacts = _contacts(records, catalogue, rng)
    stays = _with_old_stays(_with_transfers(contacts.filter("inpatient"), rng), rng)
    outpatient = contacts.filter(~pl.col("inpatient"))
    old = outpatient.filter(pl.col("day") <= OLD_LAYOUT_END)
    misdated = old.filter(sometimes(0.0003, old.height, rng)).with_columns(
        day=float(day_number("1800-01-01"))
    )
    admitted, discharged = as_date(pl.col("day")), as_date(pl.col("discharge"))
    person = {"LopNr": pl.col("id"), "AR": admitted.dt.year(), "KON": pl.col("KON"), "ALDER": pl.col("ALDER")}
    main = pl.col("diagnoses").list.first()
    columns = {
        f"DIA{place + 1}": pl.col("diagnoses").list.get(place, null_on_oob=True)
        for place in range(DIAGNOSIS_COLUMNS)
    }
    return {
        "ut_r_par_sv_1234_2021": stays.select(
            **person,
            INDATUM=admitted,
            UTDATUM=discharged,
            INDATUMA=compact_date(admitted),
            UTDATUMA=compact_date(discharged),
            HDIA=main,
            **columns,
            EKOD1=pl.when(pl.col("day") < ICD10_START)
            .then(pick({"": 95, "E885": 4, "E872": 1}, stays.height, rng))
            .otherwise(pick({"": 93, "W0100": 5, "Y579": 2}, stays.height, rng)),
            OP=pick({"": 80, "NFB49": 6, "JKA21": 5, "FNG05 AF037": 5, "UJD02": 4}, stays.height, rng),
        ),
        "ut_r_par_ov_1234_2011": pl.concat([old, misdated])
        .select(
            **person, INDATUMA=compact_date(admitted), HDIA=main, DIAGNOS=pl.col("diagnoses").list.join(" ")
        )
        .rename(str.lower),
        "ut_r_par_ov_1234_2021": outpatient.filter(pl.col("day") > OLD_LAYOUT_END - 31).select(
            **person, INDATUM=admitted, HDIA=main, **columns
        ),
    }


def _contacts(records: Records, catalogue: Catalogue, rng: np.random.Generator) -> pl.DataFrame:
    """Deals each visit's diagnoses to its contacts. Outcomes and planted codes go to the first."""
    visits = records.visits
    visit, code = records.events.filter(~catalogue.is_drug[records.events["code"].to_numpy()]).to_numpy().T
    opened = visits["day"].to_numpy()
    is_outcome = np.isin(code, [catalogue.row(name) for name in DISEASES])
    is_planted = np.isin(code, [catalogue.row(name) for name in PLANTED])
    ends_visit = np.diff(visit, append=visits.height) > 0
    on_opening = is_outcome | is_planted | ends_visit | (opened[visit] < OUTPATIENT_START)
    contact = visit * CONTACTS_PER_WINDOW + ~on_opening * rng.integers(CONTACTS_PER_WINDOW, size=len(visit))
    # An outcome tends to come early in the list, where the main diagnosis stands.
    order = np.argsort(contact + rng.random(len(visit)) * np.where(is_outcome, 0.2, 0.99))
    # In 1997 a few stays are outside Skåne, and so already in ICD-10.
    icd10 = opened >= ICD10_START - 365 * (rng.random(visits.height) < 0.05)
    contacts = (
        pl.DataFrame({"contact": contact, "diagnoses": _spell(code, icd10[visit], catalogue, rng)})[order]
        .set_sorted("contact")
        .group_by("contact", maintain_order=True)
        .agg("diagnoses")
    )

    visit, number = np.divmod(contacts["contact"].to_numpy(), CONTACTS_PER_WINDOW)
    day = opened[visit] + (number > 0) * rng.integers(WINDOW_DAYS[0], size=len(visit))
    people = records.people[visits["patient"].gather(visit)]
    stray = pick({"": 994, "BLANKED": 4, "B01AA03": 2}, contacts.height, rng)
    return people.select(
        "id",
        KON=2 - pl.col("male").cast(pl.Int32),
        ALDER=((pl.Series(day) - pl.col("birth")) / YEAR).cast(pl.Int32),
        day=day,
        discharge=day + visits["stay"].to_numpy()[visit],
        inpatient=visits["inpatient"].to_numpy()[visit] & (number == 0),
        diagnoses=pl.concat_list(contacts["diagnoses"], stray).list.drop_nulls(),
    ).filter(day <= last_days(records)[visit])


def _spell(code: np.ndarray, icd10: np.ndarray, catalogue: Catalogue, rng: np.random.Generator) -> pl.Series:
    """Every spelling of a code has the same first four characters once it is cleaned."""
    plain = pl.col("icd10se")
    dotted = plain.str.replace(r"^(...)(.)", "${1}.${2}")
    spellings = catalogue.codes.select(
        plain,
        dotted=pl.when(pl.col("name") == "ad").then(pl.lit("F00.1*G30.1†")).otherwise(dotted),
        lower=plain.str.to_lowercase(),
        dash=plain.str.pad_end(5, "-"),
        letter=pl.when(plain.str.len_bytes() == 4).then(plain + "A").otherwise(plain),
        icd9se="icd9se",
    )
    spelling = np.where(
        icd10, rng.choice(len(SPELLING_SHARES), len(code), p=SPELLING_SHARES), spellings.width - 1
    )
    return pl.concat(spellings.get_columns(), rechunk=True).gather(spelling * spellings.height + code)


def _with_transfers(stays: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A transfer ends one row and starts another on the same day."""
    moves = (stays["discharge"] - stays["day"] >= 2) & sometimes(0.08, stays.height, rng)
    midway = ((pl.col("day") + pl.col("discharge")) / 2).floor()
    moved = stays.filter(moves)
    return pl.concat(
        [
            stays.filter(~moves),
            moved.with_columns(discharge=midway),
            moved.with_columns(pl.col("diagnoses").list.head(2), day=midway),
        ]
    )


def _with_old_stays(stays: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A few stays from the time of ICD-8, long before the study began."""
    old = stays.filter(sometimes(0.001, stays.height, rng))
    day = pl.Series(
        rng.integers(day_number("1973-01-01"), day_number("1986-12-01"), old.height), dtype=pl.Float64
    )
    old = old.with_columns(
        ALDER=pl.col("ALDER") - ((pl.col("day") - day) / YEAR).cast(pl.Int32),
        day=day,
        discharge=day + 3,
        diagnoses=pick({"540,00": 1, "574,00": 1, "550,99": 1}, old.height, rng).str.split(" "),
    )
    return pl.concat([stays, old]).sort("id", "day", maintain_order=True)

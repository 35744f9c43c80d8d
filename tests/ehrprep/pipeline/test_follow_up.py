"""Simulated sources with a known risk, whose tables do not all cover the same time."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ehrcommon.errors import UserError
from ehrprep import Inspection, Options
from ehrprep.cohort.extents import Extent
from tests.ehrprep.pipeline.building import build, rows_of, write_csv, write_mimic, write_task
from toobert.labels.study import Study

PATIENTS, RISK = 5000, 0.3
START, END = date(2005, 1, 1), date(2015, 1, 1)
HEART_FAILURE, DEATH = {"codes": {"ICD10": ["I50"]}}, {"death": True}


def simulated(seed=0):
    """Three records a year, index dates from 2006 to 2013, and from then an event with RISK in two years."""
    rng, ids = np.random.default_rng(seed), np.arange(PATIENTS)

    def days(offsets):
        return pl.Series(np.datetime64(START) + offsets.astype("timedelta64[D]"))

    index = rng.integers(365, 9 * 365, PATIENTS)
    event = index + np.ceil(rng.exponential(730.5 / -np.log(1 - RISK), PATIENTS))
    people = pl.DataFrame({"patient_id": ids, "index_date": days(index), "event": days(event)})
    records = pl.DataFrame(
        {"patient_id": ids.repeat(30), "date": days(rng.integers(3652, size=30 * PATIENTS))}
    )
    return people, records.with_columns(code=pl.lit("I10"))


def risk(folder, outcome, settings, **tables):
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    (folder / "source.yaml").write_text(settings, encoding="utf-8")
    task = {"outcome": outcome, "horizon": {"index_table": "people.parquet", "months": 24}}
    study = Study.open(build(folder, write_task(folder, task)).folder)
    return np.average(study.labels, weights=study.weights)


def diagnoses_until(end):
    people, records = simulated()
    onsets = people.select("patient_id", date="event", code=pl.lit("I509"))
    return people, pl.concat([records, onsets]).filter(pl.col("date") < end)


def test_follow_up_that_begins_on_one_day_for_all_precedes_the_first_death(data):
    people, _ = simulated()
    people = people.with_columns(event=START + (pl.col("event") - pl.col("index_date")), index_date=START)
    records = people.select("patient_id", date=START - timedelta(30), code=pl.lit("I10"))
    people = people.with_columns(death_date=pl.when(pl.col("event") < END).then("event"))
    settings = "events: {files: records.parquet, system: ICD10}\npeople: {files: people.parquet}"
    settings += f"\nfollow_up_end: {END}"
    assert risk(data, DEATH, settings, people=people, records=records) == pytest.approx(RISK, rel=0.1)


def test_diagnoses_end_before_drugs(data):
    people, diagnoses = diagnoses_until(date(2011, 7, 1))
    drugs = simulated(1)[1].with_columns(code=pl.lit("C10AA05"))
    settings = "events: [{files: diagnoses.parquet, system: ICD10}, {files: drugs.parquet, system: ATC}]"
    tables = {"people": people, "diagnoses": diagnoses, "drugs": drugs}
    assert risk(data, HEART_FAILURE, settings, **tables) == pytest.approx(RISK, rel=0.1)
    assert "diagnoses.parquet, diagnoses  2005-01-01 to 2011-06-30" in str(Inspection(data))
    with pytest.raises(
        UserError, match=r"follow_up_end says 2014-12-31, but the diagnoses .* stop in June 2011"
    ):
        risk(data, HEART_FAILURE, f"{settings}\nfollow_up_end: 2014-12-31")

    write_task(data, {"outcome": HEART_FAILURE})
    visits = build(data, data / "task.yaml").all_rows("decisions")
    assert max(row["target_date"] for row in visits if row["target_date"]) == date(2011, 6, 30)


@pytest.mark.parametrize("stray", ["mistyped", "thin tail"])
def test_stray_dates_do_not_extend_follow_up(data, stray):
    people, diagnoses = diagnoses_until(date(2011, 7, 1))
    late = diagnoses_until(END)[1].filter(pl.col("date") >= date(2011, 7, 1)).gather_every(10)
    strays = (
        late if stray == "thin tail" else late.head(2).with_columns(date=pl.Series([date(2099, 1, 1), END]))
    )
    settings = "events: {files: diagnoses.parquet, system: ICD10}"
    found = risk(data, HEART_FAILURE, settings, people=people, diagnoses=pl.concat([diagnoses, strays]))
    assert found == pytest.approx(RISK, rel=0.1)


@pytest.mark.parametrize(("first", "last"), [(START, date(2011, 7, 1)), (date(2009, 7, 1), END)])
def test_deaths_end_early_or_start_late(data, first, last):
    people, records = simulated()
    records = (
        records.join(people, on="patient_id").filter(pl.col("date") < pl.col("event")).select(records.columns)
    )
    people = people.with_columns(death_date=pl.when(pl.col("event").is_between(first, last)).then("event"))
    settings = "events: {files: records.parquet, system: ICD10}\npeople: {files: people.parquet}"
    assert risk(data, DEATH, settings, people=people, records=records) == pytest.approx(RISK, rel=0.1)


def test_a_table_of_icd10_takes_over_from_one_of_icd9(data):
    people, diagnoses = diagnoses_until(END)
    is_older = pl.col("date") < date(2009, 1, 1)
    older = diagnoses.filter(is_older).with_columns(pl.col("code").replace({"I10": "4019", "I509": "4280"}))
    settings = "events: [{files: older.parquet, system: ICD9}, {files: newer.parquet, system: ICD10}]"
    tables = {"people": people, "older": older, "newer": diagnoses.filter(~is_older)}
    for codes, last_year in (({"ICD9": ["428"], "ICD10": ["I50"]}, 2013), ({"ICD9": ["428"]}, 2008)):
        assert risk(data, {"codes": codes}, settings, **tables) == pytest.approx(RISK, rel=0.15)
        assert (
            pl.read_parquet(data.with_name(f"{data.name}-cohort") / "labelled.parquet", glob=False)[
                "index_date"
            ]
            .max()
            .year
            == last_year
        )


def test_meds_asks_how_long_patients_were_followed(data):
    people, records = simulated()
    # The healthy stop coming.
    records = records.join(people, on="patient_id").filter(pl.col("date") <= pl.col("index_date"))
    deaths = people.select("patient_id", date="event", code=pl.lit("MEDS_DEATH"))
    events = pl.concat([records.select("patient_id", "date", code=pl.lit("ICD10CM/I10")), deaths])
    for folder in ("data", "metadata"):
        (data / folder).mkdir()
    (data / "metadata" / "dataset.json").write_text("{}", encoding="utf-8")
    events.filter(pl.col("date") < date(2016, 1, 1)).rename(
        {"patient_id": "subject_id", "date": "time"}
    ).write_parquet(data / "data" / "0.parquet")
    with pytest.raises(UserError, match=r"(?s)does not say for how long.*follow_up_end"):
        risk(data, DEATH, "", people=people)
    assert risk(data, DEATH, "follow_up_end: complete") == pytest.approx(RISK, rel=0.1)
    built = build(
        data, data / "task.yaml", options=Options(cache=False, follow_up_end="last_record"), report=True
    )
    labels = Counter(row["label"] for row in built.all_rows("labelled"))
    assert labels[1] / (labels[1] + labels[0]) > 1.3 * RISK
    assert "several times too high" in (built.folder / "report.html").read_text(encoding="utf-8")


def test_mimic_asks_beyond_a_year_from_a_discharge(data):
    write_mimic(data, "1 11 2150-01-01 2150-01-02 486", deaths={"1": "2150-06-01"})
    with pytest.raises(UserError, match="deaths for 365 days after a discharge"):
        build(data, "mortality-1y", horizon_months=13)


def test_omop_periods_that_only_span_the_records_ask(data):
    visits = rows_of(
        "1 1 9201 2010-01-01 2010-01-02\n2 2 9201 2010-01-01 2010-01-03\n3 3 9201 2012-01-01 2012-01-09"
    )
    header = "visit_occurrence_id person_id visit_concept_id visit_start_date visit_end_date"
    write_csv(data / "visit_occurrence.csv", header, visits)
    write_csv(data / "person.csv", "person_id year_of_birth", [[n, 1950] for n in "123"])
    header = "person_id visit_occurrence_id condition_start_date condition_source_value"
    write_csv(data / "condition_occurrence.csv", header, [[row[1], row[0], row[3], "I10"] for row in visits])
    header = "person_id observation_period_start_date observation_period_end_date"
    write_csv(data / "observation_period.csv", header, [[row[1], *row[3:]] for row in visits])
    with pytest.raises(UserError, match="merely span each patient's records"):
        build(data, "readmission-30d")


def steady(first, last, a_day):
    return {first + timedelta(day): a_day for day in range((last - first).days + 1)}


@pytest.mark.parametrize(
    ("records", "last_day"),
    [
        (steady(START, date(2010, 6, 3), 50), date(2010, 6, 3)),
        (
            steady(START, date(2010, 6, 30), 50) | {date(1960 + n, 5, 1): 1 for n in range(60)},
            date(2010, 6, 30),
        ),
        # A dip that the source recovers from is not its end.
        (steady(START, END, 50) | steady(date(2012, 3, 1), date(2012, 9, 1), 2), END),
        (
            {START + timedelta(30 * n): 1 for n in range(40)} | {date(2021, 1, 1): 1},
            START + timedelta(30 * 39),
        ),
    ],
)
def test_where_records_end(records, last_day):
    assert date.fromordinal(Extent.of(records).last.day) == last_day


def test_a_missing_year_stops_the_build_until_a_period_avoids_it(data):
    people, diagnoses = diagnoses_until(END)
    tables = {"people": people, "diagnoses": diagnoses.filter(pl.col("date").dt.year() != 2009)}
    settings = "events: {files: diagnoses.parquet, system: ICD10}"
    with pytest.raises(UserError, match="no diagnoses from January 2009 to December 2009") as refusal:
        risk(data, HEART_FAILURE, settings, **tables)
    for line in str(refusal.value).splitlines()[1:3]:
        way_out = line.strip().partition(" for ")[0]
        assert risk(data, HEART_FAILURE, f"{settings}\n{way_out}") == pytest.approx(RISK, rel=0.1)
    tables["people"] = people.filter(pl.col("index_date").dt.year() >= 2010)
    assert risk(data, HEART_FAILURE, settings, **tables) == pytest.approx(RISK, rel=0.1)


def test_only_a_plain_gap_is_one():
    def without(records, first, last):
        return {day: rows for day, rows in records.items() if not first <= day <= last}

    summer, year = (date(2009, 6, 1), date(2009, 7, 31)), (date(2009, 1, 1), date(2009, 12, 31))
    deaths = {START + timedelta(5 * n): 1 for n in range(700)}
    assert Extent.of(without(deaths, *year)).gaps == (year,)
    assert Extent.of(steady(START, END, 50) | steady(*year, 1)).gaps == (year,)
    for records in (
        without(steady(START, END, 50), *summer),
        steady(START, END, 50) | steady(*year, 20),
        without({START + timedelta(20 * n): 1 for n in range(180)}, *year),
        {date(survey, month, 1): 500 for survey in range(2000, 2010) for month in (3, 4, 5)},
    ):
        assert Extent.of(records).gaps == ()

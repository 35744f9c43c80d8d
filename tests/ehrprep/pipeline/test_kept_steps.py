"""After any change to a task, a build from the cache equals a cold one, and repeats only what it must."""

import pytest

from ehrprep import Options
from ehrprep.cohort.origins import variables_of
from tests.ehrprep.pipeline.building import build, write_csv, write_registers, write_task
from tests.ehrprep.pipeline.generated import register_rows

NEXT_VISIT = {"outcome": {"codes": {"ICD10": ["I50", "G30"]}}, "matching": "length", "min_visits": 2}
ON_A_DATE = {"outcome": NEXT_VISIT["outcome"], "horizon": {"index_date": "2005-01-01", "months": 24}}
NEW_USERS = ON_A_DATE | {
    "phenotypes": {"use": {"codes": {"ATC": ["N02B"]}}},
    "horizon": {"index_event": "use", "months": 24},
}
OTHER_OUTCOME = {"outcome": {"codes": {"ICD10": ["I50", "N18"]}}}
# A task, a change to it, and whether visits must be formed again. Each task's changes add up.
CHANGES = {
    "next visit": (
        NEXT_VISIT,
        [
            (OTHER_OUTCOME, False),
            ({"removed_drugs": ["N02B"]}, True),
            ({"min_visits": 3}, False),
            ({"window_months": 2}, True),
            ({"seed": 3}, False),
            ({"min_code_count": 30}, False),
            ({"token_length": {"ICD10": 3}}, False),
            ({"outcome": {"codes": {"ICD10": ["I50"]}, "sources": ["main", "cause_of_death"]}}, False),
        ],
    ),
    "index date": (
        ON_A_DATE,
        [
            (OTHER_OUTCOME | {"horizon": {"index_date": "2005-01-01", "months": 12}}, False),
            ({"horizon": {"index_date": "2005-06-01", "months": 12}}, True),
        ],
    ),
    "index event": (
        NEW_USERS,
        [
            (OTHER_OUTCOME, False),
            ({"phenotypes": {"use": {"codes": {"ATC": ["N02B"]}, "at_least": 2}}}, True),
            ({"horizon": NEW_USERS["horizon"] | {"clean_days": 30, "every": True}}, True),
            ({"horizon": NEW_USERS["horizon"] | {"test_from": "2006-01-01"}}, False),
        ],
    ),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_registers(tmp_path_factory.mktemp("kept") / "data", **register_rows(4, patients=200))


def built(source, task, cache=True):
    """Everything in the cohort, and whether the task's visits were formed."""
    steps = []
    rules = {"min_visits": None, "matching": None, "min_code_count": None if "min_code_count" in task else 1}
    options = Options(cache=cache, progress=steps.append)
    cohort = build(source, write_task(source.parent, task), options=options, **rules)
    files = {
        path.stem: cohort.all_rows(path.stem)
        for path in cohort.folder.glob("*.parquet")
        if path.stem != "vocabulary"
    }
    return (files, cohort.tables()["vocabulary"], cohort.manifest), "Labelling" in steps


@pytest.mark.parametrize("design", CHANGES)
def test_a_changed_task_is_built_as_if_nothing_were_kept(source, design):
    task, changes = CHANGES[design]
    before, _ = built(source, task)
    for change, forms_visits in changes:
        task = task | change
        cached, formed_visits = built(source, task)
        assert (cached, formed_visits) == (built(source, task, cache=False)[0], forms_visits), change
        assert cached[0] != before[0], change
        before = cached


def test_a_users_table_counts_by_its_rows(source):
    task = ON_A_DATE | {"horizon": {"index_table": {"file": "index.csv"}, "months": 12}}
    for day in ("2005-01-01", "2005-02-01"):
        write_csv(source.parent / "index.csv", "patient_id index_date", [[n, day] for n in range(1, 201)])
        (files, *_), _ = built(source, task)
        assert {str(row["index_date"]) for row in files["labelled"]} == {day}


def test_a_step_depends_on_the_values_that_its_macros_read():
    assert variables_of("splits/by_time") == ["seed", "test_from"]

"""For each locked check, the rule that it guards is broken in the SQL, and the build must stop."""

import pytest

from ehrcommon.errors import UserError
from ehrprep import database
from ehrprep.cohort import files
from ehrprep.quality.checks import CHECKS
from tests.ehrprep.pipeline.building import build, write_mimic, write_registers

CUT = "is_known(known, known_at, cancelled, known_by, cut)"
# The check, the step, its rule, and the rule broken.
BREAKS = [
    ("patients_in_two_splits", "output/labelled", "patient_id, split,", "patient_id, 'test' AS split,"),
    ("tokens_outside_vocabulary", "histories/part_records", "CASE WHEN is_kept THEN token END", "token"),
    ("counts_not_adding_up", "output/labelled", "ORDER BY", "WHERE number = 0 ORDER BY"),
    ("outcome_codes_in_history", "eligibility/prevalent", CUT, "false"),
    ("outcome_tokens_in_history", "eligibility/prevalent", CUT, "false"),
    ("removed_drugs_in_history", "histories/task_concepts", "ANTI JOIN", "LEFT JOIN"),
    ("removed_tokens_in_history", "histories/task_concepts", "ANTI JOIN", "LEFT JOIN"),
    ("history_past_index_date", "histories/cut", CUT, "true"),
    # Patient 2's stay ends ten days after the next window opens.
    ("codes_known_after_index", "histories/cut", CUT, "known - 30 <= known_by"),
]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    source = write_registers(
        tmp_path_factory.mktemp("locked") / "data",
        inpatient="2 2005-06-20 2005-07-10 J189",
        outpatient="""
            1 2005-01-01 J189,Z991
            1 2006-01-01 J189
            1 2008-01-01 I509
            1 2009-01-01 J189
            2 2005-01-01 J189
            2 2005-07-01 J189
        """,
        drugs="1 2005-02-01 C03CA01 1\n1 2006-02-01 C03CA01 1",
    )
    return source, build(source, min_code_count=2)


def broken(monkeypatch, step, rule, replacement):
    sql_of = database.sql_of
    assert rule in sql_of(step)
    for module in (database, files):
        monkeypatch.setattr(
            module,
            "sql_of",
            lambda name: sql_of(name).replace(rule, replacement) if name == step else sql_of(name),
        )


@pytest.mark.parametrize(("check", "step", "rule", "replacement"), BREAKS, ids=[each[0] for each in BREAKS])
def test_a_broken_rule_stops_the_build_and_leaves_the_last_cohort(
    sound, monkeypatch, check, step, rule, replacement
):
    source, before = sound
    tables = before.tables()
    broken(monkeypatch, step, rule, replacement)
    with pytest.raises(UserError, match="failed validation") as error:
        build(source, min_code_count=2)
    assert CHECKS[check].description in str(error.value)
    assert before.tables() == tables


def test_every_locked_check_has_its_break():
    assert {each[0] for each in BREAKS} == {name for name, check in CHECKS.items() if check.locked}


def test_a_cut_by_days_is_caught_where_stays_have_times(data, monkeypatch):
    stays = "1 11 2150-01-01T08:00 2150-01-03T08:00 4019\n1 12 2150-01-03T14:00 2150-01-03T22:00 486"
    built = build(write_mimic(data, stays), "readmission-30d")
    assert (built.decision(1), built.visits(1)) == (1, {"2150-01-01": "ICD9/4019"})
    broken(monkeypatch, "histories/cut", CUT, "known <= known_by")
    with pytest.raises(UserError, match=CHECKS["codes_known_after_index"].description):
        build(data, "readmission-30d")

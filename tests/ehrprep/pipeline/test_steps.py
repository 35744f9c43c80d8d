"""The list of steps says what each SQL file reads and makes, and nothing else."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

from ehrprep.cohort.steps import RULES, STEPS
from ehrprep.database import sql_of
from ehrprep.reasons import Reason

SQL = Path(str(files("ehrprep.sql")))
SQL_STEPS = [step for step in STEPS if step.is_sql]
# These run before the steps, or on a finished cohort.
OTHER_FOLDERS = ("codes", "source", "quality")
KNOWN = {name for step in STEPS for name in f"{step.reads} {step.makes}".split()}
# The writer spells the rows out from these tables.
READ_BY_THE_WRITER = {
    "output/labelled": {"contents", "tokens"},
    "output/trajectories": {"tokens"},
    "output/records": {"kept_tokens", "tokens"},
}


def code_of(step):
    return re.sub("--.*", "", sql_of(step.name))


@pytest.mark.parametrize("step", SQL_STEPS, ids=lambda step: step.name)
def test_a_step_reads_and_makes_what_the_list_says(step):
    code = code_of(step)
    made = set(re.findall(r"CREATE (?:TABLE|VIEW|MACRO) (\w+)", code))
    own = made | set(re.findall(r"(\w+) AS (?:(?:NOT )?MATERIALIZED )?\(", code))
    tables = re.findall(r"(?<!DISTINCT )(?:FROM|JOIN) (\w+)(?:, (\w+))?(?:, (\w+))?", code)
    tables += re.findall(r"USING \(\w+\), (\w+)(?:, (\w+))?", code)
    macros = re.findall(r"\b(\w+)\('(\w+)'(?:, '(\w+)')?\)|\b(is_in_a_visit)\(", code)
    named = {name for group in tables for name in group}
    named |= {name for group in macros if group[0] in KNOWN or group[3] for name in group}
    named |= {*re.findall(r"flags_of\('(\w+)'\)", code), *READ_BY_THE_WRITER.get(step.name, ())}
    assert named - own - {"", "query_table", "range", "unnest", "flags_of"} == set(step.reads.split())
    assert made == {name for name in step.makes.split() if not name.endswith(".parquet")}


def test_no_step_needs_a_macro_of_one_that_the_cache_may_stand_in_for():
    macros = {name for step in STEPS if step.is_kept for name in re.findall(r"MACRO (\w+)", code_of(step))}
    assert macros.isdisjoint(name for step in STEPS for name in step.reads.split())


def test_no_file_alters_a_table():
    altering = r"\b(ALTER|UPDATE|INSERT|DELETE|DROP|OR REPLACE|SET VARIABLE)\b"
    code = {path: re.sub("--.*", "", path.read_text(encoding="utf-8")) for path in SQL.rglob("*.sql")}
    assert len(code) > len(SQL_STEPS)
    assert [path.name for path in code if re.search(altering, code[path])] == []


def test_sql_gives_reasons_by_names_that_have_a_wording():
    paths = [*SQL.glob("codes/*_readings.sql"), SQL / "output/record_fates.sql"]
    paths += [SQL / f"source/{name}.sql" for name in ("contacts", "results", "counts")]
    code = "".join(path.read_text(encoding="utf-8") for path in paths)
    given = set(re.findall(r"(?:THEN|ELSE)\s+'([a-z][^']+)'", code))
    assert len(given) > 20
    assert {name.upper() for name in given} <= Reason.__members__.keys()


def test_every_file_is_a_step():
    found = {path.relative_to(SQL).with_suffix("").as_posix() for path in SQL.rglob("*/*.sql")}
    assert {name for name in found if not name.startswith(OTHER_FOLDERS)} <= {step.name for step in STEPS}


def test_a_rule_is_named_for_its_file_and_opens_with_its_text():
    for rule in RULES:
        assert rule.name.rpartition("/")[2] == rule.makes
        assert sql_of(rule.name).startswith("-- Removes patients ")

import json

import pyarrow as pa
import pytest
from rich.console import Console

from ehrcommon.errors import UserError
from ehrprep.quality.checks import CHECKS
from ehrprep.quality.engine import started_early
from ehrprep.quality.validation import validate


def edit_suite(folder, edit):
    path = folder / "expectations.json"
    suite = json.loads(path.read_text(encoding="utf-8"))
    suite["expectations"] = edit(suite["expectations"])
    path.write_text(json.dumps(suite), encoding="utf-8")


def added(folder, connection, *expectations):
    edit_suite(folder, lambda _: list(expectations))
    validation = validate(folder, connection)
    return validation, validation.results[-len(expectations) :]


def on_patients(kind, **kwargs):
    return {"type": kind, "kwargs": kwargs, "meta": {"frame": "patients"}}


def test_a_sound_cohort_passes_in_a_folder_of_any_name(cohort, tmp_path):
    folder = cohort.save(tmp_path / "split=test")
    validation = validate(cohort.save(folder / "Malmö's [1]"))
    assert {result.status for result in validation.results} == {"pass"}
    assert {row["name"] for row in validation.to_json()} == set(CHECKS) - {"censored_patients"}
    assert all(
        row["denominator"] > 0 and row["advice"] for row in json.loads(json.dumps(validation.to_json()))
    )


def test_great_expectations_reads_the_saved_suite(cohort, tmp_path):
    from great_expectations import ExpectationSuite

    saved = json.loads((cohort.save(tmp_path) / "expectations.json").read_bytes())
    assert len(ExpectationSuite(**saved).expectations) == len(CHECKS)


def test_a_threshold_and_severity_can_change_without_a_rebuild(cohort, tmp_path, connection):
    stricter = CHECKS["faulty_rows"].expectation() | {"severity": "critical"}
    stricter["kwargs"]["max_value"] = 0.004
    validation, [result] = added(cohort.save(tmp_path), connection, stricter)
    assert (result.status, result.numerator, result.denominator) == ("failure", 50, 10_000)
    assert result.threshold == 0.004
    assert not validation.passed


@pytest.mark.parametrize(
    "edit",
    [
        lambda entries: [],
        lambda entries: [entry | {"severity": "info", "meta": {}} for entry in entries],
        lambda entries: [entry | {"kwargs": entry["kwargs"] | {"max_value": 1}} for entry in entries],
    ],
    ids=["deleted", "demoted", "loosened"],
)
def test_locked_checks_stop_whatever_the_suite_says(edit, cohort, tmp_path, connection):
    cohort.add_token("ICD10/I509", cohort.labelled[:1])
    cohort.add_token("ATC/C03C", cohort.labelled[:1])
    cohort.vocabulary.pop(0)
    cohort.labelled[0] |= {"split": "test", "index_date": cohort.labelled[0]["visit_dates"][0]}
    cohort.labelled.pop()
    for name in ("outcome_codes_in_history", "removed_drugs_in_history", "codes_known_after_index"):
        cohort.manifest["measurements"][name]["numerator"] = 1
    edit_suite(cohort.save(tmp_path), edit)
    failed = {result.name for result in validate(tmp_path, connection).results if result.status == "failure"}
    assert failed >= {name for name, check in CHECKS.items() if check.locked}


def test_added_expectations_run_on_their_frames(cohort, tmp_path, connection):
    validation, results = added(
        cohort.save(tmp_path),
        connection,
        on_patients("expect_column_values_to_be_between", column="visits", max_value=4, mostly=0.9)
        | {"severity": "warning"},
        {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 14}, "meta": {"frame": "vocabulary"}},
        on_patients("expect_column_mean_to_be_between", column="label", min_value=0.5, max_value=0.5),
    )
    assert [
        (result.status, result.numerator, result.denominator, result.threshold) for result in results
    ] == [
        ("warning", 60, 240, 0.1),
        ("pass", None, None, None),
        ("pass", None, None, None),
    ]
    assert validation.passed


def test_an_expectation_that_cannot_run_is_an_error(cohort, tmp_path, connection, caplog):
    validation, results = added(
        cohort.save(tmp_path),
        connection,
        on_patients("expect_column_values_to_not_be_null", column="weight") | {"severity": "warning"},
        on_patients("expect_column_values_to_be_between", column="sex", min_value=0),
        on_patients("expect_miracles", column="age"),
        on_patients("expect_column_max_to_be_between", column="age", maximum=3),
        {"type": "expect_column_max_to_be_between", "kwargs": {"column": "no_such_check", "max_value": 1}},
        {"type": "expect_column_to_exist", "kwargs": {"column": "age"}, "meta": {"frame": "people"}},
        {"kwargs": {}},
    )
    assert [result.status for result in results] == ["error"] * 7
    assert "which holds split, label" in results[0].error
    assert not validation.passed
    assert "Traceback" not in caplog.text


def test_a_damaged_file_fails_the_format_and_leaves_its_checks_unrun(cohort, tmp_path, connection):
    path = cohort.save(tmp_path) / "vocabulary.parquet"
    path.write_bytes(path.read_bytes()[:100])
    statuses = {result.name: result.status for result in validate(tmp_path, connection).results}
    assert statuses["format_columns"] == "failure"
    assert statuses["tokens_outside_vocabulary"] == "error"
    assert statuses["patients_in_two_splits"] == "pass"


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("expectations.json", '{\n"expectations": [,]}', "line 2"),
        ("expectations.json", '{"expectations": [3]}', "needs a list of expectations"),
        ("manifest.json", '{"format_version": 1}', "attrition: Field required"),
    ],
)
def test_a_damaged_suite_or_manifest_is_named(file, text, message, cohort, tmp_path, connection):
    (cohort.save(tmp_path) / file).write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        validate(tmp_path, connection)


def test_without_a_saved_suite_the_default_one_runs(cohort, tmp_path, connection):
    with_suite = validate(cohort.save(tmp_path), connection).results
    (tmp_path / "expectations.json").unlink()
    assert set(validate(tmp_path, connection).results) == set(with_suite)


def test_an_engine_started_early_gives_the_same_results(cohort, tmp_path, connection):
    cohort.labelled[0]["split"] = "test"
    cohort.save(tmp_path)
    with started_early() as engine:
        early = validate(tmp_path, connection, engine)
    assert early == validate(tmp_path, connection)
    assert not early.passed


def test_an_engine_started_early_can_run_an_expectation_that_needs_scipy():
    def halves(share):
        partition = {"values": ["F", "M"], "weights": [share, 1 - share]}
        kwargs = {"column": "sex", "partition_object": partition, "threshold": 0.01}
        return {"type": "expect_column_kl_divergence_to_be_less_than", "kwargs": kwargs}

    with started_early() as engine:
        [answers] = engine([(pa.table({"sex": ["F", "M"] * 10}), [halves(0.5), halves(0.9)])])
    assert [answer["success"] for answer in answers] == [True, False]


def test_the_terminal_shows_objections_with_their_advice_as_plain_text(cohort, tmp_path, connection):
    expectation = on_patients("expect_column_values_to_be_in_set", column="sex", value_set=["F"])
    validation, _ = added(
        cohort.save(tmp_path), connection, expectation | {"description": "Only [/bold] women"}
    )
    console = Console(width=120, record=True)
    console.print(validation.table(), validation.summary())
    text = console.export_text()
    assert "Only [/bold] women" in text
    assert "120 of 240" in text
    assert "1 failed" in text
    assert text.count("This expectation was added") == 1
    assert "Build the cohort again" not in text

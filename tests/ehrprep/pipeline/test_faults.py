import hashlib
import json
import os
import subprocess
import sys

import pytest

from ehrcommon.errors import UserError
from ehrcommon.folders import locked
from ehrprep import Options
from ehrprep.ingest.cache import FOLDER_NAME
from tests.ehrprep.pipeline.building import Built, build, write_registers
from tests.ehrprep.pipeline.generated import register_rows

CARE = "1 2005-01-01 J189\n1 2005-05-01 E119\n1 2008-01-01 I509"


@pytest.fixture
def source(data):
    return write_registers(data, outpatient=CARE)


def cached_build(source, **rules):
    steps = []
    built = build(source, options=Options(progress=steps.append), **rules)
    return built, not any(step.startswith("Reading") for step in steps)


def test_a_second_build_is_new_throughout_and_keeps_the_users_files(source):
    first, _ = cached_build(source)
    assert list(first.visits(1)) == ["2005-01-01"]
    (first.folder / "notes.txt").write_text("mine", encoding="utf-8")
    second, was_cached = cached_build(source, window_months=3)
    assert was_cached
    assert list(second.visits(1)) == ["2005-01-01", "2005-05-01"]
    assert (second.folder / "notes.txt").read_text(encoding="utf-8") == "mine"
    assert json.loads((second.folder / "manifest.json").read_bytes())["task"]["window_months"] == 3
    assert os.name == "nt" or (source.parent / FOLDER_NAME).stat().st_mode & 0o077 == 0


def test_the_cache_sees_a_change_that_keeps_size_and_time_and_its_own_damage(source):
    cached_build(source)
    path = source / "ut_r_par_ov_1_2021.csv"
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(b"E119", b"E109"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cached_build(source)[0].visits(1) == {"2005-01-01": "ICD10/E109 ICD10/J189"}
    for stored in (source.parent / FOLDER_NAME).glob("*/contacts-0.parquet"):
        stored.write_bytes(stored.read_bytes()[:100])
    built, was_cached = cached_build(source)
    assert (was_cached, built.decision(1)) == (False, 1)
    for entry in (source.parent / FOLDER_NAME).iterdir():
        (entry / ".ipynb_checkpoints").mkdir()
    again, was_cached = cached_build(source)
    assert was_cached
    digests = [each["sha256"] for each in json.loads((again.folder / "manifest.json").read_bytes())["inputs"]]
    assert hashlib.sha256(path.read_bytes()).hexdigest() in digests


@pytest.mark.parametrize("rules", [{"task": "ad"}, {"task": "pls"}])
def test_a_cached_build_equals_a_cold_one(data, rules):
    source = write_registers(data, **register_rows(4))
    cached_build(source)
    built, was_cached = cached_build(source, **rules)
    cold = build(source, out=data.parent / "cold", **rules)
    assert was_cached
    assert (built.tables(), built.manifest) == (cold.tables(), cold.manifest)


def test_a_folder_of_other_files_is_never_replaced(source):
    with pytest.raises(UserError, match="is not a cohort folder"):
        build(source, out=source)
    assert len(list(source.iterdir())) == 2


def test_out_cannot_be_a_file(source, tmp_path):
    (tmp_path / "notes.txt").write_text("mine", encoding="utf-8")
    with pytest.raises(UserError, match=r"notes\.txt is a file"):
        build(source, out=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "mine"


@pytest.mark.parametrize("option", ["drug_map", "ndc_directory", "icd_map"])
def test_a_missing_look_up_table_is_named(source, option):
    with pytest.raises(UserError, match=r"no file .*absent\.csv, which was given as the"):
        build(source, options=Options(**{option: source / "absent.csv"}))


def test_two_builds_cannot_write_one_folder(source, tmp_path):
    with locked(tmp_path / "cohort"), pytest.raises(UserError, match="Another command"):
        build(source, out=tmp_path / "cohort")


KILLED_BUILD = """
import os, pathlib, sys
from ehrprep import Options, build_cohort, load_task

def rename(path, target, rename=pathlib.Path.rename):
    rename(path, target)
    os._exit(9) if sys.argv[3] in pathlib.Path(target).name else None

pathlib.Path.rename = rename
options = Options(progress=lambda step: os._exit(9) if step == sys.argv[3] else None)
task = load_task("hf", min_visits=1, min_code_count=1, window_months=3)
build_cohort(task, pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), options)
"""


@pytest.mark.parametrize("moment", ["Matching", "previous"])
def test_a_killed_build_loses_nothing(source, moment):
    before = build(source)
    tables = before.tables()
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, source, before.folder, moment], check=False)
    assert killed.returncode == 9
    with pytest.raises(UserError, match="Every patient is excluded"):
        build(source, min_visits=99)
    assert Built(before.folder, {}).tables() == tables
    assert not list(source.parent.glob(".*.draft"))


@pytest.mark.skipif(os.name == "nt", reason="limits the size of files as POSIX does")
def test_a_full_disk_is_one_message_and_leaves_the_last_cohort(source):
    before = build(source)
    tables = before.tables()
    limited = "import resource as r, ehrprep.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (1500, 1500)); c.main()"
    arguments = [
        "build-cohort",
        "--task",
        "hf",
        "--min-visits",
        "1",
        "--source",
        source,
        "--out",
        before.folder,
    ]
    result = subprocess.run(
        [sys.executable, "-B", "-c", limited, *arguments], capture_output=True, text=True, check=False
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "File too large" in result.stderr
    assert before.tables() == tables

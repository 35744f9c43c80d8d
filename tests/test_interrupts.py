"""Ctrl-C, at whatever moment, ends a command with one word and leaves no scratch files."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.ehrprep.pipeline.building import write_registers

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends signals as a POSIX terminal does")

# A job that was started in the background would hand its deafness to Ctrl-C down.
LISTENING = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
PROGRAM = """
import os, pathlib, shutil, sys, threading, time
from ehrcommon.folders import replacing_folder, scratch_folder
from ehrcommon.program import run_program

def press():
    os.kill(os.getpid(), signal.SIGINT)

def duckdb_query():
    from ehrprep.database import connect
    with connect(pathlib.Path("out")) as connection:
        connection.execute("SET threads = 2")
        threading.Timer(0.1, press).start()
        connection.execute("SELECT sum(hash(range)) FROM range(100000000000)").fetchall()

def polars_query():
    import polars as pl
    rows = pl.LazyFrame({"a": range(1000)})
    threading.Timer(0.1, press).start()
    for _ in range(10_000):
        rows.join(rows, how="cross").sort("a_right").collect()

def finaliser():
    type("Pressing", (), {"__del__": lambda _: press()})()
    for _ in range(1000):
        time.sleep(0.01)

def tidying():
    def rmtree(folder, rmtree=shutil.rmtree, **options):
        shutil.rmtree = rmtree
        press()
    shutil.rmtree = rmtree

def app(arguments):
    with replacing_folder(pathlib.Path("out"), "cohort"), scratch_folder(pathlib.Path()):
        globals()[arguments[0]]()

run_program("__main__")
"""


@contextmanager
def started(folder, script, *arguments):
    command = [sys.executable, "-c", LISTENING + script, *arguments]
    with subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def last_words(process):
    assert process.wait(30) == -signal.SIGINT
    return process.stderr.read().strip()


@pytest.mark.parametrize("moment", ["duckdb_query", "polars_query", "finaliser", "tidying"])
def test_ctrl_c_that_a_library_would_turn_into_an_error_or_lose(tmp_path, moment):
    with started(tmp_path, PROGRAM, moment) as process:
        assert last_words(process) == "Interrupted."
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


@pytest.mark.parametrize("program", ["ehrprep", "toobert"])
def test_ctrl_c_during_the_first_import(tmp_path, program):
    script = f"""
import sys
sys.addaudithook(lambda event, of: event == "import" and of[0] == "typer" and signal.raise_signal(2))
from {program}.cli import main
main()
"""
    with started(tmp_path, script, "--help") as process:
        assert last_words(process) == "Interrupted."


def test_ctrl_c_in_a_build_also_ends_great_expectations(tmp_path):
    write_registers(tmp_path / "data")
    script = "from ehrprep.cli import main; main()"
    with started(tmp_path, script, "build-cohort", "--task", "hf", "--no-cache") as process:
        assert any(line.startswith("Reading") for line in process.stderr)
        [engine] = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        words = last_words(process)
    assert words.endswith("Interrupted.") and "Error" not in words and "Traceback" not in words
    assert not engine.is_running()
    assert not [path for path in (tmp_path / "cohorts").iterdir() if path.is_dir()]

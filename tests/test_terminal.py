"""What the two programs send to a real terminal, and the options that they share."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from ehrprep.cli import app as ehrprep_app
from tests.ehrprep.pipeline.building import write_csv, write_registers
from toobert.cli import app as toobert_app

STORED = Path(__file__).parent / "stored" / "format-3"
# It would retitle the window, clear the screen, and reverse the rest of the line.
ODD = "\x1b]0;a\x9b2J\u202e"
SPELLED = r"\x1b]0;a\x9b2J\u202e"
# Colours, cursor moves and erased lines, as rich sends them.
DRAWING = re.compile(r"\x1b\[([\d;]*m|\?25[hl]|1A|2K)")


@pytest.fixture
def typed(tmp_path):
    """Gives what a command sent to its terminal, having checked that nothing but rich steered it."""
    pty = pytest.importorskip("pty", reason="needs a POSIX terminal")

    def run(program, *arguments, first=""):
        screen, device = pty.openpty()
        command = [sys.executable, "-c", f"{first}\nfrom {program}.cli import main; main()", *arguments]
        variables = os.environ | {"TERM": "xterm", "COLUMNS": "200", "PYTHONUTF8": "1"}
        sent = b""
        with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=device, stderr=device):
            os.close(device)
            # Linux reports a closed terminal as an error.
            with suppress(OSError):
                while more := os.read(screen, 4096):
                    sent += more
        os.close(screen)
        text = sent.decode()
        assert DRAWING.sub("", text).replace("\r", "").replace("\n", "").isprintable(), ascii(text)
        assert r"\x1b[" not in text, "rich's own codes were spelled out"
        return text

    return run


def test_names_of_files_and_columns(typed, tmp_path):
    source = write_registers(tmp_path / "data")
    columns = ["LopNr", "INDATUM", "HDIA", f"note{ODD}"]
    write_csv(source / f"ut_r_par_ov_{ODD}.csv", " ".join(columns), [[901, "2002-01-01", "J189", 1]])
    (source / "two\nlines.txt").touch()
    shown = typed("ehrprep", "inspect")
    assert all(name in shown for name in (f"ov_{SPELLED}.csv", r"note\x1b]0", r"two\nlines.txt"))
    searched = typed("ehrprep", "codes", "pneumonia")
    assert "J189" in searched and DRAWING.search(searched)


def replace_texts(path, column, change):
    table = pq.read_table(path)
    values = pa.array(map(change, table[column].to_pylist()), table.field(column).type)
    pq.write_table(table.set_column(table.column_names.index(column), table.field(column), values), path)


def test_ids_and_descriptions(typed, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    patient = pq.read_table(STORED / "scores.parquet")["patient_id"][0].as_py()
    replace_texts(tmp_path / "run" / "vocabulary.parquet", "description", lambda _: ODD)
    assert r"\x1b]0" in typed("toobert", "explain", "run", "cohort", "--patient", patient)
    replace_texts(tmp_path / "cohort" / "decisions.parquet", "patient_id", lambda own: f"{own}\n{ODD}")
    for table in ("labelled", "trajectories"):
        replace_texts(tmp_path / "cohort" / f"{table}.parquet", "patient_id", lambda own: f"{own}\n{ODD}")
    shown = typed("ehrprep", "show", "cohort", "--patient", f"{patient}\n{ODD}")
    assert rf"Patient {patient}\n{SPELLED}: " in shown


def test_errors_of_every_kind(typed):
    assert f"Error: {SPELLED} is not a cohort" in typed("ehrprep", "show", ODD, "--patient", "1")
    assert SPELLED in typed("toobert", "train", "a", ODD)
    failing = f"""
import warnings, ehrprep.cli.commands as commands
commands.app = lambda _: warnings.warn({ODD!a}) or getattr(1, {ODD!a})
"""
    shown = typed("ehrprep", first=failing)
    assert f"UserWarning: {SPELLED}" in shown and f"no attribute '{SPELLED}'" in shown


@pytest.mark.parametrize(("program", "app"), [("ehrprep", ehrprep_app), ("toobert", toobert_app)])
def test_the_version_is_the_projects(program, app):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    shown = CliRunner().invoke(app, ["--version"])
    assert (shown.exit_code, shown.stdout) == (0, f"{program} {project['project']['version']}\n")


COUNTS = {
    "ehrprep": """
import pathlib, polars, pyarrow, ehrprep.database
with ehrprep.database.connect(pathlib.Path("out")) as connection:
    [duckdb] = connection.execute("SELECT current_setting('threads')").fetchone()
counts = [polars.thread_pool_size(), pyarrow.cpu_count(), duckdb]
""",
    "toobert": "import torch, pyarrow; counts = [torch.get_num_threads(), pyarrow.cpu_count()]",
}


@pytest.mark.skipif(os.cpu_count() == 1, reason="one core gives one thread anyway")
@pytest.mark.parametrize("line", ["ehrprep export absent", "toobert explain absent absent --patient 1"])
def test_one_thread_reaches_every_library(tmp_path, line):
    program, *arguments = line.split()
    script = f"""
import contextlib, threadpoolctl
from {program}.cli import main
with contextlib.suppress(SystemExit):
    main()
{COUNTS[program]}
print({{*counts, *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())}})
"""
    command = [sys.executable, "-c", script, *arguments, "--threads", "1"]
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    assert subprocess.check_output(command, cwd=tmp_path, env=variables, text=True) == "{1}\n"

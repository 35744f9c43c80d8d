import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROJECT = Path(__file__).parents[1]
SHIPPED = ("ehrprep", "toobert", "ehrcommon", "sql", "schemas")


def test_the_main_job_runs_from_the_wheel_and_trains_without_the_cohort_engines(tmp_path):
    source, installed, work = (tmp_path / name for name in ("source", "installed", "Åsa's study"))
    for name in SHIPPED:
        shutil.copytree(PROJECT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", installed, source], check=True)
    work.mkdir()

    def run(package, arguments, absent):
        libraries = Path(tempfile.mkdtemp(dir=tmp_path))
        for library in Path(sysconfig.get_path("purelib")).iterdir():
            if library.name not in absent:
                (libraries / library.name).symlink_to(library)
        # Without `site`, the editable install of this checkout cannot fill a gap in the wheel.
        command = [sys.executable, "-S", "-c", f"from {package}.cli import main; main()", *arguments.split()]
        paths = {"PYTHONPATH": os.pathsep.join([str(installed), str(libraries)])}
        subprocess.run(command, cwd=work, env=os.environ | paths, check=True)

    run("ehrprep", "simulate mdc --patients 150", ["torch"])
    run("ehrprep", "build-cohort --task ad --min-visits 3", ["torch"])
    (work / "quick.toml").write_text("pretraining.epochs = 1\nfinetuning.epochs = 1", encoding="utf-8")
    run("toobert", "train --settings quick.toml", ["duckdb", "polars", "great_expectations", "pandas"])
    assert {"predictions.parquet", "report.html"} <= {path.name for path in (work / "runs" / "ad").iterdir()}

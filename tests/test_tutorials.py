"""The tutorials run in an empty folder and give the counts that they quote. Only their training is shrunk."""

import gzip
import re
import runpy
import shlex
import sys
from contextlib import chdir, nullcontext
from functools import partial
from pathlib import Path

import polars as pl
import pytest

import toobert
from ehrprep.quality import engine
from tests.manual import DOCS, PROJECT, blocks, follow, missing_outputs, typed
from tests.serving import mirror
from toobert.evaluation import figures

pytestmark = pytest.mark.filterwarnings("ignore")

FIGURES = "all"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "Åsa's study").mkdir()
    monkeypatch.chdir(folder)
    # One process imports Great Expectations once.
    monkeypatch.setattr(engine, "started_early", lambda: nullcontext(engine.evaluate))
    # The tutorials name only the PDF of each figure, and quote no interval.
    monkeypatch.delitem(figures.PRINT_FORMATS, "png")
    monkeypatch.setattr("toobert.labels.metrics.RESAMPLES", 50)


@pytest.fixture
def briefly(one_epoch):
    return {"toobert train": f"--settings {shlex.quote(str(one_epoch))}"}


def test_the_risk_study(briefly):
    page = DOCS / "tutorial.md"
    follow(blocks(page), briefly | {"--out south": "--patients 300"})
    assert missing_outputs(page) == []
    assert "patients of another source" in Path("runs/south/report.html").read_text(encoding="utf-8")


def test_the_study_on_real_data(open_data, one_epoch, monkeypatch, capsys):
    page = DOCS / "tutorial-nafld.md"
    export, *steps, training, notebook = blocks(page)
    tables = re.findall(r'survival::(\w+), "(.+)"', export.text)
    Path("nafld").mkdir()
    for name, path in tables:
        Path(path).write_bytes(gzip.decompress((open_data / "nafld" / f"{name}.csv.gz").read_bytes()))
    follow(steps, {})

    # The notebook builds and trains again, so it stands in for the command that trains.
    assert training.commands == ["toobert train cohorts/diabetes"]
    for _, path in tables:
        pl.read_csv(path, infer_schema=False).filter(pl.col("id").str.ends_with("0")).write_csv(path)
    settings = toobert.resolve_settings(file=one_epoch)
    monkeypatch.setattr(toobert, "train", partial(toobert.train, settings=settings))
    follow([notebook], {})
    assert re.search(
        r"logistic_regression \{'value': 0\.\d.*\nmean +0\.\d", capsys.readouterr().out, re.DOTALL
    )
    assert missing_outputs(page) == []


def test_the_demo_writes_what_the_readme_names(briefly):
    makefile = (PROJECT / "Makefile").read_text(encoding="utf-8")
    steps = re.findall(r"^\tcd demo && \.\./\$\(BIN\)/(.+)", makefile, re.MULTILINE)
    Path("demo").mkdir()
    with chdir("demo"):
        for line in steps:
            typed(line, briefly | {"simulate": "--patients 300"})
    assert missing_outputs(PROJECT / "README.md") == []


def test_the_mimic_demo_downloads_builds_and_trains(open_data, tmp_path, briefly):
    demo = open_data / "mimic-iv-demo-2.2"
    with mirror(tmp_path / "mirror", lambda name: (demo / name).read_bytes()) as address:
        follow(blocks(DOCS / "mimic.md"), briefly | {"download": f"--mirror {address}"})
    assert Path("runs/pls/report.html").exists()


def test_the_uci_example_writes_a_source(open_data, monkeypatch):
    stays = pl.read_csv(
        open_data / "uci-diabetes-130" / "diabetic_data.csv.gz", infer_schema=False, n_rows=500
    )
    stays.write_csv("diabetic_data.csv")
    monkeypatch.setattr(sys, "argv", ["uci_diabetes.py", "diabetic_data.csv", "uci"])
    runpy.run_path(str(PROJECT / "examples" / "uci_diabetes.py"), run_name="__main__")
    assert "Nothing here would stop a build." in typed("ehrprep inspect --source uci", {})

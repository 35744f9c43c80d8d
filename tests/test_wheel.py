"""Installs this project alone, without the network, and lends it only the libraries that it should need."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[1]
SHIPPED = ("ehrprep", "toobert", "ehrcommon", "sql", "schemas")
# Windows allows no double quote in a name.
AWKWARD = "Åsa's study" if os.name == "nt" else 'Åsa\'s "new" study'


def pip(action, *arguments):
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", action, *offline, *arguments], check=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds a git repository of the work tree as `source`, and what pip installs from its URL."""
    folder = tmp_path_factory.mktemp("install") / AWKWARD
    source = folder / "source"
    for name in SHIPPED:
        shutil.copytree(PROJECT / name, source / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Test"]):
        subprocess.run([*git, *arguments], cwd=source, check=True)
    pip("install", "--no-compile", "--target", folder / "installed", f"git+{source.as_uri()}")
    return folder


def contents(folder):
    paths = (path for name in SHIPPED for path in (folder / name).rglob("*.*") if path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_a_built_wheel_holds_what_the_git_url_installs(home):
    pip("wheel", "--wheel-dir", home / "wheels", home / "source")
    shutil.unpack_archive(*(home / "wheels").glob("*.whl"), home / "unpacked", "zip")
    assert contents(home / "unpacked") == contents(home / "installed")
    assert len(contents(home / "unpacked")) >= len(contents(home / "source"))


def lend(folder, requirements):
    """Links these libraries of this environment, and all that they require, into a new folder."""
    folder.mkdir()
    lent, waiting = set(), list(map(Requirement, requirements))
    while waiting:
        requirement = waiting.pop()
        if (name := canonicalize_name(requirement.name)) in lent:
            continue
        lent.add(name)
        library = distribution(name)
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(library.locate_file(top))
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        needs = map(Requirement, library.requires or [])
        waiting += [need for need in needs if not need.marker or any(map(need.marker.evaluate, extras))]
    return lent


def test_the_main_job_runs_outside_the_checkout_and_trains_on_the_light_install(home, one_epoch):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    page = (PROJECT / "docs" / "install.md").read_text(encoding="utf-8")
    (light,) = re.findall(r"^pip install (.+)\npip install --no-deps", page, re.MULTILINE)
    assert "torch" not in lend(home / "ehrprep", [n for n in project["dependencies"] if "torch" not in n])
    assert not lend(home / "toobert", light.split()) & {"duckdb", "polars", "great-expectations"}
    (work := home / "work").mkdir()

    def run(line):
        program, *arguments = line.split()
        # Without `site`, the editable install of this checkout cannot fill a gap.
        command = [sys.executable, "-S", home / "installed" / "bin" / program, *arguments]
        paths = {"PYTHONPATH": os.pathsep.join([str(home / "installed"), str(home / program)])}
        subprocess.run(command, cwd=work, env=os.environ | paths, check=True)

    run("ehrprep simulate mdc --patients 150")
    run("ehrprep build-cohort --task ad --min-visits 3")
    shutil.copy(one_epoch, work / "quick.toml")
    run("toobert train --settings quick.toml")
    assert {"predictions.parquet", "report.html"} <= {path.name for path in (work / "runs" / "ad").iterdir()}

"""A training that fails says why in one message, leaves the earlier run, and can be repeated."""

import shutil

import pytest

from ehrcommon.errors import run_command_line
from tests.toobert.cohorts import write_cohort
from toobert import cli
from toobert.runs import read_record
from toobert.training import pretraining


@pytest.fixture(scope="module")
def trained(tmp_path_factory, one_epoch):
    folder = tmp_path_factory.mktemp("trained")
    write_cohort(folder / "cohort", 100)
    shutil.copy(one_epoch, folder / "quick.toml")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert train(seed=0) == 0
    return folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "Åsa's study"))
    return tmp_path / "Åsa's study" / "run"


def train(seed):
    """0, or the message with which the command ends. A traceback fails the test."""
    arguments = ["train", "cohort", "--out", "run", "--settings", "quick.toml", "--seed", str(seed)]
    with pytest.raises(SystemExit) as ended:
        run_command_line(lambda: cli.app(arguments))
    return ended.value.code


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("share_of_largest_file", [0.05, 0.95])
def test_a_full_disk(run, capsys, share_of_largest_file):
    # `capsys` keeps the command's own output in memory, where the limit does not reach.
    resource = pytest.importorskip("resource", reason="limits the size of files as POSIX does")
    before = contents(run)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = int(share_of_largest_file * max(map(len, before.values())))
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest, limits[1]))
    try:
        message = train(seed=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message and f"Cannot write to {run.parent}" in message
    assert contents(run) == before
    assert_that_a_rerun_succeeds(run, before)


def test_a_second_training_into_one_folder_is_refused_and_harms_neither(run, monkeypatch):
    before, pretrain, seen = contents(run), pretraining.pretrain, []

    def pretrain_and_start_another(*arguments):
        pretrained = pretrain(*arguments)
        seen.append((train(seed=2), contents(run)))
        return pretrained

    monkeypatch.setattr(pretraining, "pretrain", pretrain_and_start_another)
    assert_that_a_rerun_succeeds(run, before)
    [(message, meanwhile)] = seen
    assert "Another command is writing" in message
    assert meanwhile == before


def assert_that_a_rerun_succeeds(run, before):
    assert train(seed=1) == 0
    assert contents(run).keys() == before.keys()
    assert read_record(run).settings.seed == 1
    assert not [path for path in run.parent.glob(".run.*") if path.is_dir()]

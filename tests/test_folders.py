import shutil

import pytest

from ehrcommon.errors import UserError
from ehrcommon.folders import INVENTORY, replacing_folder


def write(folder, *names):
    with replacing_folder(folder, "cohort") as draft:
        for name in names:
            (draft / name).touch()


def listing(folder):
    return {path.name for path in folder.iterdir()} - {INVENTORY}


@pytest.mark.parametrize(
    ("out", "cause"), [("notes", "is a file"), ("notes/out", "is a file"), (".", "the current folder")]
)
def test_a_place_that_cannot_be_replaced_is_refused_before_the_work(tmp_path, monkeypatch, out, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").touch()
    with pytest.raises(UserError, match=cause):
        write(tmp_path / out, "new")
    assert listing(tmp_path) == {"notes"}


def test_a_folder_made_anew_after_a_kill_does_not_cost_the_earlier_results(tmp_path):
    write(out := tmp_path / "out", "old")
    out.rename(tmp_path / ".out.previous")
    out.mkdir()
    with pytest.raises(ZeroDivisionError), replacing_folder(out, "cohort"):
        raise ZeroDivisionError
    assert listing(out) == {"old"}


def test_a_kill_while_the_old_folder_is_deleted_leaves_nothing_stale(tmp_path, monkeypatch):
    write(out := tmp_path / "out", "old")
    (out / "mine").touch()

    def killed(folder, ignore_errors=False):
        if (folder / "old").exists():
            (folder / INVENTORY).unlink()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", killed)
        write(out, "new")
    write(out, "newer")
    assert listing(out) == {"mine", "newer"}

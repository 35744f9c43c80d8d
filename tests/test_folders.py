import errno
import os
import shutil

import pytest

from ehrcommon.errors import UserError, run_command_line
from ehrcommon.folders import INVENTORY, replacing_file, replacing_folder, scratch_folder
from ehrprep.database import connect, store_parquet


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
            (folder / INVENTORY).unlink(missing_ok=True)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", killed)
        write(out, "new")
    write(out, "newer")
    assert listing(out) == {"mine", "newer"}


def test_ctrl_c_after_the_swap_still_brings_the_users_files_along(tmp_path, monkeypatch):
    write(out := tmp_path / "out", "old")
    (out / "mine").touch()

    def interrupted(path):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), replacing_folder(out, "cohort") as draft:
        (draft / "new").touch()
        monkeypatch.setattr(os.path, "lexists", interrupted)
    assert listing(out) == {"mine", "new"}


@pytest.mark.parametrize(("cause", "advice"), [(errno.ENOSPC, "Free some space"), (errno.EFBIG, "ulimit -f")])
@pytest.mark.parametrize("place", ["out", "out.csv", "temporary"])
def test_a_write_without_room_names_the_place_that_the_user_knows(tmp_path, place, cause, advice):
    (tmp_path / "temporary").mkdir()
    inner = {
        "out": lambda draft: replacing_file(draft / "report.html"),
        "out.csv": lambda _: replacing_file(tmp_path / "out.csv"),
        "temporary": lambda _: scratch_folder(tmp_path / "temporary"),
    }

    def command():
        with replacing_folder(tmp_path / "out", "cohort") as draft, inner[place](draft):
            raise OSError(cause, "Error writing bytes to file")

    with pytest.raises(SystemExit) as ended:
        run_command_line(command)
    assert f"Cannot write to {tmp_path / place}: {os.strerror(cause)}." in ended.value.code
    assert advice in ended.value.code


def test_duckdb_without_room_names_the_place_too(tmp_path):
    resource = pytest.importorskip("resource", reason="limits the size of files as POSIX does")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def command():
        with replacing_folder(tmp_path / "out", "cohort") as draft, connect(draft / "work") as connection:
            connection.execute("CREATE TABLE numbers AS FROM range(10000)")
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            try:
                store_parquet(connection, "numbers", draft / "numbers.parquet")
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(SystemExit) as ended:
        run_command_line(command)
    assert f"Cannot write to {tmp_path / 'out'}: File too large." in ended.value.code

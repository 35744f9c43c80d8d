"""Output that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

from ehrcommon.errors import NO_ROOM, UserError

# Lists what a command wrote into its folder, so that a later one replaces nothing else.
INVENTORY = ".written"


@contextmanager
def _naming_place(scratch: Path, known_as: Path) -> Iterator[None]:
    """A write that finds no room names no file, or one that is gone by the time the user reads of it."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and Path(error.filename or scratch).is_relative_to(scratch):
            error.filename = str(known_as)
        raise


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str | None = None) -> Iterator[Path]:
    """Only its owner can read it. By default it is in the system's temporary folder."""
    folder = Path(mkdtemp(prefix=prefix, dir=parent))
    try:
        with _naming_place(folder, folder.parent):
            yield folder
        shutil.rmtree(folder)
    except BaseException:
        # Ctrl-C may have stopped the line above, and the folder may hold patient data.
        shutil.rmtree(folder, ignore_errors=True)
        raise


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with _naming_place(draft, path):
            yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other commands from writing to `folder`. The lock dies with its process."""
    folder = folder.resolve()
    if taken := [path for path in (folder, *folder.parents) if path.is_file()]:
        raise UserError(f"{taken[0]} is a file, where a folder is needed. Choose another --out.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_name(f".{folder.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another command is writing to {folder}. Wait, or choose another --out.") from None
    with lock:
        yield


@contextmanager
def replacing_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `folder` when the block succeeds.

    An existing folder must be empty or of the same `kind`. Files that the user added to it are kept.
    """
    folder = folder.resolve()
    if os.path.ismount(folder) or Path.cwd().is_relative_to(folder):
        raise UserError(
            f"{folder} is mounted or holds the current folder, so it cannot be replaced in one step. "
            "Give --out a new folder inside it."
        )
    draft, previous = (folder.with_name(f".{folder.name}.{role}") for role in ("draft", "previous"))
    with locked(folder), _naming_place(draft, folder):
        _settle(folder, draft, previous)
        if folder.exists() and any(folder.iterdir()) and _inventory(folder)[:1] != [kind]:
            raise UserError(f"{folder} holds files, and is not a {kind} folder. Choose another --out.")
        try:
            draft.mkdir()
            yield draft
            written = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*"))
            (draft / INVENTORY).write_text("\n".join([kind, *written]), encoding="utf-8")
            if folder.exists():
                folder.rename(previous)
            draft.rename(folder)
            _settle(folder, draft, previous)
        except BaseException:
            # This also ends the work of the line above, if Ctrl-C stopped it.
            _settle(folder, draft, previous)
            raise


def _inventory(folder: Path) -> list[str]:
    path = folder / INVENTORY
    return path.read_text(encoding="utf-8").splitlines() if path.is_file() else []


def _settle(folder: Path, draft: Path, previous: Path) -> None:
    """Finishes or undoes a swap of folders, also one that a killed command left half done."""
    shutil.rmtree(draft, ignore_errors=True)
    if not previous.exists():
        return
    if not _inventory(folder):
        # A script may have made the missing folder anew.
        with suppress(FileNotFoundError):
            folder.rmdir()
        previous.rename(folder)
        return
    ours = {INVENTORY, *_inventory(previous)[1:]}
    for path in sorted(previous.rglob("*")):
        name = path.relative_to(previous)
        if name.as_posix() not in ours and os.path.lexists(path) and not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(folder / name)
    # Half deleted, it could lose its inventory, and what was left would pass for the user's files.
    shutil.rmtree(previous.rename(draft))

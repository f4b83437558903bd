"""Folders that are filled under a hidden name and then renamed, so are whole or absent."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

UNFINISHED = ".unfinished-"
STAGED, LOCK = "new", "lock"
RENAME_WAITS = (0.01, 0.05, 0.2, 0.5, 1.0)


@contextmanager
def make_unfinished_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden folder, and remove it unless it was renamed. A kill leaves it behind."""
    folder = parent / f"{UNFINISHED}{uuid.uuid4().hex[:12]}"
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def stage_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden folder under a lock, so that later calls can tell it from one a kill left."""
    remove_abandoned(parent)
    with make_unfinished_folder(parent) as folder, FileLock(folder / LOCK):
        (folder / STAGED).mkdir()
        yield folder / STAGED


def remove_abandoned(parent: Path) -> list[Path]:
    """Remove the folders of `stage_folder` that a kill left, and return those still in use."""
    in_use = []
    # A folder is locked before it gets this subfolder.
    for staged in list(parent.glob(f"{UNFINISHED}*/{STAGED}")):
        try:
            with FileLock(staged.with_name(LOCK), timeout=0):
                pass
        except OSError:
            in_use.append(staged.parent)
        else:
            shutil.rmtree(staged.parent, ignore_errors=True)
    return in_use


def publish(staged: Path, path: Path) -> bool:
    """Rename a finished folder. Return False if another process took that name first."""
    try:
        _rename(staged, path)
    except OSError:
        if not path.exists():
            raise
        return False
    return True


def _rename(staged: Path, path: Path) -> Path:
    """Try a few times, since Windows refuses while a virus scanner has a new file open."""
    for seconds in RENAME_WAITS:
        try:
            return staged.rename(path)
        except PermissionError:
            if path.exists():
                raise
            time.sleep(seconds)
    return staged.rename(path)

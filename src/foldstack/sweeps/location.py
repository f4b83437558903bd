"""Where studies are kept, and moving there those that earlier releases kept in the cache."""

import filecmp
import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

from foldstack.system.staging import stage_folder
from foldstack.system.terminal import Terminal

STUDIES = "studies"


def locate_study(output_dir: Path, folder_name: str, key: str) -> Path:
    return output_dir / STUDIES / folder_name / f"{key}.db"


def make_lock(study: Path) -> FileLock:
    """Return the lock that a sweep of any release holds for as long as it uses a study."""
    return FileLock(study.with_suffix(".lock"))


def move_old_studies(output_dir: Path, terminal: Terminal) -> None:
    """Move every competition's studies out of models/. One that is in use stays for now."""
    for old in sorted(output_dir.glob(f"models/*/{STUDIES}/*.db")):
        try:
            with make_lock(old).acquire(blocking=False):
                if old.exists():
                    moved = _move(old, locate_study(output_dir, old.parents[1].name, old.stem))
                    terminal.note(f"The study {old} is now {moved}.")
        except OSError as error:
            reason = error.strerror or "another command is using it"
            terminal.note(f"The study {old} cannot be moved yet: {reason}. Do not delete it.")


def _move(old: Path, wanted: Path) -> Path:
    """Move a study so that a kill leaves it whole somewhere, and no other study is replaced."""
    # A read makes SQLite undo the half-written change that a kill leaves in a file beside it.
    with suppress(sqlite3.Error), closing(sqlite3.connect(old)) as database:
        database.execute("SELECT count(*) FROM sqlite_master")
    names = (wanted.with_stem(f"{wanted.stem}-{n}") if n > 1 else wanted for n in count(1))
    new = next(name for name in names if not name.exists() or filecmp.cmp(old, name, False))
    # It is copied, since the cache may be on another disk.
    with stage_folder(new.parent) as staged:
        shutil.copyfile(old, staged / new.name).replace(new)
    old.unlink()
    return new

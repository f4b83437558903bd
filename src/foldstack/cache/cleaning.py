"""Freeing cache space, and removing damaged entries. No finished run is touched."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from foldstack.cache.manifest import MANIFEST
from foldstack.cache.store import Entry
from foldstack.errors import UserError
from foldstack.system.staging import UNFINISHED, remove_abandoned, stage_folder

KEY = re.compile(r"[0-9a-f]{20}|stand_in_[0-9a-f]{8}")
STORED = [("features", "stand_in_*"), ("features", "*/*"), ("models", "*/*")]
# Where unfinished folders can lie: beside stand-ins, entries, a sweep's trials' entries and runs.
STAGED_IN = {"features": ("", "*/"), "models": ("*/", "trials/*/*/"), "submissions": ("",)}
STAGED = [(kind, f"{place}{UNFINISHED}*") for kind in STAGED_IN for place in STAGED_IN[kind]]


@contextmanager
def cache_in_use(output_dir: Path, competition: str) -> Iterator[None]:
    """Block `clean` meanwhile. A command that runs alone first removes what killed ones left."""
    commands = _locate_commands(output_dir, competition)
    with ExitStack() as running:
        with _make_lock(commands):
            if not remove_abandoned(commands):
                _remove(_find_folders(output_dir, competition, STAGED))
            running.enter_context(stage_folder(commands))
        yield


def clean(output_dir: Path, competition: str) -> int:
    """Empty the cache and return the bytes freed. A command that starts meanwhile waits."""
    commands = _locate_commands(output_dir, competition)
    with _make_lock(commands):
        if remove_abandoned(commands):
            raise UserError(
                f"Another command is using the cache of {competition} in {output_dir.absolute()}. "
                "Clean it once that has ended."
            )
        folders = _find_folders(output_dir, competition, STORED)
        # A folder that the user put here is theirs, so only what the store wrote is removed.
        stored = [folder for folder in folders if KEY.fullmatch(folder.name)]
        return _remove([*_find_folders(output_dir, competition, STAGED), *stored])


def remove_damaged(output_dir: Path, competition: str) -> None:
    """Read the whole cache and remove its damaged entries, since damage seldom comes alone."""
    for folder in _find_folders(output_dir, competition, [*STORED, ("models", "trials/*/*/*")]):
        if KEY.fullmatch(folder.name) and (folder / MANIFEST).exists():
            Entry(folder, folder.name).remove_if_damaged()


def _locate_commands(output_dir: Path, competition: str) -> Path:
    """Return the folder in which each running command holds a locked subfolder."""
    return output_dir / "features" / ".commands" / competition


def _make_lock(commands: Path) -> FileLock:
    """Return the cache's lock. Its file stays, so that a full disk can still be cleaned."""
    return FileLock(commands / "turn.lock")


def _find_folders(output_dir: Path, competition: str, globs: list[tuple[str, str]]) -> list[Path]:
    names = (competition, f"{competition}_demo")
    matches = ((output_dir / kind / name).glob(glob) for kind, glob in globs for name in names)
    return [path for paths in matches for path in paths if path.is_dir()]


def _remove(folders: list[Path]) -> int:
    """Remove the folders and return the bytes freed, counting hard-linked files once."""
    sizes: dict[int, int] = {}
    for folder in filter(Path.exists, folders):
        stats = [file.stat() for file in folder.rglob("*") if file.is_file()]
        sizes |= {stat.st_ino: stat.st_size for stat in stats}
        shutil.rmtree(folder)
    return sum(sizes.values())

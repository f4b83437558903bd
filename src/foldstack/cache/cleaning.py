"""Freeing cache space, when no other command is using it. No finished run is touched."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from foldstack.errors import UserError
from foldstack.system.staging import UNFINISHED, remove_abandoned, staging

KEY = re.compile(r"[0-9a-f]{20}|stand_in_[0-9a-f]{8}")
# Stand-ins and runs, entries, and the entries of a sweep's trials.
STAGED_IN = {"features": ("", "*/"), "models": ("*/", "trials/*/*/"), "submissions": ("",)}


@contextmanager
def cache_in_use(output_dir: Path, competition: str) -> Iterator[None]:
    """Keep `clean` away. A command that is alone first removes what killed ones left."""
    commands = _commands(output_dir, competition)
    with ExitStack() as running:
        with _turn(commands):
            if not remove_abandoned(commands):
                _remove(_unfinished(output_dir, competition))
            running.enter_context(staging(commands))
        yield


def clean(output_dir: Path, competition: str) -> int:
    """The bytes freed. A command that starts meanwhile waits."""
    commands = _commands(output_dir, competition)
    with _turn(commands):
        if remove_abandoned(commands):
            raise UserError(
                f"Another command is using the cache of {competition} in {output_dir.absolute()}. "
                "Clean it once that has ended."
            )
        folders = [
            *_found(output_dir / "features", competition, "stand_in_*"),
            *_found(output_dir / "features", competition, "*/*"),
            *_found(output_dir / "models", competition, "*/*"),
        ]
        # Only what the store wrote: a folder that the user put here is theirs.
        stored = [folder for folder in folders if KEY.fullmatch(folder.name)]
        return _remove([*_unfinished(output_dir, competition), *stored])


def _commands(output_dir: Path, competition: str) -> Path:
    """Each running command holds a locked folder here."""
    return output_dir / "features" / ".commands" / competition


def _turn(commands: Path) -> FileLock:
    """Its file stays, so that a disk with no room for another can still be cleaned."""
    return FileLock(commands / "turn.lock")


def _unfinished(output_dir: Path, competition: str) -> list[Path]:
    return [
        folder
        for kind, places in STAGED_IN.items()
        for place in places
        for folder in _found(output_dir / kind, competition, f"{place}{UNFINISHED}*")
    ]


def _found(parent: Path, competition: str, pattern: str) -> list[Path]:
    names = (competition, f"{competition}_demo")
    return [path for name in names for path in (parent / name).glob(pattern) if path.is_dir()]


def _remove(folders: list[Path]) -> int:
    """The bytes freed. A sweep's best trials share their files with the plain runs' cache."""
    sizes: dict[int, int] = {}
    for folder in filter(Path.exists, folders):
        stats = [file.stat() for file in folder.rglob("*") if file.is_file()]
        sizes |= {stat.st_ino: stat.st_size for stat in stats}
        shutil.rmtree(folder)
    return sum(sizes.values())

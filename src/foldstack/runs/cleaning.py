"""Freeing cache space. Nothing under submissions/ is touched."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from foldstack.store import MANIFEST, UNFINISHED

OURS = re.compile(rf"[0-9a-f]{{20}}|{re.escape(UNFINISHED)}.*")


def clean(output_dir: Path, competition: str) -> int:
    """The bytes freed. Fold models that a saved run also holds take no space, so they stay."""
    freed = 0
    for name in (competition, f"{competition}_demo"):
        features, models = (output_dir / kind / name for kind in ("features", "models"))
        unshared = [entry for entry in _entries(models) if not _is_shared(entry)]
        for folder in [*_entries(features), *features.glob("stand_in_*"), *unshared]:
            stats = [file.stat() for file in folder.rglob("*") if file.is_file()]
            freed += sum(stat.st_size for stat in stats if stat.st_nlink == 1)
            shutil.rmtree(folder)
    return freed


def _entries(store: Path) -> Iterator[Path]:
    """Only what the store wrote: a file that the user put here is theirs."""
    return (path for path in store.glob("*/*") if path.is_dir() and OURS.fullmatch(path.name))


def _is_shared(entry: Path) -> bool:
    """Or is only a note of a few bytes, such as the rounds that lead to a shared model."""
    files = [file for file in entry.iterdir() if file.name != MANIFEST]
    return all(file.is_file() and file.stat().st_nlink > 1 for file in files)

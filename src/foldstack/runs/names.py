"""Naming a run. The command line needs this before polars may be imported."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path


def propose_names(given: str | None) -> Iterator[str]:
    first = given or f"{datetime.now():%Y%m%d-%H%M%S}"
    yield first
    yield from (f"{first}-{number}" for number in count(2))


def find_free_name(given: str | None, *parents: Path) -> str:
    """Return the name that a new run will get, unless another process takes it first."""
    return next(
        name for name in propose_names(given) if not any((p / name).exists() for p in parents)
    )

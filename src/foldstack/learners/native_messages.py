"""Keeping a library's own printing off the terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STDERR = 2


@contextmanager
def without_native_messages() -> Iterator[None]:
    """Silence stderr, where LightGBM prints an error that it also raises."""
    original = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
            yield
    finally:
        os.dup2(original, STDERR)
        os.close(original)

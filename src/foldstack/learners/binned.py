"""Binned rows, kept in this process for the fits of a sweep, which differ only in parameters."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Binned = TypeVar("Binned")

_lock = threading.Lock()
_idle: dict[str, list[tuple[object, Any]]] = {}


@contextmanager
def borrowed(
    rows_key: str | None, binning: object, build: Callable[[], Binned]
) -> Iterator[Binned]:
    """Training changes a library's data set, so each serves one fit at a time.

    Only the latest `binning` of some rows is kept, so sweeping the bins does not fill memory.
    """
    if rows_key is None:
        yield build()
        return
    with _lock:
        spare = _idle[rows_key] = [one for one in _idle.get(rows_key, []) if one[0] == binning]
        data = spare.pop()[1] if spare else None
    data = build() if data is None else data
    yield data
    with _lock:
        _idle.setdefault(rows_key, []).append((binning, data))


def forget() -> None:
    with _lock:
        _idle.clear()

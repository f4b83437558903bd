"""Binned rows, kept in this process for the fits of a sweep, which differ only in parameters."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Binned = TypeVar("Binned")

_lock = threading.Lock()
_idle: dict[str, list[tuple[object, Any]]] = {}


@contextmanager
def borrow(rows_key: str | None, binning: object, build: Callable[[], Binned]) -> Iterator[Binned]:
    """Lend a library's data set to one fit at a time, since training changes it.

    Only the latest `binning` of some rows is kept, so sweeping the bins does not fill memory.
    """
    if rows_key is None:
        yield build()
        return
    with _lock:
        idle = _idle[rows_key] = [pair for pair in _idle.get(rows_key, []) if pair[0] == binning]
        data = idle.pop()[1] if idle else None
    data = build() if data is None else data
    yield data
    with _lock:
        _idle.setdefault(rows_key, []).append((binning, data))


def forget() -> None:
    with _lock:
        _idle.clear()

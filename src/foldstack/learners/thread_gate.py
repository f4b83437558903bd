"""Sharing a library whose thread count is one setting for the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ThreadGate:
    """Lets calls run side by side only if they ask for the same number of threads."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: list[int] = []

    @contextmanager
    def hold(self, threads: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: set(self._running) <= {threads})
            self._running.append(threads)
        try:
            yield
        finally:
            with self._changed:
                self._running.pop()
                self._changed.notify_all()

"""Timing a command and its stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from foldstack.system.heartbeat import doing
from foldstack.system.resources import peak_memory


@dataclass(frozen=True)
class Stopwatch:
    started: float
    stages: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record the time that a stage took, and the peak of memory by its end."""
        start = time.perf_counter()
        with doing(f"at the stage: {name}"):
            yield
        seconds = round(time.perf_counter() - start, 2)
        self.stages[name] = {"seconds": seconds, "peak_memory": peak_memory()}

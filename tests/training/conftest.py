import itertools
import time

import pytest


@pytest.fixture
def pretend_clock(monkeypatch):
    """Each look at the clock takes a hundredth of a second, and a round looks twice."""
    ticks = itertools.count(1.7e9, 0.01)
    for clock in ("time", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: next(ticks))

"""Saying what a command is doing whenever it has been silent for long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Each silence may be half as long again as the last, so that a log of hours stays short.
FIRST_SILENCE, GROWTH, MAX_SILENCE = 10.0, 1.5, 120.0


class Heartbeat:
    """A command's `activities`, the innermost last, and when it last showed anything.

    The latest `line` of a progress bar says more than they do, and a bar that `is_animated` needs
    no help.
    """

    def __init__(self, activity: str = "") -> None:
        self.activities, self.line, self.is_animated = [activity], "", False
        self.reset()

    def reset(self) -> None:
        self.shown, self.silence = time.monotonic(), FIRST_SILENCE

    def beat(self, say: Callable[[str], None], has_ended: threading.Event) -> None:
        started = time.monotonic()
        while not has_ended.wait(FIRST_SILENCE / 10):
            now = time.monotonic()
            if not self.is_animated and now - self.shown >= self.silence:
                silence = min(GROWTH * self.silence, MAX_SILENCE)
                say(f"{self.line or self.activities[-1]} ({now - started:,.0f} s so far)")
                self.shown, self.silence = now, silence


_current: ContextVar[Heartbeat | None] = ContextVar("heartbeat", default=None)


def get_heartbeat() -> Heartbeat:
    """Return the heartbeat of this thread's command, or else one that nobody hears."""
    return _current.get() or Heartbeat()


@contextmanager
def start_heartbeat(activity: str, say: Callable[[str], None]) -> Iterator[None]:
    heartbeat, has_ended = Heartbeat(activity), threading.Event()
    token = _current.set(heartbeat)
    threading.Thread(target=heartbeat.beat, args=(say, has_ended), daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        _current.reset(token)


@contextmanager
def doing(activity: str) -> Iterator[None]:
    activities = get_heartbeat().activities
    activities.append(activity)
    try:
        yield
    finally:
        activities.pop()

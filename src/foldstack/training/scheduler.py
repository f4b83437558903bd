"""Runs units of work side by side, within the thread and memory budget."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from foldstack.errors import UserError
from foldstack.learners.contract import OutOfTime
from foldstack.resources import in_units, memory_in_use
from foldstack.store import Entry, Parts

Work = Callable[[int], Parts]


@dataclass(frozen=True, eq=False)
class Unit:
    """Something to compute and the entry that will hold it.

    `prepare` runs in the driver once `needs` are stored. It returns a serialisable function of the
    thread count, which touches no store.
    """

    title: str
    entry: Entry
    prepare: Callable[[], Work]
    needs: Sequence["Unit"] = ()
    memory: Callable[[], int] = int


class Watcher(Protocol):
    def __call__(self, running: Sequence[str], done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Scheduler:
    threads: int
    memory: int
    watch: Watcher = lambda running, done, total: None

    def run(self, wanted: Iterable[Unit]) -> None:
        """Store what is wanted and not yet stored, earlier units first.

        A unit that runs out of time is left out, with all that needs it.
        """
        waiting = missing(wanted)
        if not waiting:
            return
        room = self._room_for(waiting)
        total, share = len(waiting), 1
        running: dict[Future[Parts], tuple[Unit, int]] = {}
        failure: BaseException | None = None
        with self._workers() as workers:
            while True:
                ready = [] if failure else self._ready(waiting)
                if ready and not running:
                    # LightGBM's thread count is process-wide, so it changes only between waves.
                    share = self.threads // max(1, min(len(ready), room // (ready[0].memory() + 1)))
                for unit in ready[: self.threads // share - len(running)]:
                    memory = unit.memory()
                    if running and memory + sum(held for _, held in running.values()) > room:
                        break
                    del waiting[unit.entry.key]
                    running[workers.submit(_timed, unit.prepare(), share)] = unit, memory
                titles = [unit.title for unit, _ in running.values()]
                self.watch(titles, total - len(waiting) - len(running), total)
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    unit, _ = running.pop(future)
                    error = future.exception()
                    if error is None:
                        unit.entry.write(future.result())
                    elif not isinstance(error, OutOfTime):
                        # The units beside it still finish and are kept.
                        failure = failure or error
        if failure:
            raise failure

    def _ready(self, waiting: dict[str, Unit]) -> list[Unit]:
        ready = []
        for unit in waiting.values():
            if all(need.entry.key not in waiting and need.entry.exists() for need in unit.needs):
                ready.append(unit)
                if len(ready) == self.threads:
                    break
        return ready

    def _room_for(self, waiting: dict[str, Unit]) -> int:
        largest = max(waiting.values(), key=lambda unit: unit.memory())
        used = memory_in_use()
        if (needed := used + largest.memory()) > self.memory:
            raise UserError(
                f"{largest.title} needs about {in_units(needed)} of memory, and "
                f"{in_units(self.memory)} may be used. Raise memory, or exclude some features."
            )
        return self.memory - used

    @contextmanager
    def _workers(self) -> Iterator[ThreadPoolExecutor]:
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
        from threadpoolctl import threadpool_limits

        workers = ThreadPoolExecutor(self.threads)
        try:
            # BLAS sums in another order on more threads.
            with threadpool_limits(1, user_api="blas"):
                yield workers
        finally:
            # After Ctrl-C, do not wait for fits whose results nobody will store.
            workers.shutdown(wait=False, cancel_futures=True)


def missing(wanted: Iterable[Unit]) -> dict[str, Unit]:
    """The units that must run, by key, each after those that it needs."""
    found: dict[str, Unit] = {}

    def visit(unit: Unit) -> None:
        if unit.entry.key not in found and not unit.entry.exists():
            for need in unit.needs:
                visit(need)
            found[unit.entry.key] = unit

    for unit in wanted:
        visit(unit)
    return found


def _timed(work: Work, threads: int) -> Parts:
    start = time.perf_counter()
    parts = work(threads)
    return {**parts, "seconds": parts.get("seconds", 0) + time.perf_counter() - start}

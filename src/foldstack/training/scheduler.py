"""Running units of work side by side, within the limits on threads and memory."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, Protocol

from foldstack.cache.store import Artifacts, Entry
from foldstack.errors import UserError
from foldstack.learners.contract import FitFailed, OutOfTime
from foldstack.system.faults import find_disk_fault
from foldstack.system.resources import (
    format_bytes,
    measure_memory_after_release,
    memory_in_use,
    release_freed_memory,
)

RELEASE_MEMORY_AFTER_SECONDS = 0.1
# Python takes about this much once it has imported the boosters.
LIBRARIES_BYTES = 350_000_000
# Under this stored key, work reports the time of earlier work that it built on.
EARLIER_SECONDS = "scout_seconds"
Work = Callable[[int], Artifacts]

_limiting, _blas_limits = threading.Lock(), list[Any]()


@dataclass(frozen=True, eq=False)
class Unit:
    """Something to compute, and the entry that holds it unless `keep` puts it elsewhere.

    `prepare` runs in the driver. It returns a serialisable function of the thread count, which
    touches no store. If a library cannot fit it, the reason is added to `errors`.
    """

    title: str
    entry: Entry
    prepare: Callable[[], Work]
    memory: Callable[[], int] = int
    errors: list[str] = field(default_factory=list)
    keep: Callable[[Artifacts], None] | None = None


# A task yields batches of units. The next is asked for once all of the last have ended.
Phases = Iterator[Sequence[Unit]]


class ClusterLost(UserError):
    """The scheduler or its workers are gone or unfit, through no fault of any unit."""


class Cluster(Protocol):
    """Workers elsewhere, with their `threads` in all and the `memory` of the smallest."""

    threads: int
    memory: int | None

    def submit(self, work: Callable[[], Artifacts]) -> Future[Artifacts]: ...

    def wait(self, futures: Collection[Future[Artifacts]]) -> set[Future[Artifacts]]:
        """Wait until any is done, and return those that are."""

    def broadcast(self, function: Callable[[], Any]) -> list[Any]: ...


class _Queue:
    """The units that may start, earlier tasks first.

    A later task is looked at only when a worker would otherwise idle, so it can decide what to do
    from what has finished by then.
    """

    def __init__(self, tasks: Iterable[Phases | None]) -> None:
        self.tasks = iter(tasks)
        self.batches: dict[Phases, Sequence[Unit]] = {}
        # Tasks may share a key, so one unit's result can serve another.
        self.running: set[str] = set()
        self.stored: set[str] = set()
        self.ended: set[Unit] = set()
        self.finished_tasks = 0

    def offer(self) -> Iterator[Unit]:
        offered = set(self.running)
        for task in chain(list(self.batches), self.tasks):
            if task is None:
                return
            for unit in self._advance(task):
                if unit.entry.key not in offered:
                    offered.add(unit.entry.key)
                    yield unit

    def end(self, unit: Unit) -> None:
        self.running.remove(unit.entry.key)
        self.ended.add(unit)
        if unit.entry.exists():
            self.stored.add(unit.entry.key)

    def _advance(self, task: Phases) -> Sequence[Unit]:
        batch = self.batches.get(task, ())
        while not (
            batch := [u for u in batch if u not in self.ended and u.entry.key not in self.stored]
        ):
            following = next(task, None)
            if following is None:
                self.batches.pop(task, None)
                self.finished_tasks += 1
                return ()
            batch = [unit for unit in following if not unit.entry.exists()]
        self.batches[task] = batch
        return batch


@dataclass(frozen=True)
class Scheduler:
    """A runner of units, on this process's `threads` or on one thread each of a `cluster`.

    With `records_errors`, any error in a unit goes to its `errors`, and the others carry on.
    """

    threads: int
    memory: int
    watch: Callable[[Sequence[str], int, int], None] = lambda running, done, total: None
    cluster: Cluster | None = None
    records_errors: bool = False

    @property
    def slots(self) -> int:
        """The number of units that can run at once."""
        return self.cluster.threads if self.cluster else self.threads

    def broadcast(self, function: Callable[[], Any]) -> list[Any]:
        """Return the function's result in each process that runs units."""
        return self.cluster.broadcast(function) if self.cluster else [function()]

    def run(
        self,
        tasks: Iterable[Phases | None],
        total: int = 1,
        count_done: Callable[[], int] | None = None,
    ) -> None:
        """Store every unit that is not yet stored. A None among `tasks` says "ask again later".

        Progress counts the tasks out of `total`. Where they are not one for each model,
        `count_done` counts the models.
        """
        queue = _Queue(tasks)
        if next(queue.offer(), None) is None:
            return
        running: dict[Future[Artifacts], tuple[Unit, int]] = {}
        failure: BaseException | None = None
        threads_each, cluster = 1, self.cluster
        workers = ThreadPoolExecutor(self.threads)
        with ExitStack() as on_exit, limit_blas():
            # After Ctrl-C, do not wait for fits whose results nobody will store.
            on_exit.callback(workers.shutdown, wait=False, cancel_futures=True)
            used, has_waited = memory_in_use(), False
            while True:
                used = used if running else memory_in_use()
                free = self.slots // threads_each - len(running) if running else self.slots
                ready = [] if failure else list(islice(queue.offer(), free))
                if ready and not running and not cluster:
                    if not has_waited and used + ready[0].memory() > self.memory > used / 2:
                        used, has_waited = measure_memory_after_release(), True
                    # LightGBM's thread count is process-wide, so it changes only between waves.
                    fitting = (self.memory - used) // (ready[0].memory() + 1)
                    threads_each = self.threads // max(1, min(len(ready), fitting))
                for unit in ready[: self.slots // threads_each]:
                    memory, held = unit.memory(), sum(size for _, size in running.values())
                    if running and not cluster and used + held + memory > self.memory:
                        break
                    self.check_room(unit.title, memory)
                    queue.running.add(unit.entry.key)
                    work = partial(_run_timed, unit.prepare(), threads_each)
                    future = cluster.submit(work) if cluster else workers.submit(work)
                    running[future] = unit, memory
                done = count_done() if count_done else queue.finished_tasks
                self.watch([u.title for u, _ in running.values()], done, total)
                if not running:
                    break
                for future in cluster.wait(running) if cluster else _wait_for_first(running):
                    unit, _ = running.pop(future)
                    if (error := future.exception()) is None:
                        (unit.keep or unit.entry.write)(future.result())
                    elif isinstance(error, FitFailed):
                        unit.errors.append(str(error))
                    elif self.records_errors and not _is_machine_fault(error):
                        unit.errors.append(f"{type(error).__name__}: {error}".partition("\n")[0])
                    elif not isinstance(error, OutOfTime):
                        # The units beside it still finish and are kept.
                        failure = failure or error
                    queue.end(unit)
        if failure:
            raise failure

    def check_room(self, title: str, memory: int) -> None:
        """Judge by estimates alone, so that what earlier stages left behind changes no answer.

        The shared matrix does not count, as it is mapped from a file and gives way if it must.
        """
        if self.cluster:
            needed, limit = memory, self.cluster.memory or memory
            advice = f"a worker may use {format_bytes(limit)}. Give workers more"
        else:
            needed, limit = LIBRARIES_BYTES + memory, self.memory
            advice = f"{format_bytes(limit)} may be used. Raise memory"
        if needed > limit:
            raise UserError(
                f"{title} needs about {format_bytes(needed)} of memory, and {advice}, or exclude "
                "some features."
            )


@contextmanager
def limit_blas() -> Iterator[None]:
    """Keep BLAS to one thread, since on more it sums in another order.

    The limit is the whole process's, so only the last thread to leave lifts it.
    """
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
    from threadpoolctl import threadpool_limits

    with _limiting:
        _blas_limits.append(None if _blas_limits else threadpool_limits(1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


def _is_machine_fault(error: BaseException) -> bool:
    return isinstance(error, ClusterLost) or find_disk_fault(error) is not None


def _wait_for_first(futures: Collection[Future[Artifacts]]) -> set[Future[Artifacts]]:
    # Ctrl-C does not end a wait with no timeout: not on Windows, nor once polars is imported.
    while not (done := wait(futures, 1, FIRST_COMPLETED).done):
        pass
    return done


def all_stored(units: Iterable[Unit]) -> bool:
    return all(unit.entry.exists() for unit in units)


def _run_timed(work: Work, threads: int) -> Artifacts:
    start = time.perf_counter()
    artifacts = work(threads)
    if time.perf_counter() - start > RELEASE_MEMORY_AFTER_SECONDS:
        release_freed_memory()
    seconds = artifacts.get(EARLIER_SECONDS, 0) + time.perf_counter() - start
    return {**artifacts, "seconds": seconds}

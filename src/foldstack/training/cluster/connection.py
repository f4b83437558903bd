"""Dask workers in place of this process's threads."""

import logging
import signal
import time
import uuid
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Scheduler, Security
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr
from distributed.versions import VersionMismatchWarning

from foldstack.errors import UserError
from foldstack.system.installation import DOCS
from foldstack.training.cluster.payloads import WorkerSetup, pack, run_payload
from foldstack.training.cluster.versions import VERSIONS_SOURCE, check_versions, versions
from foldstack.training.scheduler import ClusterLost

CONNECT_SECONDS, FIRST_WORKER_SECONDS = 5, 5
# In this time a nanny can restart a worker, or workers started beside the run can join.
WORKERLESS_SECONDS = 30
# Libraries and matrices cannot be spilled, so a worker that paused for memory would never resume.
LOCAL_WORKER_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.pause": False,
}
PREFIX = "foldstack"
MANUAL = DOCS / "clusters.md"
RESUME_HINT = "The same command carries on from the finished folds."


class DaskCluster:
    """A link to a scheduler's `address`, or with "local" to new `workers` on loopback."""

    def __init__(self, address: str, workers: int, memory: int) -> None:
        self.address, self.plugins = address, list[str]()
        with ExitStack() as opened:
            opened.enter_context(dask.config.set(LOCAL_WORKER_CONFIG))
            local = address == "local" and opened.enter_context(_start_local(workers, memory))
            # It logs a traceback for each broken link, which is reported here in one message.
            opened.enter_context(silence_logging_cmgr(logging.CRITICAL))
            self.client = opened.enter_context(_connect(local or address))
            self._await_workers()
            check_versions(versions(), self.client.run(eval, VERSIONS_SOURCE))
            if local:
                self.client.run(_stop_quietly)
            self._remove_abandoned()
            opened.callback(self._remove_plugins)
            self._register(WorkerSetup(), "session")
            present = self.client.scheduler_info(n_workers=-1)["workers"].values()
            self.threads: int = sum(worker["nthreads"] for worker in present)
            self.size = len(present)
            limits = [worker["memory_limit"] for worker in present if worker["memory_limit"]]
            self.memory: int | None = min(limits, default=None)
            self.close = opened.pop_all().close

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        result: Future[Any] = Future()

        def copy_outcome(task: Any) -> None:
            try:
                result.set_result(task.result())
            except KilledWorker:
                died = "Several workers died on the same unit of work, perhaps for want of memory."
                result.set_exception(UserError(f"{died} Give them more. {RESUME_HINT}"))
            except BaseException as error:
                result.set_exception(self._explain_loss() if task.cancelled() else error)

        try:
            payload = pack(work, self._register)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                task = self._send(payload)
            task.add_done_callback(copy_outcome)
        except (OSError, RuntimeError):
            if self.client.status == "running":
                raise
            result.set_exception(self._explain_loss())
        return result

    def wait(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """Wait for any future, and fail if no worker is left, where Dask would wait for ever."""
        while not (done := wait(futures, 2, FIRST_COMPLETED).done):
            self._await_workers()
        return done

    def broadcast(self, function: Callable[[], Any]) -> list[Any]:
        payload = pack(function, self._register)
        return self.client.gather([self._send(payload, worker) for worker in self._count_threads()])

    def _send(self, payload: bytes, worker: str | None = None) -> Any:
        key = f"unit-{uuid.uuid4().hex}"
        return self.client.submit(run_payload, payload, versions(), key=key, workers=worker)

    def _count_threads(self) -> dict[str, int]:
        try:
            if self.client.status == "running":
                return dict(self.client.nthreads())
        except (OSError, CommClosedError, AttributeError):  # It drops its link while reconnecting.
            pass
        raise self._explain_loss()

    def _await_workers(self) -> None:
        end = time.time() + (WORKERLESS_SECONDS if self.plugins else FIRST_WORKER_SECONDS)
        while not (present := self._count_threads()) or self._are_all_paused():
            if time.time() > end:
                problem = f"has no workers. Start some with: dask worker {self.address}"
                if present:
                    problem = "has only workers that paused for want of memory. Give them more"
                raise ClusterLost(f"The scheduler at {self.address} {problem}. {RESUME_HINT}")
            time.sleep(0.1)

    def _are_all_paused(self) -> bool:
        workers = self.client.scheduler_info(n_workers=-1).get("workers", {}).values()
        return {worker["status"] for worker in workers} == {"paused"}

    def _explain_loss(self) -> ClusterLost:
        problem = f"The scheduler at {self.address} was lost."
        return ClusterLost(f"{problem} Start it and its workers again. {RESUME_HINT}")

    def _register(self, plugin: Any, what: str) -> str:
        if (name := f"{PREFIX} {self.client.id} {what}") not in self.plugins:
            self.plugins.append(name)
            self.client.register_plugin(plugin, name)
        return name

    def _remove_plugins(self) -> None:
        for name in self.plugins if self.client.status == "running" else ():
            with suppress(OSError, ValueError, KeyError):
                self.client.unregister_worker_plugin(name)

    def _remove_abandoned(self) -> None:
        """Free the matrices that a killed run left in the workers' memory."""
        try:
            names = self.client.run_on_scheduler(_find_abandoned)
        except ImportError as error:  # It unpacks each unit's call, so this is needed anyway.
            raise UserError(
                f"The scheduler at {self.address} cannot import foldstack: {error}. Install the "
                "same foldstack there, and restart it."
            ) from None
        for name in names:
            with suppress(ValueError, KeyError):  # Another run may be removing it too.
                self.client.unregister_worker_plugin(name)


def _find_abandoned(dask_scheduler: Scheduler) -> list[str]:
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(f"{PREFIX} ")]
    return [name for name in ours if name.split()[1] not in dask_scheduler.clients]


def _stop_quietly() -> None:
    """Let Ctrl-C end a local worker with no traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _start_local(workers: int, memory: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory // workers,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.ERROR,
    )


def _connect(address: str | LocalCluster) -> Client:
    try:
        # A client that finds this out for itself holds up the exit for ten seconds.
        is_tls = str(address).startswith("tls://")
        if is_tls and not Security().get_connection_args("client")["ssl_context"]:
            raise UserError(f"{address} needs a certificate. Set one as {MANUAL} shows.")
        with warnings.catch_warnings():
            # The versions that matter are checked afterwards, with one message.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}: {error}. Check the address, such as "
            f"tcp://127.0.0.1:8786, start one as {MANUAL} shows, or set cluster=local."
        ) from None

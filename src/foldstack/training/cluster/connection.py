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

from foldstack.core.matrix import Matrix
from foldstack.errors import UserError
from foldstack.system.installation import DOCS
from foldstack.training.cluster.payloads import Held, Session, packed, run_parcel
from foldstack.training.cluster.versions import VERSIONS_SOURCE, check_versions, versions
from foldstack.training.scheduler import ClusterLost

CONNECT_SECONDS, FIRST_WORKER_SECONDS = 5, 5
# Long enough for a nanny to restart a worker, or for workers started beside the run to join.
WORKERLESS_SECONDS = 30
PREFIX = "foldstack"
MANUAL = DOCS / "clusters.md"
CARRY_ON = "The same command carries on from the finished folds."


class DaskCluster:
    """`address` is a scheduler's, or "local" for that many one-thread `workers` on loopback."""

    def __init__(self, address: str, workers: int, memory: int) -> None:
        self.address, self.plugins = address, list[str]()
        with ExitStack() as opened:
            opened.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
            local = address == "local" and opened.enter_context(_local(workers, memory))
            # It logs a traceback for each broken link, which is reported here in one message.
            opened.enter_context(silence_logging_cmgr(logging.CRITICAL))
            self.client = opened.enter_context(_connected(local or address))
            self._await_workers()
            check_versions(versions(), self.client.run(eval, VERSIONS_SOURCE))
            if local:
                self.client.run(_stop_quietly)
            self._remove_abandoned()
            opened.callback(self._remove_own)
            self._register(Session(), "session")
            found = self._workers()
            self.threads: int = sum(worker["nthreads"] for worker in found)
            self.size = len(found)
            self.memory: int | None = min(
                (worker["memory_limit"] for worker in found if worker["memory_limit"]), default=None
            )
            self.close = opened.pop_all().close

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        result: Future[Any] = Future()

        def settle(task: Any) -> None:
            try:
                result.set_result(task.result())
            except KilledWorker:
                reason = (
                    "Several workers died on the same unit of work, perhaps for want of memory."
                )
                result.set_exception(UserError(f"{reason} Give them more. {CARRY_ON}"))
            except BaseException as error:
                result.set_exception(self._lost() if task.cancelled() else error)

        try:
            parcel = packed(work, self._hold)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                task = self._send(parcel)
            task.add_done_callback(settle)
        except (OSError, RuntimeError):
            if self.client.status == "running":
                raise
            result.set_exception(self._lost())
        return result

    def wait(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """Dask runs a lost worker's units again, but would wait for ever if none were left."""
        while not (done := wait(futures, 2, FIRST_COMPLETED).done):
            self._await_workers()
        return done

    def everywhere(self, function: Callable[[], Any]) -> list[Any]:
        parcel = packed(function, self._hold)
        return self.client.gather([self._send(parcel, worker) for worker in self._threads()])

    def _send(self, parcel: bytes, worker: str | None = None) -> Any:
        key = f"unit-{uuid.uuid4().hex}"
        return self.client.submit(run_parcel, parcel, versions(), key=key, workers=worker)

    def _threads(self) -> dict[str, int]:
        try:
            if self.client.status == "running":
                return dict(self.client.nthreads())
        except (OSError, CommClosedError, AttributeError):  # It drops its link while reconnecting.
            pass
        raise self._lost()

    def _workers(self) -> list[dict[str, Any]]:
        return list(self.client.scheduler_info(n_workers=-1)["workers"].values())

    def _await_workers(self) -> None:
        end = time.time() + (WORKERLESS_SECONDS if self.plugins else FIRST_WORKER_SECONDS)
        while not self._threads():
            if time.time() > end:
                raise ClusterLost(
                    f"The scheduler at {self.address} has no workers. Start some with: "
                    f"dask worker {self.address}. {CARRY_ON}"
                )
            time.sleep(0.1)

    def _lost(self) -> ClusterLost:
        return ClusterLost(
            f"The scheduler at {self.address} was lost. Start it and its workers again. {CARRY_ON}"
        )

    def _hold(self, matrix: Matrix) -> str:
        return self._register(Held(matrix), matrix.key)

    def _register(self, plugin: Any, what: str) -> str:
        if (name := f"{PREFIX} {self.client.id} {what}") not in self.plugins:
            self.plugins.append(name)
            self.client.register_plugin(plugin, name)
        return name

    def _remove_own(self) -> None:
        for name in self.plugins if self.client.status == "running" else ():
            with suppress(OSError, ValueError, KeyError):
                self.client.unregister_worker_plugin(name)

    def _remove_abandoned(self) -> None:
        """A run that was killed leaves its matrices in the workers' memory."""
        try:
            names = self.client.run_on_scheduler(_abandoned)
        except ImportError as error:  # It unpacks each unit's call, so this is needed anyway.
            raise UserError(
                f"The scheduler at {self.address} cannot import foldstack: {error}. Install the "
                "same foldstack there, and restart it."
            ) from None
        for name in names:
            with suppress(ValueError, KeyError):  # Another run may be removing it too.
                self.client.unregister_worker_plugin(name)


def _abandoned(dask_scheduler: Scheduler) -> list[str]:
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(f"{PREFIX} ")]
    return [name for name in ours if name.split()[1] not in dask_scheduler.clients]


def _stop_quietly() -> None:
    """Ctrl-C reaches local workers too, and each would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _local(workers: int, memory: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory // workers,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.ERROR,
    )


def _connected(address: str | LocalCluster) -> Client:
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

"""A unit of work as bytes, with its matrices left out: a worker holds each, and gets it once."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
from distributed import Worker, WorkerPlugin, get_worker

from foldstack.cache.source_code import list_user_modules
from foldstack.core.matrix import Matrix
from foldstack.learners import binned
from foldstack.training.cluster.versions import check_versions, versions
from foldstack.training.scheduler import limit_blas

# A smaller matrix costs more to register than to send again.
MIN_HELD_BYTES = 2**15


class HeldMatrix(WorkerPlugin):
    """A matrix that Dask hands once to each worker, even one that joins or restarts later."""

    idempotent = True

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix


class WorkerSetup(WorkerPlugin):
    def setup(self, worker: Worker) -> None:
        self.limit = limit_blas()

    def teardown(self, worker: Worker) -> None:
        self.limit.restore_original_limits()
        binned.forget()


def pack(work: object, hold: Callable[[Matrix], str]) -> bytes:
    """Pickle the work, with the user's code by value and matrices by the names from `hold`."""

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            is_held = isinstance(value, Matrix) and value.nbytes >= MIN_HELD_BYTES
            return hold(value) if is_held else None  # type: ignore[arg-type]

    for module in list_user_modules():
        cloudpickle.register_pickle_by_value(module)
    Packer(file := io.BytesIO()).dump(work)
    return file.getvalue()


def run_payload(payload: bytes, wanted: Mapping[str, str]) -> Any:
    """Check the versions again, since this worker may have joined in mid-run, and do the work."""
    check_versions(wanted, {get_worker().address: versions()})

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> Matrix:
            held = get_worker().plugins[name]
            assert isinstance(held, HeldMatrix)
            return held.matrix

    return Unpacker(io.BytesIO(payload)).load()()

"""A unit of work as bytes, less its matrices and the user's code, which a worker gets once."""

import io
import pickle
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Worker, WorkerPlugin, get_worker

from foldstack.cache.user_code import UserCode, get_user_code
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


class HeldCode(WorkerPlugin):
    """The user's code as the command read it, so that a worker never reads it from a file."""

    idempotent = True

    def __init__(self, code: UserCode) -> None:
        self.code = code


class WorkerSetup(WorkerPlugin):
    def setup(self, worker: Worker) -> None:
        self.limit = ExitStack()
        self.limit.enter_context(limit_blas())

    def teardown(self, worker: Worker) -> None:
        self.limit.close()
        binned.forget()


def pack(work: object, hold: Callable[[WorkerPlugin, str], str]) -> bytes:
    """Pickle the work. `hold` gives the workers a plugin with this key, and returns its name."""
    code = get_user_code()
    arguments = {copy: argument for argument, copy in code.copies.items()}

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> tuple[str, str] | None:
            if isinstance(value, Matrix) and value.nbytes >= MIN_HELD_BYTES:
                return "matrix", hold(HeldMatrix(value), value.key)
            # A worker writes its own copy of an argument's file.
            if isinstance(value, str | Path) and str(value) in arguments:
                return "text" if isinstance(value, str) else "path", arguments[str(value)]
            return None

    file = io.BytesIO()
    pickle.dump(hold(HeldCode(code), code.key) if code.modules or code.files else None, file)
    Packer(file).dump(work)
    return file.getvalue()


def run_payload(payload: bytes, wanted: Mapping[str, str]) -> Any:
    """Check the versions again, since this worker may have joined in mid-run, and do the work."""
    check_versions(wanted, {get_worker().address: versions()})
    file, plugins = io.BytesIO(payload), dict[str, Any](get_worker().plugins)

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, reference: tuple[str, str]) -> object:
            kind, name = reference
            if kind == "matrix":
                return plugins[name].matrix
            copy = plugins[code].code.write_copy(name)
            return Path(copy) if kind == "path" else copy

    code = pickle.load(file)
    with plugins[code].code.share() if code else nullcontext():
        return Unpacker(file).load()()

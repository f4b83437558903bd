"""Storing scikit-learn's estimators without pickle, and loading only trusted types."""

import importlib
import zipfile
from collections.abc import Sequence
from typing import Any

from foldstack.errors import UserError, listed
from foldstack.system.garbage_collection import pause_garbage_collection


def dumped(estimator: Any, kinds: Sequence[str | type], trusted: Sequence[str]) -> bytes:
    """Refuses now what could not be loaded later."""
    import skops.io

    data = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    _vouched_for(data, kinds, trusted)
    return bytes(data)


def loaded(data: bytes, kinds: Sequence[str | type], trusted: Sequence[str]) -> Any:
    import skops.io

    vouched_for = _vouched_for(data, kinds, trusted)
    with pause_garbage_collection():
        return skops.io.loads(data, trusted=vouched_for)


def _vouched_for(data: bytes, kinds: Sequence[str | type], trusted: Sequence[str]) -> list[str]:
    """The types beyond skops's own list: scikit-learn's classes, and those that the user named."""
    import skops.io

    named = {*trusted, *(f"{k.__module__}.{k.__name__}" for k in kinds if isinstance(k, type))}
    found = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in found if name not in named and not _is_scikit_learns(name)]:
        raise UserError(
            f"A saved estimator holds {listed(unknown)}, which loading would run. "
            "If you trust that code, list it under the model's trusted."
        )
    return list(found)


def _is_scikit_learns(name: str) -> bool:
    """A class that the library defines, not a function or something that it only imports."""
    module, _, own = name.rpartition(".")
    if not module.startswith("sklearn."):
        return False
    try:
        kind = getattr(importlib.import_module(module), own, None)
    except ImportError:
        return False
    return isinstance(kind, type) and kind.__module__ == module

"""Storing scikit-learn's estimators without pickle, and loading only trusted types."""

import importlib
import zipfile
from collections.abc import Sequence
from typing import Any

from foldstack.errors import UserError, format_names
from foldstack.system.garbage_collection import pause_garbage_collection


def dump(estimator: Any, kinds: Sequence[str | type], trusted: Sequence[str]) -> bytes:
    """Serialise an estimator, and refuse now what could not be loaded later."""
    import skops.io

    data = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    _check_types(data, kinds, trusted)
    return bytes(data)


def load(data: bytes, kinds: Sequence[str | type], trusted: Sequence[str]) -> Any:
    import skops.io

    types = _check_types(data, kinds, trusted)
    with pause_garbage_collection():
        return skops.io.loads(data, trusted=types)


def _check_types(data: bytes, kinds: Sequence[str | type], trusted: Sequence[str]) -> list[str]:
    """Return the types beyond skops's list, which must be scikit-learn's or named by the user."""
    import skops.io

    named = {*trusted, *(f"{k.__module__}.{k.__name__}" for k in kinds if isinstance(k, type))}
    untrusted = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in untrusted if name not in named and not _is_sklearn_class(name)]:
        raise UserError(
            f"A saved estimator holds {format_names(unknown)}, which loading would run. "
            "If you trust that code, list it under trusted."
        )
    return list(untrusted)


def _is_sklearn_class(name: str) -> bool:
    """Return whether scikit-learn defines this class, and does not merely import it."""
    module, _, class_name = name.rpartition(".")
    if not module.startswith("sklearn."):
        return False
    try:
        kind = getattr(importlib.import_module(module), class_name, None)
    except ImportError:
        return False
    return isinstance(kind, type) and kind.__module__ == module

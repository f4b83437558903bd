"""Storing scikit-learn's estimators without pickle, and loading only trusted types."""

import importlib
import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any

from foldstack.cache import objects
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


def list_classes(data: bytes) -> set[str]:
    """Name the class of everything that a serialised estimator holds, without loading it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return set(re.findall(r'"__class__": "(\w+)"', archive.read("schema.json").decode()))


def _check_types(data: bytes, kinds: Sequence[str | type], trusted: Sequence[str]) -> list[str]:
    """Return the types beyond skops's list, which must be scikit-learn's or named by the user."""
    import skops.io

    named = {*trusted, *(f"{k.__module__}.{k.__name__}" for k in kinds if isinstance(k, type))}
    untrusted = skops.io.get_untrusted_types(data=data)
    if any(map(objects.is_object, kinds)):
        # The user gave the very object, and so trusts all that it holds.
        if lacking := [name for name in untrusted if _find_type(name) is None]:
            raise UserError(
                f"The estimator holds {format_names(lacking)}, which cannot be imported by that "
                "name. Define it with def or class at the top level, and for another process, in a "
                "module's file."
            )
    elif unknown := [
        name for name in untrusted if name not in named and not _is_sklearn_class(name)
    ]:
        raise UserError(
            f"A saved estimator holds {format_names(unknown)}, which loading would run. "
            "If you trust that code, list it under trusted."
        )
    return list(untrusted)


def _find_type(name: str) -> Any:
    module, _, last = name.rpartition(".")
    try:
        return getattr(importlib.import_module(module), last, None)
    except ImportError:
        return None


def _is_sklearn_class(name: str) -> bool:
    """Return whether scikit-learn defines this class, and does not merely import it."""
    kind = _find_type(name) if name.startswith("sklearn.") else None
    return isinstance(kind, type) and kind.__module__ == name.rpartition(".")[0]

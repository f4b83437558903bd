"""Names for Python objects, so that one can stand wherever a `_target_` does.

A function or class in a file has its usual dotted name. Any other object gets a name that means
something only in this process.
"""

import copy
import inspect
import io
import pickle
import re
import sys
import uuid
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from foldstack.cache.module_search import find_module_file, list_import_folders
from foldstack.cache.user_code import UserCode
from foldstack.errors import UserError

PREFIX = "python_object"
# The name of an object that may change unseen has this in front of its random part.
UNCACHED = "uncached_"
NAME = re.compile(rf"{PREFIX}\.\w+\.\w+")

_objects: dict[str, Any] = {}


def is_object(target: object) -> bool:
    return isinstance(target, str) and target.startswith(f"{PREFIX}.")


def name_object(value: Any) -> str:
    """Return a `_target_` for the value. Equal objects of installed libraries get equal names."""
    if dotted := _find_dotted_name(value):
        return dotted
    title = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
    name = f"{PREFIX}.{_hash_content(value) or UNCACHED + uuid.uuid4().hex[:12]}.{title}"
    _objects[name] = value if UNCACHED in name else copy.deepcopy(value)
    return name


def get_object(name: str) -> Any:
    if name not in _objects:
        raise UserError(
            f"{name.rpartition('.')[2]} was given as a Python object, which only the process that "
            "trained this run had. Import it from a module's file, and train again."
        )
    return _objects[name]


def get_callable(name: str) -> Any:
    """Return a function or class as it is, and otherwise a function that copies the object."""
    value = get_object(name)
    return value if not is_instance(value) else lambda: copy.deepcopy(value)


def is_instance(value: object) -> bool:
    """Tell a ready model, step or splitter from a function or class, which is to be called."""
    has_methods = any(hasattr(value, method) for method in ("fit", "split", "resample"))
    return has_methods and not isinstance(value, type | str | bytes)


def find_objects(text: str) -> dict[str, Any]:
    """Return the objects of this process that a text names."""
    return {name: _objects[name] for name in NAME.findall(text) if name in _objects}


def restore_objects(named: Mapping[str, Any]) -> None:
    _objects.update(named)


def _find_dotted_name(value: Any) -> str | None:
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "")
    top, loaded = module.partition(".")[0], sys.modules.get(module)
    if module == "__main__" or not name or getattr(loaded, name, None) is not value:
        return None
    # The name must lead back to the very file that the object came from.
    found, file = find_module_file(top, list_import_folders()), getattr(loaded, "__file__", None)
    if not (found and file):
        return None
    is_same = Path(file).resolve().is_relative_to(found.resolve().parent)
    return f"{module}.{name}" if is_same else None


def _hash_content(value: Any) -> str | None:
    """Hash an object that is made only of installed libraries' classes and functions."""
    libraries = set[str]()

    class Pickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            owner = part if inspect.isclass(part) or inspect.isroutine(part) else type(part)
            libraries.add(str(getattr(owner, "__module__", None) or "builtins").partition(".")[0])
            return NotImplemented

    with suppress(pickle.PicklingError, AttributeError, TypeError):
        Pickler(content := io.BytesIO()).dump(value)
        if "__main__" in libraries:
            return None
        names = sorted(libraries - sys.stdlib_module_names)
        if not any(UserCode().read_module(name) for name in names):
            versions = [getattr(sys.modules[name], "__version__", None) for name in names]
            if all(versions):
                return sha256(content.getvalue() + repr(versions).encode()).hexdigest()[:12]
    return None

"""Keys for code, worked out from source files so that a cached run imports nothing heavy."""

import ast
import hashlib
import importlib
import logging
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from hydra.utils import get_object

from foldstack.cache.store import digest
from foldstack.errors import UserError
from foldstack.system.garbage_collection import pause_garbage_collection

PACKAGE = "foldstack"
PACKAGE_ROOT = Path(__file__).parents[2]
# Asking importlib which distribution provides a module takes half a second.
DISTRIBUTIONS = {
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "sklearn": "scikit-learn",
    "xgboost": "xgboost-cpu",
    "yaml": "pyyaml",
}

_imported_with_key: dict[str, str] = {}


def code_key(target: str) -> str:
    """Return a key for the code that a dotted name stands for.

    It covers the module's source, the first-party modules that it imports and the versions of the
    libraries that they use. Code with no source file gets a new key each time.
    """
    top = target.partition(".")[0]
    if top == PACKAGE:
        return _digest_package_code(target)
    return _digest_code(target) if _find_root(top) else uuid.uuid4().hex


def _digest_code(target: str) -> str:
    sources, libraries = _follow_imports(target)
    return digest(sources, {name: library_version(name) for name in libraries})


_digest_package_code = cache(_digest_code)


def load(target: str) -> Any:
    """Import the object that a dotted name stands for, as its source file reads now."""
    is_users = target.partition(".")[0] != PACKAGE
    if is_users:
        _forget_edited_modules(_follow_imports(target)[0])
    # Python trusts a .pyc if the size and the second match, which a quick edit can leave unchanged.
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = before or is_users
    logging.getLogger(get_object.__module__).disabled = True  # It would repeat the error below.
    try:
        return get_object(target)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"Cannot load {target}: {error.__cause__ or error}. Write _target_ as module.name, "
            "with the module's file beside the competition's YAML or in the working folder."
        ) from error
    finally:
        sys.dont_write_bytecode = before


def list_user_modules() -> list[ModuleType]:
    """Return the modules that `load` imported from the user's own files."""
    return [sys.modules[name] for name in _imported_with_key if name in sys.modules]


@contextmanager
def blame_user_code(what: str, module: str, remedy: str = "Mend that code.") -> Iterator[None]:
    """Turn a failure in the user's code into a UserError that names its last line in `module`."""
    try:
        yield
    except (UserError, OSError, MemoryError):
        raise
    except Exception as error:
        places = [
            f" at {frame.f_code.co_filename}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module
        ]
        reason = str(error).strip().partition("\n")[0][:400].rstrip(".")
        raise UserError(
            f"{what} failed{places[-1] if places else ''}: {type(error).__name__}: {reason}. "
            f"{remedy}"
        ) from error


@contextmanager
def allow_imports_from(code_dir: str | None) -> Iterator[None]:
    """Let `_target_` name modules beside a competition's YAML, or in the working folder."""
    before = list(sys.path)
    folders = [Path(code_dir), Path(code_dir, "competition")] if code_dir else []
    sys.path[:0] = map(str, [*folders, Path.cwd()])
    try:
        yield
    finally:
        sys.path[:] = before


def _forget_edited_modules(sources: dict[str, str]) -> None:
    """Drop a notebook's older imports, whose results must not be stored under the new key."""
    users = {name: key for name, key in sources.items() if name.partition(".")[0] != PACKAGE}
    if any(_imported_with_key.get(name) != key for name, key in users.items()):
        for name in users:
            sys.modules.pop(name, None)
            parent, _, child = name.rpartition(".")
            if parent in sys.modules:
                vars(sys.modules[parent]).pop(child, None)
        importlib.invalidate_caches()
        _imported_with_key.update(users)


def _find_root(top: str) -> Path | None:
    if top == PACKAGE:
        return PACKAGE_ROOT
    roots = [Path(folder) for folder in sys.path]
    with_file = (root for root in roots if _find_file(top, root))
    namespace = (root for root in roots if (root / top).is_dir())
    return None if top == "__main__" else next(with_file, None) or next(namespace, None)


def _find_file(module: str, root: Path) -> Path | None:
    base = root.joinpath(*module.split("."))
    files = (base / "__init__.py", base.with_name(f"{base.name}.py"))
    return next((file for file in files if file.is_file()), None)


def _follow_imports(target: str) -> tuple[dict[str, str], set[str]]:
    """Find the first-party modules that a name needs, with their keys, and their libraries."""
    sources: dict[str, str] = {}
    libraries: set[str] = set()
    waiting, seen = [(target, False)], {target}
    while waiting:
        name, asked_by_package = waiting.pop()
        top, _, rest = name.partition(".")
        if top in sys.stdlib_module_names:
            continue
        root = None if asked_by_package else _find_root(top)
        if top == PACKAGE:
            scanned = _scan_package_module(name)
        elif root and root.name not in ("site-packages", "dist-packages"):
            scanned = _scan_module(name, root)
        else:
            libraries.add(top)
            continue
        if scanned is None:
            continue
        module, key, imports = scanned
        sources[module] = key
        if top != PACKAGE and rest:
            imports |= {name.rpartition(".")[0]}  # Importing a module runs its package first.
        waiting += [(imported, top == PACKAGE) for imported in imports - seen]
        seen |= imports
    return sources, libraries


@cache
def _scan_package_module(name: str) -> tuple[str, str, frozenset[str]] | None:
    """Scan a foldstack module only once, as it is imported once whatever is edited afterwards."""
    return _scan_module(name, PACKAGE_ROOT)


def _scan_module(name: str, root: Path) -> tuple[str, str, frozenset[str]] | None:
    while name:
        if file := _find_file(name, root):
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            return name, *_parse(file.read_bytes(), package, file)
        name = name.rpartition(".")[0]
    return None


@cache
def _parse(source: bytes, package: str, file: Path) -> tuple[str, frozenset[str]]:
    try:
        with pause_garbage_collection():
            statements: list[Any] = list(ast.parse(source).body)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}. Mend that line.") from error
    imports: set[str] = set()
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")
            base = parents[: len(parents) - node.level + 1] if node.level else []
            prefix = [part for part in (*base, node.module) if part]
            imports.update(".".join([*prefix, alias.name]) for alias in node.names)
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements += getattr(node, field, ())
    return hashlib.sha256(source).hexdigest(), frozenset(imports)


@cache
def library_version(library: str) -> str:
    for name in (DISTRIBUTIONS.get(library, library), library):
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return " ".join(map(metadata.version, metadata.packages_distributions().get(library, [])))

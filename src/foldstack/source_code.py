"""Keys for code, worked out from source files so that a cached run imports nothing heavy."""

import ast
import importlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from hydra.utils import get_object

from foldstack.errors import UserError
from foldstack.store import digest

PACKAGE = "foldstack"
PACKAGE_ROOT = Path(__file__).parent.parent
# Asking importlib which distribution provides a module takes half a second.
DISTRIBUTIONS = {"sklearn": "scikit-learn", "xgboost": "xgboost-cpu", "hydra": "hydra-core"}

_imported_with_key: dict[str, str] = {}


def code_key(target: str) -> str:
    """A key for a dotted name: its module's source, the first-party modules that it imports and
    the versions of the libraries that they use. Code with no source file gets a new key each time.
    """
    top = target.partition(".")[0]
    root = _root_of(top)
    if root is None:
        return uuid.uuid4().hex
    if top != PACKAGE and _is_installed(root):
        return digest(_version(top))
    sources, libraries = _reachable(target, root)
    return digest(sources, {name: _version(name) for name in libraries})


def load(target: str) -> Any:
    """The object that a dotted name stands for, as its source file reads now."""
    top = target.partition(".")[0]
    root = _root_of(top)
    if top != PACKAGE and root and not _is_installed(root):
        _forget_edited_modules(_reachable(target, root)[0])
    # Python trusts a .pyc if the size and the second match, which a quick edit can leave unchanged.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, top != PACKAGE
    try:
        return get_object(target)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"Cannot load {target}: {error.__cause__ or error}. Write _target_ as module.name, "
            "with the module's file beside the competition's YAML or in the working folder."
        ) from error
    finally:
        sys.dont_write_bytecode = before


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Let `_target_` name modules in these folders."""
    before = list(sys.path)
    sys.path[:0] = map(str, folders)
    try:
        yield
    finally:
        sys.path[:] = before


def _forget_edited_modules(sources: dict[str, str]) -> None:
    """A notebook may hold an older import, whose results must not be stored under the new key."""
    own = {name: key for name, key in sources.items() if name.partition(".")[0] != PACKAGE}
    if any(_imported_with_key.get(name) != key for name, key in own.items()):
        for name in own:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        _imported_with_key.update(own)


def _is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def _root_of(top: str) -> Path | None:
    if top == PACKAGE:
        return PACKAGE_ROOT
    roots = [Path(folder) for folder in sys.path]
    with_file = (root for root in roots if _file_of(top, root))
    namespace = (root for root in roots if (root / top).is_dir())
    return None if top == "__main__" else next(with_file, None) or next(namespace, None)


def _file_of(module: str, root: Path) -> Path | None:
    base = root.joinpath(*module.split("."))
    files = (base / "__init__.py", base.with_name(f"{base.name}.py"))
    return next((file for file in files if file.is_file()), None)


def _reachable(target: str, root: Path) -> tuple[dict[str, str], set[str]]:
    """The first-party modules that a name needs, with their keys, and the libraries they import."""
    sources: dict[str, str] = {}
    libraries: set[str] = set()
    waiting, seen = [target], {target}
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        found = _own_module(name) if top == PACKAGE else _module(name, root)
        if found:
            module, key, imports = found
            sources[module] = key
            waiting += imports - seen
            seen |= imports
        elif top not in sys.stdlib_module_names:
            libraries.add(top)
    return sources, libraries


@cache
def _own_module(name: str) -> tuple[str, str, frozenset[str]] | None:
    """Read once: this package's modules are imported once, whatever is edited afterwards."""
    return _module(name, PACKAGE_ROOT)


def _module(name: str, root: Path) -> tuple[str, str, frozenset[str]] | None:
    while name:
        if file := _file_of(name, root):
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            return name, *_parse(file.read_bytes(), package, file)
        name = name.rpartition(".")[0]
    return None


@cache
def _parse(source: bytes, package: str, file: Path) -> tuple[str, frozenset[str]]:
    try:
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
    return digest(source.hex()), frozenset(imports)


@cache
def _version(library: str) -> str:
    for name in (DISTRIBUTIONS.get(library, library), library):
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return " ".join(map(metadata.version, metadata.packages_distributions().get(library, [])))

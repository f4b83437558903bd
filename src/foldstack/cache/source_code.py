"""Keys for code, worked out from source files so that a cached run imports nothing heavy."""

import hashlib
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from hydra.utils import get_object

from foldstack.cache import objects
from foldstack.cache.module_search import INIT, PACKAGE, find_module_file, list_import_folders
from foldstack.cache.source_scan import list_imports, list_literals, parse_imports, parse_source
from foldstack.cache.store import digest
from foldstack.cache.user_code import UserCode, find_named_file, get_user_code, is_active
from foldstack.errors import UserError

PACKAGE_ROOT = Path(__file__).parents[2]
# Asking importlib which distribution provides a module takes half a second.
DISTRIBUTIONS = {
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# A larger file that code names is known by its size and time, so that a cached run stays quick.
MAX_HASHED_BYTES = 2**26
IMPORTS_BY_NAME = re.compile(rb"import_module|__import__|__all__")
READS_ENVIRONMENT = re.compile(rb"environ|getenv")


class _Scan(NamedTuple):
    module: str
    key: str
    imports: frozenset[str]


def is_shipped(target: str) -> bool:
    return target.partition(".")[0] == PACKAGE


def code_key(target: str) -> str:
    """Return a key for the code that a dotted name stands for.

    It covers the module's source, the first-party modules that it imports and the versions of the
    libraries that they use, and the files and environment variables that the user's modules name.
    Code with no source file, and the user's code in a saved run, get a new key for each command.
    """
    if is_shipped(target):
        return _digest_package_code(target)
    if objects.is_object(target):
        return digest(target)
    code, top = get_user_code(), target.partition(".")[0]
    if (code_key, target) not in code.memo:
        is_users = code.read_module(top) is not None
        is_library = top.isidentifier() and find_module_file(top, list_import_folders())
        is_cached = not code.is_saved if is_users else is_library and top != "__main__"
        code.memo[code_key, target] = _digest_code(target, code) if is_cached else code.nonce
    return str(code.memo[code_key, target])


@cache
def _digest_package_code(target: str) -> str:
    return _digest_code(target, UserCode())


def _digest_code(target: str, code: UserCode) -> str:
    sources, libraries = _follow_imports(target, code)
    return digest(sorted(sources.items()), [(n, library_version(n)) for n in sorted(libraries)])


def load(target: str) -> Any:
    """Import the object that a dotted name stands for, from the source that its key covers."""
    if objects.is_object(target):
        return objects.get_callable(target)
    code = get_user_code()
    logging.getLogger(get_object.__module__).disabled = True  # It would repeat the error below.
    with nullcontext() if is_shipped(target) or is_active(code) else code.activate():
        if not is_shipped(target) and (load, target) not in code.memo:
            _follow_imports(target, code)
            code.take_over_imports()
            code.memo[load, target] = True
        try:
            return get_object(target)
        except (ImportError, ValueError) as error:
            raise UserError(
                f"Cannot load {target}: {error.__cause__ or error}. Write _target_ as module.name, "
                "with the module's file beside the competition's YAML or in the working folder."
            ) from error


@contextmanager
def blame_user_code(what: str, module: str, remedy: str = "Mend that code.") -> Iterator[None]:
    """Turn a failure in the user's code into a UserError that names its last line in `module`."""
    try:
        yield
    except Exception as error:
        is_fault = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
        if is_fault or isinstance(error, UserError | MemoryError):
            raise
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


def allow_imports_from(code_dir: str | None) -> AbstractContextManager[None]:
    """Let `_target_` name modules beside a YAML or in the working folder, and read each once."""
    return UserCode().activate(code_dir)


def _follow_imports(target: str, code: UserCode) -> tuple[dict[str, str], set[str]]:
    """Find the first-party modules that a name needs, with their keys, and their libraries."""
    sources: dict[str, str] = {}
    libraries: set[str] = set()
    waiting, seen = [(target, False)], {target}
    while waiting:
        name, asked_by_package = waiting.pop()
        top = name.partition(".")[0]
        if top == PACKAGE:
            scan = _scan_package_module(name)
        elif not asked_by_package and code.read_module(top):
            scan = _scan_user_module(name, code)
        else:
            libraries |= {top} - sys.stdlib_module_names
            continue
        sources[scan.module] = scan.key
        waiting += [(imported, top == PACKAGE) for imported in scan.imports - seen]
        seen |= scan.imports
    return sources, libraries


@cache
def _scan_package_module(name: str) -> _Scan:
    """Scan a foldstack module only once, as it is imported once whatever is edited afterwards."""
    *parents, last = name.split(".")
    file = find_module_file(last, [PACKAGE_ROOT.joinpath(*parents)]) if last else None
    if file is None or not file.is_file():
        return _scan_package_module(".".join(parents))
    source = file.read_bytes()
    imports = list_imports(parse_imports(source), _get_package(name, file))
    return _Scan(name, hashlib.sha256(source).hexdigest(), frozenset(imports))


def _scan_user_module(name: str, code: UserCode) -> _Scan:
    while (file := code.read_module(name)) is None:
        name = name.rpartition(".")[0]
    if (_Scan, name) not in code.memo:
        tree, package = parse_source(file.content, file.origin), _get_package(name, file.origin)
        literals = sorted(list_literals(tree))
        # Importing a module runs its package first.
        imports = {*list_imports(tree, package), name.rpartition(".")[0] or name}
        if IMPORTS_BY_NAME.search(file.content):
            named = [n for text in literals for n in (text, f"{package}.{text.lstrip('.')}")]
            imports |= {n for n in named if not is_shipped(n) and code.read_module(n)}
        reads_environment = READS_ENVIRONMENT.search(file.content)
        variables = [os.environ.get(text) for text in literals if reads_environment]
        places = [[file.origin.parent], *([folder] for folder in code.folders)]
        paths = (find_named_file(text, place) for text in literals for place in places)
        files = [_identify_file(path) for path in dict.fromkeys(paths) if path]
        key = digest(file.sha256, variables, files)
        code.memo[_Scan, name] = _Scan(name, key, frozenset(imports))
    scan: _Scan = code.memo[_Scan, name]
    return scan


def _get_package(module: str, file: Path) -> str:
    return module if file.name == INIT else module.rpartition(".")[0]


def _identify_file(path: Path) -> str:
    stat = path.stat()
    with suppress(OSError):
        if 0 < stat.st_size <= MAX_HASHED_BYTES:
            return hashlib.sha256(path.read_bytes()).hexdigest()
    return f"{stat.st_size} {stat.st_mtime_ns if stat.st_size else 0}"


@cache
def library_version(library: str) -> str:
    for name in (DISTRIBUTIONS.get(library, library), f"{library}-cpu"):
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    if library not in sys.modules and not find_spec(library):
        return ""  # The search below reads the files of every installed package.
    return " ".join(map(metadata.version, metadata.packages_distributions().get(library, [])))

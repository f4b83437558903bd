"""Finding the user's source files on the import path, and telling them from installed libraries."""

import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

PACKAGE, INIT = "foldstack", "__init__.py"


def find_module_file(name: str, folders: Iterable[Path]) -> Path | None:
    """Find a module as Python would. A namespace package gets an __init__.py that is not there."""
    paths = [folder / name for folder in folders]
    files = (file for path in paths for file in (path / INIT, path.with_name(f"{name}.py")))
    namespaces = (path / INIT for path in paths if path.is_dir())
    return next((file for file in files if file.is_file()), None) or next(namespaces, None)


def find_top_module(name: str, own_folders: Sequence[Path]) -> Path | None:
    """Find the file of a top-level module, unless it is Python's own or a library's."""
    is_standard = name in sys.stdlib_module_names
    is_taken = name in (PACKAGE, "__main__") or (is_standard and name in sys.modules)
    if is_taken or not name.isidentifier():
        return None
    file = find_module_file(name, own_folders if is_standard else list_import_folders())
    if file is None or (is_standard and not file.is_file()):
        return None
    return None if _is_library(file.parent if file.name == INIT else file, own_folders) else file


def list_import_folders() -> list[Path]:
    return [Path(folder).absolute() for folder in sys.path]


def _is_library(path: Path, own_folders: Sequence[Path]) -> bool:
    """Return whether pip installed this module or package, or it is compiled and lies elsewhere."""
    if {path.parent.name, path.resolve().parent.name} & {"site-packages", "dist-packages"}:
        return True
    lines = (f"\n{path.name}/".encode(), f"\n{path.name},".encode())
    records = (b"\n" + file.read_bytes() for file in path.parent.glob("*.dist-info/RECORD"))
    if any(line in record for record in records for line in lines):
        return True
    return path.parent not in own_folders and any(path.rglob(f"*{EXTENSION_SUFFIXES[-1]}"))

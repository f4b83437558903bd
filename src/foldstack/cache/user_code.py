"""The user's modules and argument files, each read once, and importing from what was read."""

import os
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from foldstack.cache.module_search import (
    INIT,
    find_module_file,
    find_top_module,
    list_import_folders,
)
from foldstack.cache.store import digest

# The last one is in use. Python has one table of modules, so all threads share it.
_active: list["UserCode"] = []
_switching, _vacant = threading.RLock(), threading.Condition()
_sharing: list["UserCode"] = []


@dataclass(frozen=True)
class UserFile:
    """A file's content and where it was read. `copy` is where a saved run keeps it."""

    origin: Path
    content: bytes
    copy: Path | None = None

    @cached_property
    def sha256(self) -> str:
        return sha256(self.content).hexdigest()


class UserCode:
    """What one command has read of the user's files, or what one saved run has kept of them.

    `modules` has source files by dotted name, and `files` has files by the argument that names
    them. What they lack is read when it is first needed, and is added to them.
    """

    def __init__(
        self,
        modules: dict[str, UserFile] | None = None,
        files: dict[str, UserFile] | None = None,
        is_saved: bool = False,
    ) -> None:
        self.modules, self.files, self.is_saved = modules or {}, files or {}, is_saved
        self.folders = [Path.cwd()]
        self.copies: dict[str, str] = {}
        self._imported: dict[str, ModuleType] = {}
        self._displaced: dict[str, ModuleType] = {}
        self._cleanup = ExitStack()
        self._forget_results()

    def __reduce__(self) -> tuple[Any, ...]:
        return UserCode, (dict(self.modules), dict(self.files), self.is_saved)

    @property
    def key(self) -> str:
        kept = [sorted(part.items()) for part in (self.modules, self.files)]
        return digest([[(name, file.sha256) for name, file in part] for part in kept])

    @contextmanager
    def activate(self, code_dir: str | None = None) -> Iterator[None]:
        """Import from this code, and look for what it lacks in `code_dir` and the working folder.

        Modules of the same names, be they a notebook's or another run's, are set aside meanwhile.
        """
        before = list(sys.path)
        folders = [Path(code_dir), Path(code_dir, "competition")] if code_dir else []
        with _switch_code():
            if self not in _active:
                self.folders = [Path.cwd(), *(folder.absolute() for folder in folders)]
                self._forget_results()
            sys.path[:0] = map(str, [*folders, Path.cwd()])
            _active.append(self)
        try:
            yield
        finally:
            with _switch_code():
                del _active[max(i for i, code in enumerate(_active) if code is self)]
                sys.path[:] = before
                if self not in _active:
                    self._cleanup.close()

    @contextmanager
    def share(self, code_dir: str | None = None) -> Iterator[None]:
        """Activate this code for any number of threads, once those that use other code are done."""
        with _vacant:
            _vacant.wait_for(lambda: not _sharing or _sharing[0] is self)
            if not _sharing:
                self._shared = ExitStack()
                self._shared.enter_context(self.activate(code_dir))
            _sharing.append(self)
        try:
            yield
        finally:
            with _vacant:
                _sharing.pop()
                if not _sharing:
                    _vacant.notify_all()
                    self._shared.close()

    def read_module(self, name: str) -> UserFile | None:
        """Return a module's source, or None if it is not the user's or there is no such module."""
        if name in self.modules:
            return self.modules[name]
        parent, _, last = name.rpartition(".")
        if not parent:
            file = find_top_module(name, self.folders)
        elif last.isidentifier() and self.read_module(parent):
            file = find_module_file(last, self._list_package_folders(parent))
        else:
            return None
        if file is None:
            return None
        content = file.read_bytes() if file.is_file() else b""
        return self.modules.setdefault(name, UserFile(file, content))

    def read_file(self, argument: str) -> UserFile | None:
        """Return the file that an argument names, if it names one and is more than a plain word."""
        # What was no file in training is none in predicting.
        if argument not in self.files and not self.is_saved and argument not in self._plain_texts:
            if path := find_named_file(argument, self.folders):
                self.files.setdefault(argument, UserFile(path, path.read_bytes()))
            else:
                self._plain_texts.add(argument)
        return self.files.get(argument)

    def write_copy(self, argument: str) -> str:
        """Return the path of a temporary copy of an argument's file, under the file's own name."""
        with _switching:
            if argument not in self.copies:
                file, folder = self.files[argument], tempfile.TemporaryDirectory()
                path = Path(self._cleanup.enter_context(folder), file.origin.name)
                path.write_bytes(file.content)
                os.utime(path, (0, 0))
                self.copies[argument] = str(path)
                self._cleanup.callback(self._release_copy, argument)
            return self.copies[argument]

    def take_over_imports(self) -> None:
        """Set aside what Python imported under the modules' names, and import them from here."""
        with _switching:
            tops = {name.partition(".")[0] for name in list(self.modules)}
            if not tops:
                return  # A command that runs only shipped code leaves Python's imports alone.
            for name, module in list(sys.modules.items()):
                if name.partition(".")[0] in tops and _is_replaceable(module):
                    self._displaced.setdefault(name, sys.modules.pop(name))
            if self not in sys.meta_path:
                sys.modules.update(self._imported)
                sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Answer Python's import system, which asks this for each module that is not imported."""
        top = name.partition(".")[0]
        if (top != name and top not in self.modules) or not (file := self.read_module(name)):
            return None
        origin = self._locate_origin(name)
        spec = ModuleSpec(name, _Loader(name, str(origin), file), origin=str(origin))
        spec.has_location = True
        if origin.name == INIT:
            spec.submodule_search_locations = list(map(str, self._list_package_folders(name)))
        return spec

    def _forget_results(self) -> None:
        """Start a new use. `memo` holds what is worked out once in it, and `nonce` marks it."""
        self.memo: dict[object, Any] = {}
        self.nonce = uuid.uuid4().hex
        self._plain_texts: set[str] = set()

    def _locate_origin(self, name: str) -> Path:
        """Return a module's `__file__`, which follows a project that has since moved."""
        origin = self.modules[name].origin
        *parents, last = name.split(".")
        folders = (folder.joinpath(*parents) for folder in list_import_folders())
        moved = None if origin.parent.is_dir() else find_module_file(last, folders)
        return moved if moved and moved.name == origin.name else origin

    def _list_package_folders(self, name: str) -> list[Path]:
        if (origin := self._locate_origin(name)).name != INIT:
            return []
        # A namespace package may be spread over several folders.
        others = [] if origin.is_file() else list_import_folders()
        folders = (folder.joinpath(*name.split(".")) for folder in others)
        return list(dict.fromkeys([origin.parent, *filter(Path.is_dir, folders)]))

    def _release_copy(self, argument: str) -> None:
        """Pass on what the code wrote to a copy, since that argument was an output."""
        file, copy = self.files[argument], Path(self.copies.pop(argument))
        with suppress(FileNotFoundError):
            if copy.stat().st_mtime and file.origin.read_bytes() == file.content:
                file.origin.write_bytes(copy.read_bytes())

    def _give_back_imports(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            ours = [name for name in list(self.modules) if _is_ours(sys.modules.get(name))]
            self._imported = {name: sys.modules.pop(name) for name in ours}
            sys.modules.update(self._displaced)
            self._displaced = {}


def get_user_code() -> UserCode:
    """Return the code in use. Outside a command there is none, so the files are read anew."""
    return _active[-1] if _active else UserCode()


def is_active(code: UserCode) -> bool:
    return code in _active


def find_named_file(text: str, folders: Sequence[Path]) -> Path | None:
    """Find the file that a text names. A word with no dot or slash is taken for something else."""
    if {".", "/", os.sep}.isdisjoint(text):
        return None
    # Unlike pathlib's, these functions answer for a text that could be no file's name.
    paths = (folder / os.path.expanduser(text) for folder in folders)  # noqa: PTH111
    return next(filter(os.path.isfile, paths), None)


@contextmanager
def _switch_code() -> Iterator[None]:
    with _switching:
        for code in _active[-1:]:
            code._give_back_imports()
        yield
        for code in _active[-1:]:
            code.take_over_imports()


def _is_replaceable(module: ModuleType) -> bool:
    """Return whether a module came from elsewhere. A compiled one cannot be imported twice."""
    return not _is_ours(module) and (getattr(module, "__file__", None) or INIT).endswith(".py")


def _is_ours(module: ModuleType | None) -> bool:
    return isinstance(getattr(module, "__loader__", None), _Loader)


class _Loader(SourceFileLoader):
    """Runs the bytes that were read, and never the file as it is now or a .pyc of it."""

    def __init__(self, name: str, path: str, file: UserFile) -> None:
        super().__init__(name, path)
        self.file = file

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.file.content, str(self.file.copy or self.path))

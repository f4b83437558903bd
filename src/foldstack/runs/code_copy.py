"""A run's copy of the user's modules and argument files, in code/ under its folder."""

from pathlib import Path

from foldstack.cache.module_search import INIT
from foldstack.cache.user_code import UserCode, UserFile
from foldstack.runs.checksums import explain_damage

CODE = "code"
FileList = dict[str, dict[str, str]]


def list_code(code: UserCode, to_write: dict[Path, bytes]) -> dict[str, FileList]:
    """List the files, and add them to `to_write`. Each different code gets a folder of its own."""
    folder = Path(CODE, code.key[:8])

    def add(file: UserFile, path: Path) -> dict[str, str]:
        to_write[path] = file.content
        return {"path": path.as_posix(), "origin": str(file.origin), "sha256": file.sha256}

    def locate_module(name: str, file: UserFile) -> Path:
        path = folder.joinpath(*name.split("."))
        return path / INIT if file.origin.name == INIT else path.with_suffix(".py")

    # The hyphen keeps these folders apart from any package.
    return {
        "modules": {n: add(f, locate_module(n, f)) for n, f in sorted(code.modules.items())},
        "files": {
            argument: add(file, folder / f"argument-{number}" / file.origin.name)
            for number, (argument, file) in enumerate(sorted(code.files.items()), 1)
        },
    }


def read_code(listed: dict[str, FileList], run_folder: Path) -> UserCode:
    def read(path: str, origin: str, sha256: str) -> UserFile:
        copy = (run_folder / path).absolute()
        file = UserFile(Path(origin), copy.read_bytes(), copy) if copy.is_file() else None
        if file is None or file.sha256 != sha256:
            raise explain_damage(copy)
        return file

    modules, files = ({n: read(**f) for n, f in listed[p].items()} for p in ("modules", "files"))
    return UserCode(modules, files, is_saved=True)

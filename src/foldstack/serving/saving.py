"""Writing a run that is held in memory to a folder of the user's choice."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from foldstack.cache import objects
from foldstack.cache.store import Entry
from foldstack.errors import UserError, format_names
from foldstack.runs.saved import FITTED, SavedRun
from foldstack.system.faults import explain_faults
from foldstack.system.staging import publish, stage_folder


def read_files(folder: Path, entries: Collection[str]) -> dict[str, bytes]:
    """Read a run's files, but for those of these entries."""
    paths = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    kept = (path for path in paths if path.parent.name not in entries)
    return {path.as_posix(): (folder / path).read_bytes() for path in kept}


def save(files: Mapping[str, bytes], entries: Mapping[str, Entry], path: Path) -> Path:
    def write_files(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for key, entry in entries.items():
            entry.save_to(folder / FITTED / key)

    return write_new_folder(path, write_files)


def write_new_folder(path: Path, write_files: Callable[[Path], None]) -> Path:
    """Write a folder that appears whole or not at all, and replaces nothing."""
    path = path.expanduser().absolute()
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        with explain_faults(path.parent, "the path"), stage_folder(path.parent) as folder:
            write_files(folder)
            if publish(folder, path):
                return path
    raise UserError(f"{path} exists already. Choose a new folder, or remove that one.")


def check_stands_alone(runs: Collection[SavedRun]) -> None:
    """Refuse a run that could not predict in another process."""
    targets = [recipe.target for run in runs for b in run.branches for recipe in b.recipes]
    targets += [run.postprocessor["target"] for run in runs if run.postprocessor is not None]
    if names := [name.rpartition(".")[2] for name in targets if objects.is_object(name)]:
        raise UserError(
            f"Predicting needs {format_names(dict.fromkeys(names))}, which is in no module's file "
            "and so cannot be saved. Put it in one, import it from there, and train again."
        )

"""Generated files that stand in for a competition's real ones until the user has those."""

import zipfile
from pathlib import Path, PurePosixPath

from foldstack.cache.manifest import Manifest
from foldstack.cache.store import Entry, Store, digest, read_stamp
from foldstack.config.competition import Competition, StandIn
from foldstack.data.files import RawFile
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError
from foldstack.system.staging import publish, stage_folder

MARKER = "GENERATED.md"
MARKER_TEXT = "foldstack generated these files. A score on them is no evidence of quality.\n"
LABEL = "Generated stand-in data: its scores are no evidence of quality."


def default_folder(competition: Competition) -> Path:
    return Path("data", competition.name)


def is_empty(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())
    )


def is_generated(file: RawFile | None) -> bool:
    """Return whether the marker lies beside this file, in its folder or in its zip."""
    if file is None or not isinstance(source := file.content, Source):
        return False
    if source.member:
        with zipfile.ZipFile(source.path) as archive:
            if str(PurePosixPath(source.member).with_name(MARKER)) in archive.namelist():
                return True
    return source.path.with_name(MARKER).exists()


def generate_cached(competition: Competition, scale: float | None, output_dir: Path) -> Path:
    """Return the folder of the stand-in of this size, writing it unless all of it is cached."""
    stand_in = _require_stand_in(competition)
    key = digest(stand_in.recipe.key, scale or stand_in.scale)
    folder = output_dir / "features" / f"{competition.name}_demo" / f"stand_in_{key[:8]}"
    if not _is_whole(entry := Entry(folder, key)):
        with stage_folder(folder.parent) as staged:
            _write(stand_in, scale, staged)
            manifest = Manifest()
            for file in sorted(staged.iterdir()):
                manifest.add_file(file, "bytes", file.name)
            entry.take(staged, manifest)
        _is_whole(entry)  # The answer is stored, which spares the next command the reading.
    return folder


def _is_whole(entry: Entry) -> bool:
    """Check the checksums once for each version of the files, as a raw file is hashed once."""
    if not entry.exists():
        return False
    stamps = [read_stamp(file) for file in sorted(entry.path.iterdir())]
    store = Store(entry.path.parent)
    return bool(
        store.entry("file_checks", stamps, build=lambda: {"whole": entry.is_whole()})["whole"]
    )


def generate(competition: Competition, scale: float | None, folder: Path) -> None:
    """Write the stand-in into a folder of the user's, which is new or empty."""
    stand_in, is_new = _require_stand_in(competition), not folder.exists()
    # An empty folder may be a disk of its own, or the only place that the user may write to.
    with stage_folder(folder.resolve().parent if is_new else folder) as staged:
        _write(stand_in, scale, staged)
        if not (is_new and publish(staged, folder)):
            # The marker goes first, so that a kill leaves no generated files that pass for real.
            for file in sorted(staged.iterdir(), key=lambda file: file.name != MARKER):
                file.rename(folder / file.name)


def _write(stand_in: StandIn, scale: float | None, folder: Path) -> None:
    stand_in.recipe(folder, scale or stand_in.scale)
    (folder / MARKER).write_text(MARKER_TEXT, encoding="utf-8")


def explain_real_files(competition: Competition) -> str:
    folder = default_folder(competition).as_posix()
    advice = f"Put the real files in {folder}, or set data_dir to where they are."
    if not competition.kaggle:
        return advice
    return (
        f"{advice} Get them at https://www.kaggle.com/c/{competition.kaggle}/data, or with "
        f"competition={competition.name} step=download."
    )


def _require_stand_in(competition: Competition) -> StandIn:
    if competition.stand_in is None:
        raise UserError(f"{competition.name} has no stand-in data. Set data_dir to the real files.")
    return competition.stand_in


def require_empty(folder: Path, key: str) -> Path:
    if not is_empty(folder):
        raise UserError(f"{folder} already holds files. Set {key} to a new or empty folder.")
    return folder

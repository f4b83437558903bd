"""Where a competition's files are, and generated ones for when there are none yet."""

import zipfile
from pathlib import Path, PurePosixPath

from foldstack.competition import Competition, StandIn
from foldstack.errors import UserError
from foldstack.raw_files import Raw
from foldstack.store import digest, publish, staging
from foldstack.tables.sources import Source

MARKER = "GENERATED.md"
MARKER_TEXT = "foldstack generated these files. A score on them is no evidence of quality.\n"
LABEL = "Generated stand-in data: its scores are no evidence of quality."


def default_folder(competition: Competition) -> Path:
    return Path("data", competition.name)


def is_empty(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())
    )


def is_generated(file: Raw | None) -> bool:
    """Whether the marker lies beside this file, in its folder or in its zip."""
    if file is None or not isinstance(source := file.content, Source):
        return False
    if source.member:
        with zipfile.ZipFile(source.path) as archive:
            if str(PurePosixPath(source.member).with_name(MARKER)) in archive.namelist():
                return True
    return source.path.with_name(MARKER).exists()


def generated_folder(competition: Competition, scale: float | None, output_dir: Path) -> Path:
    """The stand-in of this size under `output_dir`, written if it is not there yet."""
    stand_in = _stand_in(competition)
    key = digest(stand_in.recipe.key, scale or stand_in.scale)
    folder = output_dir / "features" / f"{competition.name}_demo" / f"stand_in_{key[:8]}"
    if not (folder / MARKER).exists():
        generate(competition, scale, folder)
    return folder


def generate(competition: Competition, scale: float | None, folder: Path) -> None:
    stand_in = _stand_in(competition)
    with staging(folder.resolve().parent) as staged:
        stand_in.recipe(staged, scale or stand_in.scale)
        (staged / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
        if folder.exists() or not publish(staged, folder):
            # The folder is the user's own empty one, or another run has just written the same.
            for file in sorted(staged.iterdir(), key=lambda file: file.name == MARKER):
                if not (folder / file.name).exists():
                    file.rename(folder / file.name)


def how_to_get_real_files(competition: Competition) -> str:
    folder = default_folder(competition).as_posix()
    advice = f"Put the real files in {folder}, or set data_dir to where they are."
    if not competition.kaggle:
        return advice
    return (
        f"{advice} Get them at https://www.kaggle.com/c/{competition.kaggle}/data, or with "
        f"competition={competition.name} step=download."
    )


def _stand_in(competition: Competition) -> StandIn:
    if competition.stand_in is None:
        raise UserError(f"{competition.name} has no stand-in data. Set data_dir to the real files.")
    return competition.stand_in

"""Deciding which folder holds a competition's files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from foldstack.cache.store import Store
from foldstack.config.competition import Competition
from foldstack.data import stand_in
from foldstack.data.files import DataFolder
from foldstack.errors import UserError


@dataclass(frozen=True)
class DataLocation:
    """Where the files are, and whether they were generated.

    `is_temporary` means a stand-in in the cache, whose folder a saved run must not record.
    """

    data_dir: str | None
    is_generated: bool = False
    is_temporary: bool = False


def locate_data(
    competition: Competition,
    frames: Mapping[str, pl.DataFrame],
    output_dir: Path,
    demo_scale: float | None,
) -> DataLocation:
    """Use `data_dir` if it is given, or else the default folder, or else generated files."""
    default = stand_in.default_folder(competition)
    folder: Path | None
    if competition.data_dir is not None:
        folder = Path(competition.data_dir).expanduser()
        if not folder.exists():
            raise UserError(f"data_dir={folder} does not exist. Set it to the files' folder.")
    elif not stand_in.is_empty(default):
        folder = default
    elif "train" in frames:
        folder = None
    elif (train_file := Path(competition.train or "").expanduser()).is_file():
        folder = train_file.parent
    else:
        folder = stand_in.generate_cached(competition, demo_scale, output_dir)
    data_dir = str(folder.resolve()) if folder else None
    store = Store(output_dir / "features" / competition.name)
    train = DataFolder(in_folder(competition, data_dir), frames, store).find_main_file("train")
    is_generated = stand_in.is_generated(train)
    return DataLocation(data_dir, is_generated, is_generated and competition.data_dir is None)


def in_folder(competition: Competition, data_dir: str | None) -> Competition:
    return competition.model_copy(update={"data_dir": data_dir})

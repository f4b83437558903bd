import time

import numpy as np
import polars as pl
import pytest

from foldstack.commands.command import Command
from foldstack.commands.settings import read_settings
from foldstack.commands.side_tables import find_tables
from foldstack.commands.stages import build_features, load_data
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal


class Download:
    """A folder of files, as a competition publishes them."""

    def __init__(self, root):
        self.root, self.folder = root, root / "data"

    def write(self, **frames):
        for name, frame in frames.items():
            path = self.folder / f"{name.replace('__', '/')}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            pl.DataFrame(frame).write_csv(path)
        return self

    def command(self, step="all", **keys):
        competition = {"data_dir": str(self.folder), **keys}
        settings = read_settings(
            {"competition": competition, "step": step, "output_dir": str(self.root)}
        )
        return Command(settings, {}, Stopwatch(time.time()), Terminal())

    def find(self, **keys):
        """Return the competition's keys as YAML has them, and the reasons for unused files."""
        command = self.command(**keys)
        found = find_tables(command.open_folder(), command.settings)
        return {"tables": {}} | found.folder.competition.to_plain(), found.unused

    def build(self, **keys):
        """Return the training and test matrices as frames."""
        command = self.command(**keys)
        built = build_features(command, load_data(command))
        return [
            pl.DataFrame(
                {
                    column.name: matrix.loaded.values[:, place].astype(np.float64) + column.offset
                    for place, column in enumerate(matrix.columns)
                }
            )
            for matrix in (built.train, built.test)
            if matrix
        ]


@pytest.fixture
def download(tmp_path):
    return Download(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)

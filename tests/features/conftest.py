import time

import numpy as np
import polars as pl
import pytest

from foldstack.cache.source_code import allow_imports_from
from foldstack.commands.command import Command
from foldstack.commands.settings import read_settings
from foldstack.commands.stages import build_features, load_data
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal


@pytest.fixture
def prepared(tmp_path):
    """Build the features of frames, for a competition's keys. `code` is written to mine.py."""

    def build(frames, code=None, **competition):
        if code:
            (tmp_path / "mine.py").write_text(f"import polars as pl\n{code}")
        keys = {"id": "id", "target": "target", "name": "shop", **competition}
        settings = read_settings({"competition": keys, "output_dir": str(tmp_path), "threads": 1})
        used = {"train", "test", *keys.get("tables", frames)}
        frames = {name: frame for name, frame in frames.items() if name in used}
        command = Command(settings, frames, Stopwatch(time.time()), Terminal())
        with allow_imports_from(str(tmp_path)):
            return build_features(command, load_data(command))

    return build


@pytest.fixture
def features(prepared):
    """Build the features, and return the training matrix as a frame."""

    def build(*arguments, **competition):
        train = prepared(*arguments, **competition).train
        values = train.loaded.values.astype(np.float64)
        return pl.DataFrame({c.name: values[:, i] + c.offset for i, c in enumerate(train.columns)})

    return build

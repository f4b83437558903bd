"""Where the rows of the main table come from. This is the one interface that ranking enters by."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.loading import CompetitionData
from foldstack.stacking.stack import Stack
from foldstack.system.terminal import Terminal
from foldstack.training.predictions import Predictions
from foldstack.training.workspace import Workspace


@dataclass(frozen=True)
class ReportSection:
    """What a source adds to a run: `scores` for scores.json, and its part of the report.

    `findings` are pairs of a headline and its grounds. `render` returns the section's HTML.
    """

    scores: Mapping[str, Any]
    findings: Sequence[tuple[str, str]]
    render: Callable[[], str]


@dataclass(frozen=True)
class RowSource:
    """The usual source, in which the train and test files are the main table.

    A subclass makes the main table from other files, and names those in `table_names`.
    """

    table_names: ClassVar[tuple[str, ...]] = ()

    frames: Mapping[str, pl.DataFrame]
    workspace: Workspace
    terminal: Terminal

    def open_folder(self, competition: Competition) -> DataFolder:
        return DataFolder(competition, self.frames, self.workspace.features)

    def convert_new_file(
        self, file: RawFile, usual: DataFolder, newer: DataFolder | None
    ) -> RawFile:
        """Return the main table of a file to predict, which may have come in a `newer` folder."""
        return file

    def select_reference_tables(self, folder: DataFolder) -> dict[str, Table]:
        """Return the tables that a run must keep for `check_unchanged`."""
        return {}

    def check_unchanged(
        self, tables: Mapping[str, Table], competition: Competition, run_name: str
    ) -> None:
        """Refuse to predict if the main table would no longer be made as it was in training."""

    def name_utilities(self, competition: Competition) -> dict[float, str]:
        """Return a name for each value of a ranking's target, where the source has names."""
        return {}

    def study(
        self, data: CompetitionData, trained: Sequence[Predictions], stack: Stack, may_train: bool
    ) -> ReportSection | None:
        """Measure what is particular to this source, training more models only if allowed."""
        return None

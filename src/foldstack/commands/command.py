"""One command: its settings, and the folders, workspace and source of rows that they lead to."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.cache.memory_store import MemoryStore
from foldstack.cache.store import Store
from foldstack.commands.result import RowOrigins
from foldstack.commands.settings import Settings
from foldstack.config.competition import Competition
from foldstack.data.files import MAIN_FRAMES, DataFolder
from foldstack.data.location import DataLocation, in_folder, locate_data
from foldstack.errors import UserError
from foldstack.runs.catalogue import Catalogue
from foldstack.runs.folders import OutputFolders
from foldstack.runs.row_source import RowSource
from foldstack.serving.sources import choose_source
from foldstack.system.resources import usable_memory, usable_threads
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal
from foldstack.training.scheduler import Cluster, Scheduler
from foldstack.training.workspace import Workspace


@dataclass
class Command:
    """Each part is made when it is first used, so a step that reads no data looks for none."""

    settings: Settings
    frames: Mapping[str, pl.DataFrame]
    stopwatch: Stopwatch
    terminal: Terminal
    cleanup: ExitStack = field(default_factory=ExitStack)
    origins: RowOrigins = field(default_factory=RowOrigins)

    @property
    def output_dir(self) -> Path:
        return Path(self.settings.output_dir).expanduser()

    @property
    def memory(self) -> int:
        return self.settings.memory or usable_memory()

    @cached_property
    def location(self) -> DataLocation:
        settings = self.settings
        return locate_data(settings.competition, self.frames, self.output_dir, settings.demo.scale)

    @property
    def folders(self) -> OutputFolders:
        name = self.settings.competition.name
        return OutputFolders(self.output_dir, name, self.location.is_generated)

    @cached_property
    def workspace(self) -> Workspace:
        settings, stores = self.settings, (Store(self.folders.features), Store(self.folders.models))
        if settings.step == "predict":  # New rows are seldom predicted twice.
            stores = MemoryStore(cache=stores[0]), stores[1]
        threads, memory = settings.threads or usable_threads(), self.memory
        cluster = self._connect(settings.cluster, threads, memory) if settings.cluster else None
        scheduler = Scheduler(threads, memory, self.terminal.progress, cluster)
        return Workspace(*stores, scheduler, settings.seed)

    def open_source(self, competition: Competition) -> RowSource:
        return choose_source(competition)(self.frames, self.workspace, self.terminal)

    def open_folder(self) -> DataFolder:
        competition = in_folder(self.settings.competition, self.location.data_dir)
        source = self.open_source(competition)
        known = {*MAIN_FRAMES, *competition.tables, *source.table_names}
        if competition.logs and (unknown := self.frames.keys() - known):
            name = min(unknown)
            raise UserError(f"{competition.name} has no table {name}. Define it in its YAML.")
        return source.open_folder(competition)

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.output_dir, self.settings.competition)

    def with_settings(self, **changes: Any) -> "Command":
        """Return a copy that shares this command's data and workspace, whatever the changes."""
        changed = copy(self)
        changed.settings = self.settings.model_copy(update=changes)
        return changed

    def _connect(self, address: str, threads: int, memory: int) -> Cluster:
        if not find_spec("distributed"):
            raise UserError('cluster= needs Dask. Run: pip install "dask[distributed]"')
        from foldstack.training.cluster.connection import DaskCluster

        cluster = DaskCluster(address, threads, memory)
        self.cleanup.callback(cluster.close)
        self.terminal.say(
            "Cluster", f"{address}: {cluster.size} workers, {cluster.threads} threads"
        )
        return cluster

"""One command's surroundings: its settings, folders, stores and terminal."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.cache.store import Store
from foldstack.commands.settings import Settings
from foldstack.commands.with_logs import open_folder
from foldstack.config.competition import Competition
from foldstack.data import stand_in
from foldstack.data.files import DataFolder
from foldstack.errors import UserError
from foldstack.system.resources import peak_memory, usable_memory, usable_threads
from foldstack.system.terminal import Terminal
from foldstack.training.scheduler import Cluster, Scheduler
from foldstack.training.workspace import Workspace


@dataclass(frozen=True)
class Result:
    """What a step gives back. `scores` is scores.json, and `table` whatever else it printed."""

    folder: Path | None = None
    scores: dict[str, Any] = field(default_factory=dict)
    oof: Any = None
    submission: Any = None
    table: Any = None

    @property
    def score(self) -> float | None:
        """The stack's OOF score."""
        score: float | None = self.scores.get("stack", {}).get("oof")
        return score


@dataclass(frozen=True)
class Command:
    settings: Settings
    frames: Mapping[str, pl.DataFrame]
    started: float
    terminal: Terminal
    demo: bool = False
    on_stand_in: bool = False
    cleanup: ExitStack = field(default_factory=ExitStack)
    stages: dict[str, dict[str, float]] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record the time that a stage took, and the peak of memory by its end."""
        start = time.perf_counter()
        yield
        seconds = round(time.perf_counter() - start, 2)
        self.stages[name] = {"seconds": seconds, "peak_memory": peak_memory()}

    @property
    def competition(self) -> Competition:
        return self.settings.competition

    @property
    def output_dir(self) -> Path:
        return Path(self.settings.output_dir).expanduser()

    def folder(self, kind: str) -> Path:
        return self.output_dir / kind / f"{self.competition.name}{'_demo' if self.demo else ''}"

    @cached_property
    def workspace(self) -> Workspace:
        settings = self.settings
        threads, memory = settings.threads or usable_threads(), settings.memory or usable_memory()
        cluster = self._connect(settings.cluster, threads, memory) if settings.cluster else None
        scheduler = Scheduler(threads, memory, self.terminal.progress, cluster)
        stores = Store(self.folder("features")), Store(self.folder("models"))
        return Workspace(*stores, scheduler, settings.seed)

    @property
    def files(self) -> DataFolder:
        workspace = self.workspace
        threads = workspace.scheduler.threads
        return open_folder(
            self.competition, self.frames, workspace.features, threads, self.terminal
        )

    def with_settings(self, **changes: Any) -> "Command":
        """With the same workspace, so the changes must not concern that."""
        changed = replace(self, settings=self.settings.model_copy(update=changes))
        vars(changed)["workspace"] = self.workspace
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

    def with_data(self) -> "Command":
        """With `data_dir` decided: as given, the default folder, or generated files."""
        competition, default = self.competition, stand_in.default_folder(self.competition)
        folder: Path | None
        if competition.data_dir is not None:
            folder = Path(competition.data_dir).expanduser()
            if not folder.exists():
                raise UserError(f"data_dir={folder} does not exist. Set it to the files' folder.")
        elif not stand_in.is_empty(default):
            folder = default
        elif "train" in self.frames:
            folder = None
        elif (train_file := Path(competition.train or "").expanduser()).is_file():
            folder = train_file.parent
        else:
            scale = self.settings.demo.scale
            folder = stand_in.generated_folder(competition, scale, self.output_dir)
        located = competition.model_copy(update={"data_dir": folder and str(folder.resolve())})
        settings = self.settings.model_copy(update={"competition": located})
        train = DataFolder(located, self.frames, Store(self.folder("features"))).main_file("train")
        demo = self.demo or stand_in.is_generated(train)
        on_stand_in = demo and competition.data_dir is None
        return replace(self, settings=settings, demo=demo, on_stand_in=on_stand_in)

    def recorded(self, competition: Competition) -> Competition:
        """As a run saves it. A stand-in's folder is left out, since it is made again if needed."""
        return competition.model_copy(update={"data_dir": None} if self.on_stand_in else {})

    def recorded_settings(self, competition: Competition, **decided: Any) -> Settings:
        """For a run's config.yaml. It has no models unless they are `decided`."""
        recorded = {"competition": self.recorded(competition), "models": {}}
        return self.settings.model_copy(update=recorded | decided)

    def scores(self, **figures: Any) -> dict[str, Any]:
        """A run's scores.json: the step's figures, with what they are of and what they cost."""
        return {
            "competition": self.competition.name,
            "demo": self.demo,
            **figures,
            "stages": self.stages,
            "seconds": round(time.time() - self.started, 2),
            "peak_memory": peak_memory(),
        }

    def note_if_demo(self) -> None:
        if self.demo:
            advice = stand_in.how_to_get_real_files(self.competition)
            self.terminal.note(f"{stand_in.LABEL} {advice}")

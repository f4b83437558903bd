"""A saved run as an object that predicts in memory."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldstack.cache.memory_store import MemoryEntry, MemoryStore
from foldstack.cache.store import Entry
from foldstack.config.competition import ROWS, Competition
from foldstack.core.pandas_frames import is_pandas, to_polars
from foldstack.data.tables.names import strip_companion
from foldstack.errors import UserError, format_names, suggest
from foldstack.runs.folders import SCORES, RunFolder
from foldstack.runs.prediction import Prediction, StackPredictor
from foldstack.runs.provenance import MIXED
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import SavedRun, is_trained
from foldstack.runs.scores import RunScores
from foldstack.runs.several_targets import SavedTargets, open_targets, select_target
from foldstack.serving import outputs
from foldstack.serving.export import export_run
from foldstack.serving.rows import convert_tables, list_records, make_frame
from foldstack.serving.sources import choose_source
from foldstack.stacking.totals import scale_predictions
from foldstack.system.resources import usable_memory, usable_threads
from foldstack.system.terminal import QuietTerminal
from foldstack.training.scheduler import Scheduler
from foldstack.training.workspace import Workspace

if TYPE_CHECKING:
    from foldstack.scorecard.prediction import CardPredictor
    from foldstack.scorecard.saved import SavedCard

Tables = Mapping[str, Any] | None
# With these entries of the last call, side tables that have not changed are not read again.
KEPT_BETWEEN_CALLS = ("file_hashes", "headers", "tables", "joins")
# Python has one table of modules, so one call at a time may run a run's copy of the user's code.
_running_user_code = threading.RLock()


def load(run: str | PathLike[str], threads: int | None = None) -> "Predictor":
    """Read a run's folder into memory. This runs any of the user's code that it holds."""
    path = Path(run).expanduser()
    if not (path / SCORES).is_file():
        inside = sorted(file.parent.name for file in path.glob(f"*/{SCORES}"))
        hint = f" It holds {format_names(inside)}." if inside else ""
        raise UserError(
            f"{path} is no run's folder. Give one such as submissions/COMPETITION/RUN.{hint}"
        )
    folder = RunFolder(path)
    if not is_trained(path):
        origin = folder.scores.get("predicted_from")
        hint = f"Load {origin}, which predicted it." if origin else "Load a run that was trained."
        raise UserError(f"The run {folder.name} has no models. {hint}")
    return replace(Predictor.open(folder, held={}), threads=threads)


@dataclass(eq=False, repr=False)
class Predictor:
    """A saved stack or scorecard. It writes nothing, and threads may share it.

    Rows may be a pandas or polars frame, a dict, a list of dicts, an array with the `columns` in
    order, or a file's path. They need no id, and the results are in their order. `tables` maps
    side tables' names to frames, in place of the run's files. `allow` names columns that are to be
    used although they are unlike training's.
    """

    folder: RunFolder
    scores: RunScores
    runs: dict[str, SavedRun]
    targets: SavedTargets | None = None
    card: "SavedCard | None" = None
    held: dict[str, Entry] = field(default_factory=dict)
    threads: int | None = None

    def __post_init__(self) -> None:
        self._kept: dict[str, MemoryEntry] = {}
        self._parts: dict[str, StackPredictor | CardPredictor] = {}
        for target, run in self.runs.items():
            if self.card is None:
                self._parts[target] = StackPredictor(run, self.folder.name)
            else:
                from foldstack.scorecard import prediction

                self._parts[target] = prediction.CardPredictor(run, self.card, self.folder)

    @classmethod
    def open(cls, folder: RunFolder, held: dict[str, Entry] | None = None) -> "Predictor":
        """Open a run, whose models are read when needed, or else all at once into `held`."""
        _check_one_meaning(folder)
        targets, card = open_targets(folder) if "targets" in folder.scores else None, None
        names = targets.learned if targets else [str(folder.data_set["target"])]
        runs = {target: select_target(folder, target).open(held) for target in names}
        if "scorecard" in folder.scores:
            from foldstack.scorecard.saved import SavedCard

            card = SavedCard.open(folder.path)
        return cls(folder, folder.scores, runs, targets, card, held or {})

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the loaded models, which hold locks."""
        saved = self.folder, self.scores, self.runs, self.targets, self.card, self.held
        return Predictor, (*saved, self.threads)

    def __repr__(self) -> str:
        kind, score = "scorecard" if self.card else "stack", self.scores["stack"]["oof"]
        shown = "" if score is None else f", OOF {self.scores['metric']} {score:.5g}"
        return f"<foldstack {kind} {self.folder.name} for {format_names(self.runs)}{shown}>"

    @cached_property
    def competition(self) -> Competition:
        return self._first.branches[0].plan.competition

    @cached_property
    def columns(self) -> list[str]:
        """The training file's columns, without the ids, the labels and the weight."""
        schema, competition = self._first.branches[0].plan.schemas[ROWS], self.competition
        roles = competition.unused(())
        return [name for name in schema if name not in roles and strip_companion(name) == name]

    @cached_property
    def classes_(self) -> np.ndarray:
        """The classes in the order of `predict_proba`. Of two, the positive one is the second."""
        return self._classes[next(iter(self.runs))]

    def predict(self, rows: Any, tables: Tables = None, allow: Sequence[str] = ()) -> np.ndarray:
        """Return each row's class, amount or ranking score, in a column for each of several."""
        by_target = (
            self.scores["targets"] if self.targets else dict.fromkeys(self.runs, self.scores)
        )
        decided = {
            target: outputs.decide(
                values, self.runs[target], by_target[target], self._classes[target]
            )
            for target, values in self._predict_values(rows, tables, allow).items()
        }
        return outputs.join_targets(decided, self.targets)

    def predict_proba(
        self, rows: Any, tables: Tables = None, allow: Sequence[str] = ()
    ) -> np.ndarray:
        """Return rows by `classes_`, or with several targets, each one's positive probability."""
        for target, run in self.runs.items():
            if (kind := run.stack.model.task.kind) == "regression":
                raise UserError(f"{target} is an amount, with no probabilities. Use predict.")
            if self.targets and kind != "binary":
                raise UserError(f"{target} has many classes, and is not alone. Use predict.")
        predicted = self._predict_values(rows, tables, allow)
        if self.targets:
            positive = {target: values[:, 0] for target, values in predicted.items()}
            return outputs.join_targets(positive, self.targets)
        return outputs.to_probabilities(*predicted.values())

    def predict_points(
        self, rows: Any, tables: Tables = None, allow: Sequence[str] = ()
    ) -> np.ndarray:
        """Return a scorecard's total points for each row."""
        part = next(iter(self._parts.values()))
        if isinstance(part, StackPredictor):
            raise UserError(f"The run {self.folder.name} is no scorecard. Use predict.")
        records = None if tables else list_records(rows, self.columns)
        if records and (points := part.score_familiar(records)) is not None:
            return points
        with self._open_rows(rows, tables, allow) as (given, source):
            return part.saved.card.score(part.score_file(given, source, False)[1].positions)

    def contributions(self, rows: Any, tables: Tables = None, allow: Sequence[str] = ()) -> Any:
        """Return a frame of what each column adds to each row's log odds, or to its amount.

        With the column `(base)`, a row adds up to its prediction.
        """
        with self._open_rows(rows, tables, allow) as (given, source):
            frame = self.explain_file(given, source)
        return frame.to_pandas().set_axis(rows.index) if is_pandas(rows) else frame

    def explain_file(self, given: Competition, source: RowSource) -> pl.DataFrame:
        if self.targets:
            raise UserError("A run of several targets has no contributions. Train the one alone.")
        return next(iter(self._parts.values())).explain_file(given, source)

    def make_submission(self, rows: Any, tables: Tables = None, allow: Sequence[str] = ()) -> Any:
        """Return the frame that `step=predict` writes, for which the rows need their ids."""
        with self._open_rows(rows, tables, allow) as (given, source):
            predictions = self.predict_file(given, source, has_ids=True)
        filled = {target: each.submission for target, each in predictions.items()}
        frame = self.targets.join_submissions(filled) if self.targets else filled.popitem()[1]
        return frame.to_pandas() if is_pandas(rows) else frame

    def export(self, path: str | PathLike[str], keep_rows: bool = False) -> Path:
        """Write a folder for `load` that predicts the same, with no training row, id or label.

        A model that predicts from stored rows is refused, unless they may be kept.
        """
        return export_run(self.runs, self.scores, self.targets, self.card, Path(path), keep_rows)

    def predict_file(
        self, given: Competition, source: RowSource, has_ids: bool
    ) -> dict[str, Prediction]:
        """Predict each target for the `test` that `given` names, or that the `source` holds."""
        predictions = {n: p.predict_file(given, source, has_ids) for n, p in self._parts.items()}
        if not (self.targets and self.targets.total):
            return predictions
        for target, values in self._scale({n: p.values for n, p in predictions.items()}).items():
            filled = predictions[target].submission
            if has_ids:
                filled = filled.with_columns(pl.Series(self.targets.outputs[target], values[:, 0]))
            predictions[target] = replace(predictions[target], values=values, submission=filled)
        return predictions

    @property
    def _first(self) -> SavedRun:
        return next(iter(self.runs.values()))

    @cached_property
    def _classes(self) -> dict[str, np.ndarray]:
        return {target: outputs.type_classes(run) for target, run in self.runs.items()}

    def _predict_values(
        self, rows: Any, tables: Tables, allow: Sequence[str]
    ) -> dict[str, np.ndarray]:
        if not tables and (records := list_records(rows, self.columns)):
            found = {target: part.predict_familiar(records) for target, part in self._parts.items()}
            if len(known := {t: v for t, v in found.items() if v is not None}) == len(found):
                return self._scale(known)
        with self._open_rows(rows, tables, allow) as (given, source):
            return {name: p.values for name, p in self.predict_file(given, source, False).items()}

    def _scale(self, predicted: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Scale several targets' predictions to their total, if they have one."""
        if not (self.targets and self.targets.total):
            return predicted
        factors = self.targets.total.compute_factors(np.hstack(list(predicted.values())))
        return {
            target: scale_predictions(values, factors, self.runs[target].stack.model.task)
            for target, values in predicted.items()
        }

    @contextmanager
    def _open_rows(
        self, rows: Any, tables: Tables, allow: Sequence[str]
    ) -> Iterator[tuple[Competition, RowSource]]:
        frames, kind = convert_tables(tables), choose_source(self.competition)
        self.check_tables(frames, has_folder=isinstance(rows, str | PathLike))
        keys: dict[str, Any] = {"allow": allow}
        if isinstance(rows, str | PathLike):
            keys["test"] = str(rows)
        else:
            frames["test"] = to_polars("test", make_frame(rows, self.columns))
        store, scheduler = MemoryStore(self._kept), self._scheduler
        source = kind(frames, Workspace(store, store, scheduler), QuietTerminal())
        try:
            with _running_user_code if self._has_user_code else nullcontext():
                yield Competition.model_validate(keys), source
            if self.competition.tables or self.competition.logs:
                self._kept = store.keep(KEPT_BETWEEN_CALLS)
        finally:
            store.clear()

    def check_tables(self, given: Collection[str], has_folder: bool = True) -> None:
        """Refuse frames that the run has no use for, and the lack of one that it was given."""
        plans = [branch.plan for run in self.runs.values() for branch in run.branches]
        specs = {name: spec for plan in plans for name, spec in plan.competition.tables.items()}
        of_source = choose_source(self.competition).table_names
        known = [*specs, *(spec.file for spec in specs.values()), *of_source]
        if unknown := [name for name in given if name not in known]:
            hint = suggest(unknown[0], dict.fromkeys(known)) if known else "Leave out tables."
            raise UserError(f"The run {self.folder.name} has no table {unknown[0]}. {hint}")
        emptied = {name for plan in plans for name in plan.emptied}
        lacking = [n for n, t in specs.items() if {n, t.file}.isdisjoint({*given, *emptied})]
        if lacking and not (self.competition.data_dir or has_folder):
            raise UserError(
                f"The run {self.folder.name} needs {format_names(lacking)} too. Give "
                f"tables={{{lacking[0]!r}: FRAME}}."
            )

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self.threads or usable_threads(), usable_memory())

    @cached_property
    def _has_user_code(self) -> bool:
        return any(
            run.postprocessor is not None or any(branch.has_user_code for branch in run.branches)
            for run in self.runs.values()
        )


def _check_one_meaning(trained: RunFolder) -> None:
    digests = trained.provenance["train"] if trained.provenance else {}
    if mixed := [name for name, value in digests.items() if value == MIXED]:
        raise UserError(
            f"The run {trained.name} stacks runs that were given different values of "
            f"{format_names(mixed)}, so no one file suits them all. Train each with its own "
            "version of the new rows as test, and stack those runs."
        )

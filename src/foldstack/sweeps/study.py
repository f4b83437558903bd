"""A sweep's finished trials, kept as an Optuna study in SQLite.

A trial is stored only once it has ended, and in order. So an interrupted sweep leaves nothing
half written: its unfinished trials are proposed again, and find their finished folds in the cache.
"""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna import distributions
from optuna.exceptions import StorageInternalError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy import URL, text
from sqlalchemy.exc import DatabaseError

from foldstack.config.sweep import Dimension
from foldstack.errors import UserError, check_format
from foldstack.learners.search_space import Space
from foldstack.runs.run_file import Record
from foldstack.system.faults import find_disk_fault

FORMAT_VERSION = 1
NAME = "foldstack"
State = Literal["complete", "pruned", "failed"]
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
DIRECTIONS = {1: StudyDirection.MAXIMIZE, -1: StudyDirection.MINIMIZE}
Params = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One set of parameters, and its scores.

    `previews` are the running means of its first folds' scores. `oof` is its score on all rows,
    `seen` on those that guide the search, and `unseen` on those that are held out from it.
    """

    number: int
    params: Params
    state: State
    previews: list[float] = field(default_factory=list)
    oof: float | None = None
    seen: float | None = None
    unseen: float | None = None
    reason: str | None = None
    seconds: float = 0


class TrialRecord(Record):
    """The stored form of a trial. Every name here is a promise to studies that users have saved."""

    number: int
    params: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    previews: list[float]
    oof: float | None
    seen: float | None
    unseen: float | None
    reason: str | None
    seconds: float


def to_distribution(dimension: Dimension) -> distributions.BaseDistribution:
    low, high = dimension.low, dimension.high
    if low is None or high is None:
        choices = dict.fromkeys(map(_to_choice, dimension.choices))
        return distributions.CategoricalDistribution(list(choices))
    if isinstance(low, int) and isinstance(high, int):
        return distributions.IntDistribution(low, high, log=dimension.log)
    return distributions.FloatDistribution(low, high, log=dimension.log)


def _to_choice(value: Any) -> Any:
    """Turn a list or a dict into JSON, since Optuna's choices must be scalars."""
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def from_optuna(params: Params, space: Space) -> Params:
    return {
        name: next((c for c in space[name].choices if _to_choice(c) == value), value)
        for name, value in params.items()
    }


def to_optuna(trial: Trial, space: Space, value: float | None, **more: Any) -> FrozenTrial:
    return create_trial(
        state=STATES[trial.state],
        value=value,
        params={name: _to_choice(chosen) for name, chosen in trial.params.items()},
        distributions={name: to_distribution(space[name]) for name in trial.params},
        intermediate_values=dict(enumerate(trial.previews)),
        **more,
    )


class Study:
    def __init__(self, file: Path, space: Space, higher_is_better: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.file, self.space, self.sign = file, space, 1 if higher_is_better else -1
        url = URL.create("sqlite", database=str(file)).render_as_string()
        try:
            self._storage = optuna.storages.RDBStorage(url, skip_compatibility_check=True)
            with ExitStack() as on_failure:
                # Windows would not let the user remove a file that a notebook holds open.
                on_failure.callback(self.close)
                self._check_tables()
                self._open()
                # A failed search starts again, since its cause, such as a bad install, may be gone.
                if self.trials and self.has_failed():
                    optuna.delete_study(study_name=NAME, storage=self._storage)
                    self._open()
                on_failure.pop_all()
        except (DatabaseError, StorageInternalError, ValueError, KeyError) as error:
            if find_disk_fault(error):
                raise
            raise UserError(
                f"{file} cannot be opened: {getattr(error, 'orig', 'it is damaged')}. "
                "Restore it, or remove it to start again."
            ) from None

    def _check_tables(self) -> None:
        """Check that the file is whole, and upgrade Optuna's tables to its present schema."""
        storage = self._storage
        # SQLite would read the lost end of its last page as zeros.
        with storage.engine.connect() as connection:
            if self.file.stat().st_size % connection.scalar(text("PRAGMA page_size")):
                raise ValueError("cut short")
        if (version := storage.get_current_version()) != storage.get_head_version():
            if version not in storage.get_all_versions():
                raise UserError(f"{self.file} was saved by a newer Optuna. Upgrade optuna.")
            storage.upgrade()

    def _open(self) -> None:
        direction = DIRECTIONS[self.sign]
        self._study = optuna.create_study(
            storage=self._storage, study_name=NAME, direction=direction, load_if_exists=True
        )
        if "format" not in self._study.user_attrs:
            self._study.set_user_attr("format", FORMAT_VERSION)
        check_format(self._study.user_attrs["format"], FORMAT_VERSION, self.file)
        stored = (trial.user_attrs["trial"] for trial in self._study.get_trials(deepcopy=False))
        self.trials = [Trial(**dict(TrialRecord.model_validate(plain))) for plain in stored]

    def add(self, trial: Trial) -> None:
        assert trial.number == len(self.trials)
        attributes = {"trial": TrialRecord.model_validate(trial, from_attributes=True).model_dump()}
        self._study.add_trial(to_optuna(trial, self.space, trial.oof, user_attrs=attributes))
        self.trials.append(trial)

    def rank_trials(self) -> list[Trial]:
        """Return the complete trials, best first."""
        complete = [trial for trial in self.trials if trial.oof is not None]
        return sorted(complete, key=lambda trial: -self.sign * (trial.oof or 0))

    def has_failed(self) -> bool:
        """Return whether no trial is complete, or all but the defaults failed."""
        searched = self.trials[1:] or self.trials
        return all(trial.state == "failed" for trial in searched) or not self.rank_trials()

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

"""What a learner is given and what it must do. docs/new_learner.md has an example."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggest
from foldstack.learners.search_space import Space

Device = Literal["cpu", "cuda"]


class OutOfTime(Exception):
    """The deadline passed, so the unfinished fit is thrown away."""


class FitFailed(Exception):
    """A library could not fit these rows, although other models may."""


@dataclass
class TimeLimit:
    """The time at which an early-stopping fit must end and keep the rounds that it has."""

    ends_at: float = math.inf
    was_reached: bool = False

    def is_reached(self) -> bool:
        self.was_reached = time.time() > self.ends_at
        return self.was_reached


@dataclass(frozen=True)
class Shape:
    """The size of a problem, on which defaults and costs depend.

    `hurry` trades accuracy for about that many times the speed. `path` says how much there is to
    learn: a booster's best number of rounds times its learning rate. `balance` is the rarest
    class's share of the rows over an even share. `terms` is the mean number in a row's free text.
    """

    task: Task
    rows: int
    width: int
    hurry: float = 1
    path: float = 10
    balance: float = 1
    terms: float = 0


@dataclass(frozen=True)
class Context:
    """The circumstances of a fit, which is abandoned at `deadline`.

    `rows` counts the whole training file, so that defaults are the same in every split.
    """

    rows: int
    seed: int = 0
    threads: int = 1
    hurry: float = 1
    deadline: float | None = None
    time_limit: TimeLimit = field(default_factory=TimeLimit)
    device: Device = "cpu"
    balance: float = 1

    def check_clock(self) -> None:
        if self.deadline is not None and time.time() > self.deadline:
            raise OutOfTime


@dataclass(frozen=True)
class Job:
    """One fit, for exactly `rounds` or with early stopping on `watched`, the eval set.

    A learner gets it after its `samplers` have been applied. Jobs with the same `rows_key` have the
    same rows and labels, so they may share what is built from those.
    """

    rows: View
    labels: Labels
    context: Context
    rounds: int | None = None
    watched: tuple[View, Labels] | None = None
    samplers: tuple[Any, ...] = ()
    rows_key: str | None = None

    @property
    def shape(self) -> Shape:
        task, context, width = self.labels.task, self.context, len(self.rows.columns)
        return Shape(task, context.rows, width, context.hurry, balance=context.balance)


@dataclass
class Curve:
    """The eval set's loss after each round, which says when to stop.

    A round improves on the best only if its loss is lower by more than `min_delta`. A time limit
    leaves it at least `min_rounds`.
    """

    patience: float
    context: Context
    losses: list[float] = field(default_factory=list)
    best: int = 0
    min_delta: float = 0
    min_rounds: int = 0

    def is_done_after(self, loss: float) -> bool:
        self.losses.append(loss)
        if loss < self.losses[self.best] - self.min_delta:
            self.best = len(self.losses) - 1
        has_stalled = len(self.losses) - 1 - self.best >= self.patience
        may_be_cut = len(self.losses) >= self.min_rounds
        return has_stalled or (may_be_cut and self.context.time_limit.is_reached())


class Learner:
    """An adapter for one kind of model, which holds its parameters and no fitted state.

    Only `fit` and `predict` have no default. A job gives the same model on any number of threads.
    """

    # An error from one of these libraries leaves the model out, and the run goes on.
    libraries: tuple[str, ...] = ()
    search_space: Space = {}
    cpu_only_params: tuple[str, ...] = ()
    # The rows times bytes of saved model that `contributions` explains in half a second, if any.
    contribution_budget: float = 0
    # Only then does the matrix keep the file's own columns, for `rows.read_raw()`.
    reads_raw: bool = False
    # A model that predicts from stored training rows is exported only if the user allows it.
    keeps_rows: bool = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A subclass may take other parameters, so it does not inherit a search space.
        cls.search_space = vars(cls).get("search_space", {})

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = {name: value for name, value in (params or {}).items() if value is not None}

    def fit(self, job: Job) -> tuple[Any, list[float]]:
        """Return the model, and the eval set's loss after each round."""
        raise UserError("A learner needs a fit method. Add one.")

    def predict(self, model: Any, rows: View, task: Task, threads: int) -> np.ndarray:
        """Return probabilities or values, as rows by `task.outputs`."""
        raise UserError("A learner needs a predict method. Add one.")

    def save(self, model: Any) -> Artifacts:
        """Return the model as named arrays, bytes and JSON values, which by default it is."""
        return dict(model)

    def load(self, artifacts: Artifacts) -> Any:
        return artifacts

    def load_to_predict(self, artifacts: Artifacts) -> Any:
        """Return the model for `predict` alone, which may have a quicker form than `load` gives."""
        return self.load(artifacts)

    def importance(self, model: Any, width: int) -> np.ndarray:
        """Return a non-negative number for each column."""
        return np.zeros(width)

    def contributions(self, model: Any, rows: View, threads: int) -> np.ndarray:
        """Return SHAP values, as rows by outputs by columns, with the base value last."""
        raise UserError("A learner with a contribution_budget needs a contributions method.")

    def main_names(self) -> dict[str, str]:
        """Map each spelling of a parameter to its main name. With none, any name is accepted."""
        return {}

    def pin_params(self, task: Task) -> dict[str, Any]:
        """Return further parameters that identify the files it reads, so that keys cover them."""
        return {}

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """Return parameters under which predictions rise (1) or fall (-1) with these features.

        None means that it cannot promise that. A subclass does not inherit the promise.
        """
        return None

    def finds_gpu(self) -> bool:
        """Return whether fits will use a GPU, or raise a UserError that says why they cannot."""
        return False

    def memory(self, shape: Shape) -> int:
        """Estimate the bytes that a fit needs beyond the shared matrix."""
        return 32 * shape.rows * shape.width

    def seconds(self, shape: Shape) -> float:
        """Estimate one fit on one core. A time budget corrects this by what it measures."""
        return 0.01 + 1e-7 * shape.rows * shape.width


class RoundLearner(Learner):
    """A learner that improves round by round, so other folds choose how many a fold keeps."""

    def can_trim(self) -> bool:
        """Return False if later rounds change earlier ones, so that a fold must be fitted anew."""
        return True

    def trim(self, model: Any, rounds: int) -> Any:
        """Return the model that a fit of this many rounds gives."""
        raise UserError("A RoundLearner needs a trim method. Add one.")

    def stretched(self, rounds: int, factor: float) -> int:
        """Return the rounds to use with `factor` times as many rows."""
        return rounds


def checked_params(
    library: str, params: Mapping[str, Any], names: Mapping[str, str], reserved: Collection[str]
) -> dict[str, Any]:
    """Return the parameters under their main names, to which `names` maps every spelling."""
    for name in params:
        if name not in names:
            raise UserError(f"{library} has no parameter {name}. {suggest(name, names)}")
        if names[name] in reserved:
            raise UserError(f"foldstack sets {library}'s {name} itself. Remove it from params.")
    return {names[name]: value for name, value in params.items() if value is not None}

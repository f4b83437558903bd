"""What a learner is given and what it must do."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggestion

Device = Literal["cpu", "cuda"]


class OutOfTime(Exception):
    """The deadline passed. What was fitted so far is not the full fit, so it is not kept."""


class FitFailed(Exception):
    """A library could not fit these rows. Other models may."""


@dataclass
class Alarm:
    """When a scout must stop and keep the rounds that it has, and whether it had to."""

    at: float = math.inf
    rang: bool = False

    def rings(self) -> bool:
        self.rang = time.time() > self.at
        return self.rang


@dataclass(frozen=True)
class Shape:
    """What defaults and costs depend on.

    `hurry` trades accuracy for about that many times the speed. `path` says how much there is to
    learn: a booster's best number of rounds times its learning rate. `balance` is the rarest
    class's share of the rows over an even share.
    """

    task: Task
    rows: int
    width: int
    hurry: float = 1
    path: float = 10
    balance: float = 1


@dataclass(frozen=True)
class Context:
    """`rows` counts the whole training file, so that defaults are the same in every split.

    At `deadline` a fit is abandoned.
    """

    rows: int
    seed: int = 0
    threads: int = 1
    hurry: float = 1
    deadline: float | None = None
    alarm: Alarm = field(default_factory=Alarm)
    device: Device = "cpu"
    balance: float = 1

    def check_clock(self) -> None:
        if self.deadline is not None and time.time() > self.deadline:
            raise OutOfTime


@dataclass(frozen=True)
class Job:
    """One fit: for exactly `rounds`, or until the loss on `watched` rows stops falling.

    A learner gets it after its `samplers` have been applied. Jobs with the same `rows_key`
    have the same rows and labels, so they may share what is made from those.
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
    """The watched loss after each round, which says when to stop."""

    patience: int
    context: Context
    losses: list[float] = field(default_factory=list)
    best: int = 0

    def is_done_after(self, loss: float) -> bool:
        self.losses.append(loss)
        if loss < self.losses[self.best]:
            self.best = len(self.losses) - 1
        has_stalled = len(self.losses) - 1 - self.best >= self.patience
        return has_stalled or self.context.alarm.rings()


class Learner(Protocol):
    """An adapter for one library. It holds parameters only; `model` is the library's own object.

    The same job gives the same model on any number of threads. One that can use a GPU has
    `finds_gpu()`, which says whether it will, or raises a UserError that says why it cannot.
    """

    def fit(self, job: Job) -> tuple[Any, list[float]]:
        """The model, and the watched loss after each round."""

    def predict(self, model: Any, rows: View, task: Task, threads: int) -> np.ndarray:
        """Rows by `task.outputs`: probabilities or values."""

    def importance(self, model: Any, width: int) -> np.ndarray:
        """A non-negative number for each column."""

    def save(self, model: Any) -> Artifacts: ...

    def load(self, parts: Artifacts) -> Any: ...

    def memory(self, shape: Shape) -> int:
        """The bytes that a fit needs beyond the shared matrix."""

    def seconds(self, shape: Shape) -> float:
        """A rough cost of one fit on one core. A time budget corrects it by what it measures."""


class RoundLearner(Learner, Protocol):
    """A learner that improves round by round; other folds choose how many rounds a fold keeps."""

    def trim(self, model: Any, rounds: int) -> Any:
        """The model that a fit of this many rounds gives."""

    def stretched(self, rounds: int, factor: float) -> int:
        """The rounds to use with `factor` times as many rows."""


def checked_params(
    library: str, params: Mapping[str, Any], names: Mapping[str, str], reserved: Collection[str]
) -> dict[str, Any]:
    """Parameters under their main names. `names` maps every accepted spelling to the main one."""
    for name in params:
        if name not in names:
            raise UserError(f"{library} has no parameter {name}. {suggestion(name, names)}")
        if names[name] in reserved:
            raise UserError(f"foldstack sets {library}'s {name} itself. Remove it from params.")
    return {names[name]: value for name, value in params.items() if value is not None}

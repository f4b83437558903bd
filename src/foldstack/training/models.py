"""A model as configured, and as fitted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from foldstack.labels import Task
from foldstack.matrix import Column, Matrix, stored_columns
from foldstack.recipe import Recipe
from foldstack.store import Entry, digest

HURRY_BEFORE_THINNING = 2
FEWEST_THINNED_ROWS = 50_000


@dataclass(frozen=True)
class Model:
    """A learner, the fold steps that feed it, and the loss and scale that it trains on.

    `rounds` fixes each split's number of rounds, by the split's name, in place of the scouts.
    """

    name: str
    learner: Recipe
    task: Task
    steps: dict[str, Recipe] = field(default_factory=dict)
    seed: int = 0
    hurry: float = 1.0
    rounds: dict[str, int] = field(default_factory=dict)

    def thinning(self, rows: int) -> float:
        """How much of its hurry comes from training on fewer rows; the learner finds the rest."""
        return max(1, min(self.hurry / HURRY_BEFORE_THINNING, rows / FEWEST_THINNED_ROWS))

    @cached_property
    def key(self) -> str:
        steps = [(name, step.key) for name, step in self.steps.items()]
        return digest(self.learner.key, repr(self.task), steps, self.seed, float(self.hurry))


@dataclass(frozen=True)
class Member:
    """A model fitted on one split, with its fitted fold steps in the model's order."""

    model: Entry
    steps: tuple[Entry, ...]


@dataclass(frozen=True)
class Fitted:
    """All that predicting needs. The members' predictions are averaged."""

    model: Model
    members: tuple[Member, ...]


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix known by its key, and read only if some unit has to run."""

    main: Entry
    details: dict[str, Entry] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest(self.main.key, {name: entry.key for name, entry in self.details.items()})

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return stored_columns(self.main)

    @cached_property
    def loaded(self) -> Matrix:
        details = {name: Matrix.from_parts(entry) for name, entry in self.details.items()}
        return Matrix.from_parts(self.main, details)


def kept_parts(entry: Entry) -> dict[str, Any]:
    """An entry's contents, read for a unit that may run on another machine."""
    return {name: entry[name] for name in entry if not name.startswith("_")}

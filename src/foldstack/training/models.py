"""A model as configured, and as fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Entry, digest
from foldstack.core.labels import Task
from foldstack.learners.contract import Device

HURRY_BEFORE_THINNING = 2
FEWEST_THINNED_ROWS = 50_000
Item = TypeVar("Item")


@dataclass(frozen=True)
class Model:
    """A learner, the fold steps that feed it, and the loss and scale that it trains on.

    `rounds` fixes each split's number of rounds, by the split's name, in place of the scouts.
    `samplers` change the rows that each fit trains on.
    """

    name: str
    learner: Recipe
    task: Task
    steps: dict[str, Recipe] = field(default_factory=dict)
    seed: int = 0
    hurry: float = 1.0
    rounds: dict[str, int] = field(default_factory=dict)
    samplers: dict[str, Recipe] = field(default_factory=dict)
    device: Device = "cpu"

    def thinning(self, rows: int) -> float:
        """How much of its hurry comes from training on fewer rows; the learner finds the rest."""
        return max(1, min(self.hurry / HURRY_BEFORE_THINNING, rows / FEWEST_THINNED_ROWS))

    @cached_property
    def key(self) -> str:
        return digest(self.learner.key, self.rows_key, self.device)

    @cached_property
    def rows_key(self) -> str:
        """Of all that decides what the learner is given."""
        steps = [(name, step.key) for name, step in (self.steps | self.samplers).items()]
        return digest(repr(self.task), steps, self.seed, float(self.hurry))

    @cached_property
    def feeders(self) -> tuple[int, ...]:
        """For each step, how many of the first steps it sees the columns of."""
        counts, seen = [], 0
        for index, recipe in enumerate(self.steps.values()):
            reshapes = getattr(recipe(), "reshapes", False)
            counts.append(index if reshapes else seen)
            seen = index + 1 if reshapes else seen
        return tuple(counts)

    def waves(self, by_split: Collection[Sequence[Item]]) -> list[list[Item]]:
        """Each split has an item for each step. Those of one wave need only earlier waves."""
        steps = list(enumerate(self.feeders))
        return [
            [items[index] for items in by_split for index, fed in steps if fed == wave]
            for wave in sorted(set(self.feeders))
        ]


@dataclass(frozen=True)
class FoldModel:
    """A model fitted on one split, with its fitted fold steps in the model's order."""

    model: Entry
    steps: tuple[Entry, ...]


@dataclass(frozen=True)
class FittedModel:
    """All that predicting needs. The members' predictions are averaged."""

    model: Model
    members: tuple[FoldModel, ...]


def read_artifacts(entry: Entry) -> dict[str, Any]:
    """An entry's contents, read for a unit that may run on another machine."""
    return {name: entry[name] for name in entry if not name.startswith("_")}

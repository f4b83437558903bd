"""A model as configured, and as fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Entry, digest
from foldstack.core.labels import Task
from foldstack.learners.contract import Device, Learner
from foldstack.learners.discovery import fill_defaults
from foldstack.training.fold_fit import FoldFit

MAX_HURRY_ON_ALL_ROWS = 2
# A subsample keeps this many rows, or fewer of a wide table, down to the second number.
MIN_SUBSAMPLE_ROWS, MIN_WIDE_SUBSAMPLE_ROWS, MIN_SUBSAMPLE_CELLS = 50_000, 2_000, 5e6
# With more rows, the last fifth of them adds too little to be worth another fit.
MAX_REFITTED_ROWS = 100_000
Item = TypeVar("Item")


@dataclass(frozen=True)
class Model:
    """A learner, the fold steps that feed it, and the loss and scale that it trains on.

    `rounds` fixes each split's number of rounds, by the split's name, in place of early stopping.
    `samplers` change the rows that each fit trains on. `seeds` counts the seeds that are averaged,
    from `seed` upwards; it is in no key, so the first seed's fits serve any number. With `refit`,
    a fit on all rows joins the folds' fits in predicting new rows.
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
    seeds: int = 1
    refit: bool = False

    def create_learner(self) -> Learner:
        return fill_defaults(self.learner())

    @property
    def recipes(self) -> tuple[Recipe, ...]:
        """The learner and the fold steps, which are all that predicting runs."""
        return self.learner, *self.steps.values()

    @property
    def keeps_rows(self) -> bool:
        """Whether its learner or a step predicts from training rows that it stores."""
        return any(getattr(recipe(), "keeps_rows", False) for recipe in self.recipes)

    def choose_subsample_factor(self, rows: int, width: int) -> float:
        """Return how much of the hurry comes from fewer rows; the learner finds the rest."""
        least = min(MIN_SUBSAMPLE_ROWS, max(MIN_WIDE_SUBSAMPLE_ROWS, MIN_SUBSAMPLE_CELLS / width))
        return max(1, min(self.hurry / MAX_HURRY_ON_ALL_ROWS, rows / least))

    def is_refitted(self, rows: int) -> bool:
        return self.refit and self.hurry == 1 and rows <= MAX_REFITTED_ROWS

    @cached_property
    def key(self) -> str:
        return digest(self.learner.key, self.rows_key, self.device)

    @cached_property
    def rows_key(self) -> str:
        """A key for all that decides which rows and columns the learner gets."""
        steps = [(name, step.key) for name, step in (self.steps | self.samplers).items()]
        return digest(repr(self.task), steps, self.seed, float(self.hurry))

    @cached_property
    def visible_step_counts(self) -> tuple[int, ...]:
        """The number of leading steps whose columns each step sees."""
        counts, seen = [], 0
        for index, recipe in enumerate(self.steps.values()):
            reshapes = getattr(recipe(), "reshapes", False)
            counts.append(index if reshapes else seen)
            seen = index + 1 if reshapes else seen
        return tuple(counts)

    def group_in_waves(self, by_split: Collection[Sequence[Item]]) -> list[list[Item]]:
        """Group the splits' items, one for each step, so that a wave needs only earlier ones."""
        steps = list(enumerate(self.visible_step_counts))
        return [
            [items[index] for items in by_split for index, visible in steps if visible == wave]
            for wave in sorted(set(self.visible_step_counts))
        ]


@dataclass(frozen=True)
class FoldModel:
    """A model fitted on one split, with its fitted fold steps in the model's order."""

    model: Entry
    steps: tuple[Entry, ...]

    @property
    def fit(self) -> FoldFit:
        return FoldFit(self.model)


@dataclass(frozen=True)
class FittedModel:
    """All that predicting needs: the fold models whose predictions are averaged."""

    model: Model
    members: tuple[FoldModel, ...]


def read_artifacts(entry: Entry) -> dict[str, Any]:
    """Read an entry's contents, for a unit that may run on another machine."""
    return {name: entry[name] for name in entry if not name.startswith("_")}

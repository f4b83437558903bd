"""The splits that models are fitted on, read from a fold table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.core.labels import Labels
from foldstack.errors import UserError

FEWEST_ROWS_TO_STOP_ON = 10
INNER_PARTS = 5

TrainValid = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to fit on and rows to predict.

    `scouts` are the splits whose learning curves choose this one's number of rounds. None of them
    validates on a row of `valid`, so a fold never stops on the rows that it is scored on.
    """

    name: str
    train: np.ndarray
    valid: np.ndarray
    scouts: tuple["Split", ...] = ()

    @cached_property
    def key(self) -> str:
        return digest(self.train, self.valid)


@dataclass(frozen=True)
class Folds:
    """`scored` give the OOF predictions, `holdout` predicts rows that no fold has seen, and the
    models of `predicting` are averaged for new rows. `number` is each row's fold in the first
    repeat that validates it, or -1.
    """

    scored: tuple[Split, ...]
    holdout: Split | None
    predicting: tuple[Split, ...]
    number: np.ndarray

    @cached_property
    def fingerprint(self) -> str:
        return digest([split.key for split in self.validating])

    @property
    def validating(self) -> tuple[Split, ...]:
        return self.scored if self.holdout is None else (*self.scored, self.holdout)

    @cached_property
    def covered(self) -> np.ndarray:
        return np.flatnonzero(self.number >= 0)

    @property
    def has_overlap(self) -> bool:
        """Whether some row is validated by more than one fold."""
        return sum(len(split.valid) for split in self.scored) > len(self.covered)

    def for_stacking(self, labels: Labels) -> "Folds":
        """Folds over the rows that have OOF predictions, to cross-fit what is learned from them."""
        rows, number = self.covered, self.number[self.covered]
        sizes = np.bincount(number)
        if not 2 <= len(sizes) <= 20 or sizes.min() < sizes.max() / 3:
            own = labels.take(rows)
            if own.group is not None and len(np.unique(own.group)) < 2:
                own = replace(own, group=None)
            number = own.partition(INNER_PARTS, seed=0)
        scored = tuple(
            Split(f"fold {part}", rows[number != part], rows[number == part])
            for part in np.unique(number)
        )
        holdout = self.holdout and Split("holdout", rows, self.holdout.valid)
        everything = rows if holdout is None else np.union1d(rows, holdout.valid)
        return Folds(scored, holdout, (Split("all rows", everything, rows[:0]),), self.number)


def read_folds(table: pl.DataFrame, labels: Labels, refit: bool) -> Folds:
    """The splits of a fold table. With `refit`, one model on all rows predicts new ones."""
    pieces = table.partition_by("repeat", "fold", "role", as_dict=True)
    rows = {name: piece["row"].to_numpy() for name, piece in pieces.items()}
    everything = np.arange(len(labels), dtype=np.int32)
    number = np.full(len(labels), -1)
    scored: list[Split] = []
    for repeat in table["repeat"].unique().sort():
        siblings = []
        for fold in sorted(f for r, f, role in rows if (r, role) == (repeat, "valid")):
            name = f"fold {fold}" if repeat == 0 else f"repeat {repeat} fold {fold}"
            train, valid = rows.get((repeat, fold, "train")), rows[repeat, fold, "valid"]
            siblings.append(Split(name, everything[:0] if train is None else train, valid))
            number[valid[number[valid] < 0]] = fold
            _check_trainable(siblings[-1], labels)
        scored += _with_scouts(siblings, labels)
    if len(np.unique(labels.y[number >= 0])) < 2:
        raise UserError(
            f"The {np.sum(number >= 0):,} rows that are validated have fewer than two different "
            "labels, so they cannot be scored. Validate more rows, or choose another cv."
        )

    scouts = tuple({scout.key: scout for split in scored for scout in split.scouts}.values())
    holdout = None
    if (held := rows.get((0, -1, "holdout"))) is not None:
        holdout = Split("holdout", rows[0, -1, "train"], held, scouts)
    on_all = Split("all rows", everything, everything[:0], scouts)
    return Folds(tuple(scored), holdout, (on_all,) if refit else tuple(scored), number)


def _check_trainable(split: Split, labels: Labels) -> None:
    if len(np.unique(labels.y[_counting(split.train, labels)])) < 2:
        weighed = "" if labels.weight is None else " with a weight above 0"
        raise UserError(
            f"The {len(split.train):,} training rows of {split.name} have fewer than two different "
            f"labels{weighed}, so nothing can be learned from them. Add rows, or choose another cv."
        )


def _counting(rows: np.ndarray, labels: Labels) -> np.ndarray:
    return rows if labels.weight is None else rows[labels.weight[rows] > 0]


def _with_scouts(siblings: list[Split], labels: Labels) -> list[Split]:
    valid = np.concatenate([split.valid for split in siblings])
    apart = len(np.unique(valid)) == len(valid)
    guides = [split for split in siblings if len(_counting(split.valid, labels))]
    if apart and len(guides) > 1 and len(valid) >= FEWEST_ROWS_TO_STOP_ON * len(siblings):
        return [
            replace(split, scouts=tuple(other for other in guides if other is not split))
            for split in siblings
        ]
    return [replace(split, scouts=(_inner_split(split, labels),)) for split in siblings]


def _inner_split(split: Split, labels: Labels) -> Split:
    own = labels.take(split.train)
    aside = own.partition(INNER_PARTS, seed=0) == INNER_PARTS - 1
    if own.time is not None:
        aside = own.time > np.quantile(own.time, 1 - 1 / INNER_PARTS)
    if not aside.any() or len(np.unique(own.y[~aside])) < 2:
        # Too few groups or moments to keep them apart; this only chooses a number of rounds.
        by_row = replace(own, group=None).partition(INNER_PARTS, seed=0)
        aside = by_row == 0
        aside[[own.y.argmin(), own.y.argmax()]] = False
        # With a handful of rows none can be spared, and the training loss has to serve.
        if not aside.any():
            return Split(f"inner {split.name}", split.train, split.train)
    return Split(f"inner {split.name}", split.train[~aside], split.train[aside])

"""The splits that models are fitted on, read from a fold table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.core.labels import Labels
from foldstack.errors import UserError

MIN_EARLY_STOPPING_ROWS = 10
INNER_FOLDS = 5
# Under forward folds, the rounds are chosen on at least this share of the latest rows.
MIN_STOPPING_SHARE = 0.1

TrainValid = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to fit on and rows to predict.

    The splits for early stopping are those whose learning curves choose this one's number of
    rounds. None of them validates on a row of `valid`, so a fold never stops on its scored rows.
    """

    name: str
    train: np.ndarray
    valid: np.ndarray
    stopping_splits: tuple["Split", ...] = ()

    @cached_property
    def key(self) -> str:
        return digest(self.train, self.valid)


@dataclass(frozen=True)
class Folds:
    """All the splits of a run.

    `scored` give the OOF predictions, `holdout` predicts rows that no fold has seen, and the models
    of `predicting` are averaged for new rows. `number` is the first fold to validate each row, or
    -1. If the folds go forward in time, nothing that one of them uses comes from after it.
    """

    scored: tuple[Split, ...]
    holdout: Split | None
    predicting: tuple[Split, ...]
    number: np.ndarray
    is_forward: bool = False
    on_all: Split | None = None

    def add_refit(self) -> "Folds":
        """Let a fit on all rows predict beside the folds' fits, and count as much as they do."""
        if self.predicting != self.scored or self.on_all is None:
            return self
        return replace(self, predicting=(*self.scored, *[self.on_all] * len(self.scored)))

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

    def split_for_stacking(self, labels: Labels) -> "Folds":
        """Split the rows that have OOF predictions, to cross-fit what is learned from them.

        A forward fold learns from the folds before it, so the first has no rows to learn from.
        """
        rows = self.covered
        is_forward = self.is_forward and len(self.scored) > 1 and not self.has_overlap
        if is_forward:
            scored = tuple(
                Split(split.name, split.train[self.number[split.train] >= 0], split.valid)
                for split in self.scored
            )
        else:
            scored = self._cross_covered_rows(labels)
        holdout = self.holdout and Split("holdout", rows, self.holdout.valid)
        everything = rows if holdout is None else np.union1d(rows, holdout.valid)
        on_all = Split("all rows", everything, rows[:0])
        return Folds(scored, holdout, (on_all,), self.number, is_forward)

    def _cross_covered_rows(self, labels: Labels) -> tuple[Split, ...]:
        rows, number = self.covered, self.number[self.covered]
        sizes = np.bincount(number)
        if not 2 <= len(sizes) <= 20 or sizes.min() < sizes.max() / 3:
            subset = labels.take(rows)
            if subset.group is not None and len(np.unique(subset.group)) < 2:
                subset = replace(subset, group=None)
            number = subset.partition(INNER_FOLDS, seed=0)
        return tuple(
            Split(f"fold {fold}", rows[number != fold], rows[number == fold])
            for fold in np.unique(number)
        )


def read_folds(table: pl.DataFrame, labels: Labels, refit: bool) -> Folds:
    """Read the splits of a fold table. With `refit`, one model on all rows predicts new ones."""
    pieces = table.partition_by("repeat", "fold", "role", as_dict=True)
    rows = {name: piece["row"].to_numpy() for name, piece in pieces.items()}
    everything = np.arange(len(labels), dtype=np.int32)
    number = np.full(len(labels), -1)
    repeats: list[list[Split]] = []
    for repeat in table["repeat"].unique().sort():
        siblings = []
        for fold in sorted(f for r, f, role in rows if (r, role) == (repeat, "valid")):
            name = f"fold {fold}" if repeat == 0 else f"repeat {repeat} fold {fold}"
            train, valid = rows.get((repeat, fold, "train")), rows[repeat, fold, "valid"]
            siblings.append(Split(name, everything[:0] if train is None else train, valid))
            number[valid[number[valid] < 0]] = fold
            _check_trainable(siblings[-1], labels)
        repeats.append(siblings)
    if len(np.unique(labels.y[number >= 0])) < 2:
        raise UserError(
            f"The {np.sum(number >= 0):,} rows that are validated have fewer than two different "
            "labels, so they cannot be scored. Validate more rows, or choose another cv."
        )

    scored = [split for siblings in repeats for split in siblings]
    if is_forward := all(goes_forward(split, labels) for split in scored):
        scored, stopping = _stop_on_the_past(scored, labels)
    else:
        scored = [split for siblings in repeats for split in _stop_on_the_others(siblings, labels)]
        by_key = {inner.key: inner for split in scored for inner in split.stopping_splits}
        stopping = tuple(by_key.values())
    holdout = None
    if (held := rows.get((0, -1, "holdout"))) is not None:
        holdout = Split("holdout", rows[0, -1, "train"], held, stopping)
    on_all = Split("all rows", everything, everything[:0], stopping)
    predicting = (on_all,) if refit else tuple(scored)
    return Folds(tuple(scored), holdout, predicting, number, is_forward, on_all)


def _check_trainable(split: Split, labels: Labels) -> None:
    if len(np.unique(labels.y[_drop_unweighted(split.train, labels)])) < 2:
        weighed = "" if labels.weight is None else " with a weight above 0"
        raise UserError(
            f"The {len(split.train):,} training rows of {split.name} have fewer than two different "
            f"labels{weighed}, so nothing can be learned from them. Add rows, or choose another cv."
        )


def _drop_unweighted(rows: np.ndarray, labels: Labels) -> np.ndarray:
    return rows if labels.weight is None else rows[labels.weight[rows] > 0]


def goes_forward(split: Split, labels: Labels) -> bool:
    time = labels.time
    return time is not None and bool(time[split.train].max() <= time[split.valid].min())


def _stop_on_the_past(splits: list[Split], labels: Labels) -> tuple[list[Split], tuple[Split, ...]]:
    """Give each fold the latest folds within its past to stop on, and return the refit's too.

    A fold with none stops on its own latest training rows.
    """
    assert labels.time is not None
    time, past, stopped = labels.time, list[Split](), {}

    def take_latest(candidates: list[Split], rows: int) -> tuple[Split, ...]:
        from_the_end = np.cumsum([len(split.valid) for split in reversed(candidates)])
        return tuple(candidates[-1 - int(np.sum(from_the_end < MIN_STOPPING_SHARE * rows)) :])

    for split in sorted(splits, key=lambda split: time[split.valid].max()):
        latest, is_valid = time[split.train].max(), np.zeros(len(labels), dtype=bool)
        is_valid[split.valid] = True
        known = [s for s in past if time[s.valid].max() <= latest and not is_valid[s.valid].any()]
        if not known:
            known = [_make_inner_split(split, labels)]
            past += known
        stopped[split] = replace(split, stopping_splits=take_latest(known, len(split.train)))
        if len(_drop_unweighted(split.valid, labels)) >= MIN_EARLY_STOPPING_ROWS:
            past.append(split)
    return [stopped[split] for split in splits], take_latest(past, len(labels))


def _stop_on_the_others(siblings: list[Split], labels: Labels) -> list[Split]:
    valid = np.concatenate([split.valid for split in siblings])
    are_disjoint = len(np.unique(valid)) == len(valid)
    usable = [split for split in siblings if len(_drop_unweighted(split.valid, labels))]
    if are_disjoint and len(usable) > 1 and len(valid) >= MIN_EARLY_STOPPING_ROWS * len(siblings):
        return [
            replace(split, stopping_splits=tuple(other for other in usable if other is not split))
            for split in siblings
        ]
    return [
        replace(split, stopping_splits=(_make_inner_split(split, labels),)) for split in siblings
    ]


def _make_inner_split(split: Split, labels: Labels) -> Split:
    train = labels.take(split.train)
    aside = train.partition(INNER_FOLDS, seed=0) == INNER_FOLDS - 1
    if train.time is not None:
        aside = train.time > np.quantile(train.time, 1 - 1 / INNER_FOLDS)
    if not aside.any() or len(np.unique(train.y[~aside])) < 2:
        # Too few groups or moments to keep them apart; this only chooses a number of rounds.
        aside = replace(train, group=None).partition(INNER_FOLDS, seed=0) == 0
        aside[[train.y.argmin(), train.y.argmax()]] = False
        # With a handful of rows none can be spared, and the training loss has to serve.
        if not aside.any():
            return Split(f"inner {split.name}", split.train, split.train)
    return Split(f"inner {split.name}", split.train[~aside], split.train[aside])

"""Rows that are trained on but never validated, and which of them each split may have."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldstack.cache.store import digest
from foldstack.config.extra_rows import PseudoOptions
from foldstack.core.labels import Labels
from foldstack.core.matrix import StoredMatrix
from foldstack.validation.folds import Split, goes_forward

# A class less likely than this, times the number of classes, is drawn at random with that weight.
# A row then has ten copies at most, on average, and the classes keep their expected weights.
FLOOR_PER_CLASS, MAX_FLOOR = 0.01, 0.2


@dataclass(frozen=True)
class ExtraRows:
    """Labelled rows from other files. Unless they `are_trained_on`, only fold steps read them.

    `labels` has the training rows and then these, so that one numbering of groups and times
    serves both.
    """

    matrix: StoredMatrix
    labels: Labels
    count: int
    are_trained_on: bool
    is_forecast: bool = False

    @cached_property
    def key(self) -> str:
        return digest(self.matrix.key, self.labels.key, self.are_trained_on, self.is_forecast)

    def select(self, split: Split) -> np.ndarray:
        """Return the positions in `labels` of the rows that cannot leak into this split.

        Those are in no validated group, and no later than the split's own training rows.
        A refit takes later ones too, unless they would move the origin of its forecast.
        """
        group, time = self.labels.group, self.labels.time
        rows = np.arange(len(self.labels) - self.count, len(self.labels))
        if group is not None:
            rows = rows[~np.isin(group[rows], group[split.valid])]
        if time is not None and (len(split.valid) or self.is_forecast):
            latest = time[split.train].max()
            if len(split.valid) and goes_forward(split, self.labels):
                latest = min(latest, time[split.valid].min() - 1)
            rows = rows[(time[rows] >= 0) & (time[rows] <= latest)]
        return rows


@dataclass(frozen=True)
class Teacher:
    """The predictions for the test rows by an earlier run's models of one split."""

    split: Split
    predicted: np.ndarray


@dataclass(frozen=True)
class PseudoLabels:
    """The test rows' labels for each split, which no label outside its training rows has shaped."""

    teachers: tuple[Teacher, ...]
    options: PseudoOptions

    @cached_property
    def key(self) -> str:
        teachers = [(each.split.key, digest(each.predicted)) for each in self.teachers]
        return digest(teachers, self.options.to_plain())

    @property
    def count(self) -> int:
        return len(self.teachers[0].predicted)

    def find_teachers(self, split: Split, labels: Labels) -> list[Teacher]:
        """Find those whose training rows the split has too. A forward fold gets no test rows."""
        if len(split.valid) and goes_forward(split, labels):
            return []
        is_known = np.zeros(len(labels), dtype=bool)
        is_known[split.train] = True
        return [each for each in self.teachers if is_known[each.split.train].all()]

    def draw(self, split: Split, labels: Labels) -> tuple[np.ndarray, Labels]:
        """Return the test rows that the split trains on, and their labels and weights.

        A row comes once for each class, weighted by its probability: the likeliest class alone
        would teach the models to be too sure.
        """
        if not (teachers := self.find_teachers(split, labels)):
            return split.train[:0], labels.take(split.train[:0])
        predicted = np.array([each.predicted for each in teachers], dtype=np.float64).mean(axis=0)
        if labels.task.kind == "regression":
            rows, y, weight = np.arange(self.count), predicted[:, 0], np.ones(self.count)
        else:
            weights = self._weigh_classes(predicted)
            rows, y = np.nonzero(weights)
            weight = weights[rows, y]
        usual = 1 if labels.weight is None else labels.weight[split.train].mean()
        weight *= usual * self.options.weight
        drawn = Labels(labels.task, y.astype(labels.y.dtype), weight)
        return rows, replace(
            drawn, group=_go_on(labels.group, rows), time=_go_on(labels.time, rows * 0)
        )

    def _weigh_classes(self, predicted: np.ndarray) -> np.ndarray:
        shares = np.hstack([1 - predicted, predicted]) if predicted.shape[1] == 1 else predicted
        if self.options.confidence is not None:
            is_likeliest = np.arange(shares.shape[1]) == shares.argmax(axis=1)[:, None]
            return np.asarray(is_likeliest & (shares >= self.options.confidence), dtype=np.float64)
        floor = min(FLOOR_PER_CLASS * shares.shape[1], MAX_FLOOR)
        is_drawn = shares > floor * np.random.default_rng(0).random(shares.shape)
        return np.where(is_drawn, np.maximum(shares, floor), 0)


def _go_on(codes: np.ndarray | None, numbers: np.ndarray) -> np.ndarray | None:
    """Return new codes, which come after all of these."""
    return None if codes is None else codes.max() + 1 + numbers


def join_labels(first: Labels, second: Labels) -> Labels:
    """Put two sets of labels end to end. Where only one has weights, the other's rows weigh 1."""
    if not len(second):
        return first
    pair = first, second
    weights = [np.ones(len(each)) if each.weight is None else each.weight for each in pair]
    is_weighted = first.weight is not None or second.weight is not None

    def join(ours: np.ndarray | None, theirs: np.ndarray | None) -> np.ndarray | None:
        return None if ours is None or theirs is None else np.concatenate([ours, theirs])

    return replace(
        first,
        y=np.concatenate([first.y, second.y]),
        weight=np.concatenate(weights) if is_weighted else None,
        group=join(first.group, second.group),
        time=join(first.time, second.time),
    )

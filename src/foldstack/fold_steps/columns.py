"""The columns that a step's names and patterns stand for, and the bases of such steps."""

from collections.abc import Sequence
from typing import Literal, TypeVar

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

Names = str | Sequence[str] | None
Groups = str | Sequence[str | Sequence[str]]
Kind = Literal["numbers", "categories", "all"]
Item = TypeVar("Item")


def match_columns(rows: View, names: Names, kind: Kind, strict: bool = True) -> list[str]:
    """Return the columns that match these names and patterns, or by default all of the kind.

    A pattern takes only columns of the kind. A category named in full is refused where numbers
    are needed, if `strict`. A name that is absent was excluded or constant: the plan checked it.
    """
    of_kind = [c for c in rows.columns if kind == "all" or bool(c.levels) == (kind == "categories")]
    if names is None:
        return [column.name for column in of_kind]
    matched: list[str] = []
    for name in map(str, as_list(names)):
        if name in rows:
            if strict and kind == "numbers" and rows.get_column(name).levels:
                raise UserError(
                    f"A fold step needs numbers, but {name} is a category. "
                    "Take it out of the step's columns, or encode it in an earlier step."
                )
            matched.append(name)
        else:
            matched += [c.name for c in of_kind if matches_column([name], c.name, c.source)]
    return list(dict.fromkeys(matched))


def as_list(names: str | Sequence[Item]) -> list[str | Item]:
    return [names] if isinstance(names, str) else list(names)


def filter_groups(rows: View, groups: Sequence[str | Sequence[str]]) -> list[list[str]]:
    """Return the combinations whose columns are in the matrix, not excluded or constant."""
    combinations = [as_list(group) for group in groups]
    return [names for names in combinations if all(name in rows for name in names)]


class ReshapingStep:
    """A step that takes the `columns` of its `kind`, which earlier steps may have made."""

    takes_patterns = True
    reshapes = True
    kind: Kind = "numbers"
    columns: Names = None


class Columnwise(ReshapingStep):
    """A step that fits and transforms column by column, and drops its inputs if it `replaces`."""

    replaces = True

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        raise NotImplementedError

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        names = match_columns(rows, self.columns, self.kind)
        all_learned: list[np.ndarray] = []
        features: Features = {}
        for name, values in zip(names, rows.read_columns(names), strict=True):
            column = rows.get_column(name)
            all_learned.append(self.fit_column(column, values))
            features |= self.transform_column(column, values, all_learned[-1])
        state = {
            "names": names,
            "learned": np.concatenate([np.empty(0), *all_learned]),
            "sizes": [len(learned) for learned in all_learned],
            "dropped": names if self.replaces else [],
        }
        return state, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        names, all_learned = state["names"], np.split(state["learned"], np.cumsum(state["sizes"]))
        features: Features = {}
        for index, values in enumerate(rows.read_columns(names)):
            column = rows.get_column(names[index])
            features |= self.transform_column(column, values, all_learned[index])
        return features

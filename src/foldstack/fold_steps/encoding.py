"""Columns recoded by what a fold's training rows hold. No label is read."""

from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.column_statistics import known
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.fold_steps.choosing import Names, chosen, whole
from foldstack.fold_steps.columnwise import Columnwise
from foldstack.fold_steps.contract import Features, as_list, present
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.learners.contract import Context

VALUE_BITS = np.uint64(32)


class Label(Columnwise):
    """Replaces a value by its place among the training rows' values; a new one is missing.

    A category becomes a plain number, 0 for its commonest level.
    """

    def __init__(self, columns: Names = None) -> None:
        self.columns = columns

    def targets(self, rows: View) -> list[Column]:
        return chosen(rows, self.columns, "categories" if self.columns is None else "all")

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        return np.unique(known(values))

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if column.levels:
            places = np.full(column.levels + 1, np.nan, dtype=np.float32)
            places[learned.astype(np.int64)] = np.arange(len(learned))
            return {column.name: _looked_up(values, places)}
        found = np.searchsorted(learned, values)
        return {column.name: np.where(np.append(learned, np.nan)[found] == values, found, np.nan)}


class OneHot(Label):
    """Replaces a column by flags of its `most` commonest values, missing being one.

    They are NAME_is_VALUE for numbers, and NAME_level_0 and so on for a category's codes.
    """

    skipped = 0

    def __init__(self, columns: Names = None, most: int = 50) -> None:
        self.columns, self.most = columns, whole(self, "most", most, 1 + self.skipped)

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        distinct, counts = np.unique(values, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[self.skipped : self.most]
        return distinct[np.sort(commonest)]

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        features = {}
        for value in learned.astype(np.float32):
            if np.isnan(value):
                features[f"{column.name}_is_missing"] = np.isnan(values)
            else:
                own = float(value) + column.offset if column.offset else value
                text = np.format_float_positional(own, trim="-")
                features[f"{column.name}_{'level' if column.levels else 'is'}_{text}"] = (
                    values == value
                )
        return features


class Dummy(OneHot):
    """Without the flag of the commonest value, so that the flags do not sum to a constant."""

    skipped = 1


class Count:
    """NAME_count: how many other training rows have this value, or this combination of values.

    A training row does not count itself, so that the figure means the same for a new row.
    """

    takes_patterns = True

    def __init__(self, columns: str | Sequence[str | Sequence[str]] | None = None) -> None:
        self.columns = as_list(columns or ())

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        singles = [name for name in self.columns if isinstance(name, str)]
        columns = chosen(rows, singles, "all") if self.columns else chosen(rows, None, "categories")
        groups = [[column.name] for column in columns]
        groups += present(rows, [g for g in self.columns if not isinstance(g, str)])
        state: dict[str, object] = {"groups": groups}
        features = {}
        for index, names in enumerate(groups):
            keys, codes = fit_groups(rows, names)
            counts = np.bincount(codes).astype(np.float32)
            state |= {f"keys_{index}": keys, f"counts_{index}": counts}
            features[f"{'_and_'.join(names)}_count"] = counts[codes] - 1
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        features = {}
        for index, names in enumerate(state["groups"]):
            codes = find_groups(rows, names, state[f"keys_{index}"])
            features[f"{'_and_'.join(names)}_count"] = np.pad(state[f"counts_{index}"], (0, 1))[
                codes
            ]
        return features


class Rank:
    """NAME_rank: the share of training rows with a lower value, ties counting half.

    A category's levels are ranked by their counts. `within` names a column, or several, whose
    groups are ranked apart.
    """

    takes_patterns = True

    def __init__(self, columns: Names = None, within: str | Sequence[str] = ()) -> None:
        self.columns = columns
        self.within = as_list(within)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        columns = chosen(rows, self.columns, "numbers", strict=False)
        if not all(name in rows for name in self.within):
            columns = []
        groups, group = fit_groups(rows, self.within if columns else [])
        state: dict[str, object] = {"names": [c.name for c in columns], "groups": groups}
        features = {}
        for index, column in enumerate(columns):
            values = rows[column.name]
            if column.levels:
                codes = known(values).astype(np.int64)
                sizes = np.bincount(codes, minlength=column.levels + 1).astype(np.float32)
                state[f"sizes_{index}"], values = sizes, _looked_up(values, sizes)
            keys, counts = np.unique(_keys(group, values)[~np.isnan(values)], return_counts=True)
            below = np.concatenate([[0], np.cumsum(counts)])
            state |= {f"keys_{index}": keys, f"below_{index}": below}
            features[self._name(column.name)] = _ranks(group, values, keys, below)
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        group = find_groups(rows, self.within, state["groups"])
        features = {}
        for index, name in enumerate(state["names"]):
            sizes = state.get(f"sizes_{index}")
            values = rows[name] if sizes is None else _looked_up(rows[name], sizes)
            keys, below = state[f"keys_{index}"], state[f"below_{index}"]
            features[self._name(name)] = _ranks(group, values, keys, below)
        return features

    def _name(self, name: str) -> str:
        return f"{name}_rank" + (f"_in_{'_and_'.join(self.within)}" if self.within else "")


def _looked_up(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(codes), codes, table[np.nan_to_num(codes).astype(np.int64)])


def _keys(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whole numbers that sort by group and then by value."""
    bits = (values + np.float32(0)).view(np.int32)
    rising = (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32)
    return np.asarray(group.astype(np.uint64) << VALUE_BITS | rising)


def _ranks(
    group: np.ndarray, values: np.ndarray, keys: np.ndarray, below: np.ndarray
) -> np.ndarray:
    # Searching in order is several times as fast as searching at random.
    own, codes = np.unique(_keys(group, values), return_inverse=True)
    starts = np.arange(group.max() + 2, dtype=np.uint64) << VALUE_BITS
    bounds, own_group = below[np.searchsorted(keys, starts)], (own >> VALUE_BITS).astype(np.int64)
    middle = (below[np.searchsorted(keys, own)] + below[np.searchsorted(keys, own, "right")]) / 2
    with np.errstate(invalid="ignore"):
        ranks = (middle - bounds[own_group]) / np.diff(bounds)[own_group]
    return np.where(np.isnan(values), values, ranks.astype(np.float32)[codes])

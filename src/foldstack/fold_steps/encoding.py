"""Encodings of columns that are learned from a fold's training rows, without the labels."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from foldstack.core.column_statistics import drop_missing
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.fold_steps.checks import check_integer
from foldstack.fold_steps.columns import (
    Columnwise,
    Groups,
    Names,
    as_list,
    filter_groups,
    match_columns,
)
from foldstack.fold_steps.contract import Features, State
from foldstack.fold_steps.grouping import GroupTable, find_groups, fit_groups
from foldstack.learners.contract import Context

VALUE_BITS = np.uint64(32)


class Label(Columnwise):
    """A value's position among the training rows' values, as a number, or missing if it is new."""

    def __init__(self, columns: Names = None) -> None:
        self.columns, self.kind = columns, "categories" if columns is None else "all"

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        return np.unique(drop_missing(values))

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if column.levels:
            places = np.full(column.levels + 1, np.nan, dtype=np.float32)
            places[learned.astype(np.int64)] = np.arange(len(learned))
            return {column.name: _look_up(values, places)}
        index = np.searchsorted(learned, values)
        return {column.name: np.where(np.append(learned, np.nan)[index] == values, index, np.nan)}


class OneHot(Label):
    """Flags of a column's `most` commonest values, missing among them, in place of the column."""

    skipped = 0

    def __init__(self, columns: Names = None, most: int = 50) -> None:
        super().__init__(columns)
        self.most = check_integer(self, "most", most, 1 + self.skipped)

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        distinct, counts = np.unique(values, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[self.skipped : self.most]
        return distinct[np.sort(commonest)]

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        features, relation = {}, "level" if column.levels else "is"
        for value in learned.astype(np.float32):
            if np.isnan(value):
                features[f"{column.name}_is_missing"] = np.isnan(values)
            else:
                number = float(value) + column.offset if column.offset else value
                text = np.format_float_positional(number, trim="-")
                features[f"{column.name}_{relation}_{text}"] = values == value
        return features


class Dummy(OneHot):
    """One-hot flags without the commonest value's, so that they do not sum to a constant."""

    skipped = 1


class Count:
    """The number of other training rows that have a row's value, or combination of values.

    `with_test` counts the validation and test rows too, and the row itself among them.
    """

    takes_patterns = True

    def __init__(self, columns: Groups | None = None, with_test: bool = False) -> None:
        self.columns, self.fitted_on = as_list(columns or ()), "all" if with_test else "train"

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        singles = [name for name in self.columns if isinstance(name, str)]
        if self.columns:
            groups = [[name] for name in match_columns(rows, singles, "all")]
        else:
            groups = [[column.name] for column in rows.columns if column.levels]
        groups += filter_groups(rows, [g for g in self.columns if not isinstance(g, str)])
        state: dict[str, object] = {"groups": groups}
        features = {}
        rows.preload(chain(*groups))
        for index, names in enumerate(groups):
            keys, codes = fit_groups(rows, names)
            counts = np.bincount(codes).astype(np.float32)
            state |= {f"keys_{index}": keys, f"counts_{index}": counts}
            features[f"{'_and_'.join(names)}_count"] = (counts - (self.fitted_on == "train")).take(
                codes
            )
        return state, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        features = {}
        rows.preload(chain(*state["groups"]))
        for index, names in enumerate(state["groups"]):
            table = GroupTable(names, state[f"keys_{index}"], state[f"counts_{index}"][None])
            features[f"{'_and_'.join(names)}_count"] = table.look_up(rows)[0]
        return features


class Rank:
    """The share of training rows with a lower value, ties counting half.

    A category's levels are ranked by their counts. The groups of `within` are ranked separately.
    """

    takes_patterns = True

    def __init__(
        self, columns: Names = None, within: str | Sequence[str] = (), with_test: bool = False
    ) -> None:
        self.columns, self.within = columns, as_list(within)
        self.fitted_on = "all" if with_test else "train"

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        has_groups = all(name in rows for name in self.within)
        names = match_columns(rows, self.columns, "numbers", strict=False) if has_groups else []
        groups, group = fit_groups(rows, self.within if names else [])
        state: dict[str, object] = {"names": names, "groups": groups}
        for index, name in enumerate(names):
            values = rows[name]
            if levels := rows.get_column(name).levels:
                codes = drop_missing(values).astype(np.int64)
                sizes = np.bincount(codes, minlength=levels + 1).astype(np.float32)
                state[f"sizes_{index}"], values = sizes, _look_up(values, sizes)
            known = _make_keys(group, values)[~np.isnan(values)]
            keys, counts = np.unique(known, return_counts=True)
            below = np.concatenate([[0], np.cumsum(counts)])
            state |= {f"keys_{index}": keys, f"below_{index}": below}
        return state, self.transform(rows, state, context) if names else {}

    def transform(self, rows: View, state: State, context: Context) -> Features:
        group = find_groups(rows, self.within, state["groups"])
        features, suffix = {}, f"_in_{'_and_'.join(self.within)}" if self.within else ""
        for index, name in enumerate(state["names"]):
            sizes = state.get(f"sizes_{index}")
            values = rows[name] if sizes is None else _look_up(rows[name], sizes)
            keys, below = state[f"keys_{index}"], state[f"below_{index}"]
            features[f"{name}_rank{suffix}"] = _rank(group, values, keys, below)
        return features


def _look_up(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(codes), codes, table[np.nan_to_num(codes).astype(np.int64)])


def _make_keys(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return integers that sort by group and then by value."""
    bits = (values + np.float32(0)).view(np.int32)
    rising = (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32)
    return np.asarray(group.astype(np.uint64) << VALUE_BITS | rising)


def _rank(group: np.ndarray, values: np.ndarray, keys: np.ndarray, below: np.ndarray) -> np.ndarray:
    # Searching in order is several times as fast as searching at random.
    wanted, codes = np.unique(_make_keys(group, values), return_inverse=True)
    starts = np.arange(group.max() + 2, dtype=np.uint64) << VALUE_BITS
    bounds, wanted_group = below[keys.searchsorted(starts)], (wanted >> VALUE_BITS).astype(np.int64)
    middle = (below[keys.searchsorted(wanted)] + below[keys.searchsorted(wanted, "right")]) / 2
    with np.errstate(invalid="ignore"):
        ranks = (middle - bounds[wanted_group]) / np.diff(bounds)[wanted_group]
    return np.where(np.isnan(values), values, ranks.astype(np.float32)[codes])

"""The size of a row's group, and the row's distance from its means, without the labels."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.columns import Groups, as_list, filter_groups
from foldstack.fold_steps.contract import Features, State
from foldstack.fold_steps.grouping import GroupTable, PackedTables, fit_groups, pack_tables
from foldstack.learners.contract import Context
from foldstack.learners.loaded_state import derive


class GroupStatistics:
    """The count of each of `groups`, its mean of each of `columns`, and the distance from that.

    A training row is left out of its own group, so that the features mean the same for a new row.
    `with_test` takes in the validation and test rows too, and then every row is in its own group.
    """

    def __init__(
        self, groups: Groups, columns: Sequence[str] = (), with_test: bool = False
    ) -> None:
        self.groups, self.columns = as_list(groups), as_list(columns)
        self.fitted_on = "all" if with_test else "train"

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        groups, measured = filter_groups(rows, self.groups), [n for n in self.columns if n in rows]
        # A row adds 1 to its group's count, and to each column its value and whether it has one.
        pairs = [(~np.isnan(rows[name]), np.nan_to_num(rows[name])) for name in measured]
        terms = np.array([np.ones(len(rows)), *chain(*pairs)])
        tables, features, left_out = [], Features(), terms if self.fitted_on == "train" else 0
        for names in groups:
            keys, codes = fit_groups(rows, names)
            totals = np.array([np.bincount(codes, term) for term in terms])
            tables.append(GroupTable(names, keys, totals))
            features |= _describe(rows, names, measured, totals.take(codes, axis=1) - left_out)
        state = pack_tables(tables, "totals", head=terms.T[:0])
        return {"groups": groups, "measured": measured, **state}, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        features: Features = {}
        tables = derive(state, _load_tables)
        for names, sums in zip(tables.groups, tables.look_up(rows), strict=True):
            features |= _describe(rows, names, state["measured"], sums)
        return features


def _load_tables(state: State) -> PackedTables:
    totals = state["totals"]
    return PackedTables(state["groups"], state, totals, np.zeros(totals.shape[1], totals.dtype))


def _describe(rows: View, names: list[str], measured: list[str], sums: np.ndarray) -> Features:
    group = "_and_".join(names)
    features = {f"count_of_{group}": sums[0].astype(np.float32)}
    for index, name in enumerate(measured):
        if name not in names:
            known, total = sums[1 + 2 * index], sums[2 + 2 * index]
            mean = total / np.where(known > 0, known, np.nan)
            features[f"mean_{name}_by_{group}"] = mean
            features[f"{name}_less_mean_by_{group}"] = rows[name] - mean
    return features

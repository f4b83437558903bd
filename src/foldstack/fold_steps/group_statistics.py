"""How large a row's group is, and how the row stands within it. No label is read."""

from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, as_list, present
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.learners.contract import Context


class GroupStatistics:
    """For each of `groups` (a name or a list of names): its count and, for each of `columns`, its
    mean and the row's distance from that. A training row is left out of its own group's figures,
    so that they mean the same for it as for a new row.
    """

    def __init__(self, groups: Sequence[str | Sequence[str]], columns: Sequence[str] = ()) -> None:
        self.groups = as_list(groups)
        self.columns = as_list(columns)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        groups = present(rows, self.groups)
        measured = [name for name in self.columns if name in rows]
        own = _contributions(rows, measured)
        all_keys, all_totals = [np.empty(0, np.uint64)], [own[:0]]
        features: Features = {}
        for names in groups:
            keys, codes = fit_groups(rows, names)
            totals = np.column_stack([np.bincount(codes, values) for values in own.T])
            features |= _features(rows, names, measured, totals[codes] - own)
            all_keys.append(keys)
            all_totals.append(totals)
        state = {
            "groups": groups,
            "measured": measured,
            "sizes": [len(keys) for keys in all_keys[1:]],
            "keys": np.concatenate(all_keys),
            "totals": np.concatenate(all_totals),
        }
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        features: Features = {}
        start = 0
        for names, size in zip(state["groups"], state["sizes"], strict=True):
            own = slice(start, start := start + size)
            totals = np.pad(state["totals"][own], ((0, 1), (0, 0)))
            codes = find_groups(rows, names, state["keys"][own])
            features |= _features(rows, names, state["measured"], totals[codes])
        return features


def _contributions(rows: View, measured: Sequence[str]) -> np.ndarray:
    """What each row adds to its group: 1, then whether each column is known, and its value."""
    columns = [np.ones(len(rows))]
    for name in measured:
        columns += [~np.isnan(rows[name]), np.nan_to_num(rows[name])]
    return np.column_stack(columns)


def _features(
    rows: View, names: Sequence[str], measured: Sequence[str], totals: np.ndarray
) -> Features:
    group = "_and_".join(names)
    features = {f"count_of_{group}": totals[:, 0].astype(np.float32)}
    for index, name in enumerate(measured):
        if name not in names:
            known, total = totals[:, 1 + 2 * index], totals[:, 2 + 2 * index]
            mean = total / np.where(known > 0, known, np.nan)
            features[f"mean_{name}_by_{group}"] = mean
            features[f"{name}_less_mean_by_{group}"] = rows[name] - mean
    return features

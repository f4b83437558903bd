"""The mean label of a category, or of a combination of categories."""

from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import INNER_PARTS, Features, as_list, label_columns, present
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.learners.contract import Context


class TargetEncoding:
    """Each of `columns` is a name or a list of names. A level is drawn towards the overall mean as
    if it had `prior_rows` more rows there. A training row is encoded from the other inner parts.
    """

    def __init__(self, columns: Sequence[str | Sequence[str]], prior_rows: float = 10) -> None:
        self.columns = as_list(columns)
        self.prior_rows = prior_rows

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        outputs, targets = label_columns(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        overall = np.average(targets, axis=0, weights=weight)
        excess = (targets - overall) * weight[:, None]
        part = labels.partition(INNER_PARTS, context.seed)
        combinations = present(rows, self.columns)
        all_keys, all_means, features = [np.empty(0, np.uint64)], [overall[None]], {}
        for names in combinations:
            keys, codes = fit_groups(rows, names)
            cell = codes.astype(np.int64) * INNER_PARTS + part
            size = len(keys) * INNER_PARTS
            count, count_elsewhere = _totals(cell, codes, weight, size)
            means = np.empty((len(keys), len(outputs)))
            for index, output in enumerate(outputs):
                total, elsewhere = _totals(cell, codes, excess[:, index], size)
                means[:, index] = overall[index] + total / (count + self.prior_rows)
                encoded = overall[index] + elsewhere / (count_elsewhere + self.prior_rows)
                features[_name(output, names)] = encoded.astype(np.float32)
            all_keys.append(keys)
            all_means.append(means)
        state = {
            "encoded": combinations,
            "outputs": outputs,
            "sizes": [len(keys) for keys in all_keys[1:]],
            "keys": np.concatenate(all_keys),
            "means": np.concatenate(all_means).astype(np.float32),
        }
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        overall, means = state["means"][:1], state["means"][1:]
        features: Features = {}
        start = 0
        for names, size in zip(state["encoded"], state["sizes"], strict=True):
            own = slice(start, start := start + size)
            codes = find_groups(rows, names, state["keys"][own])
            encoded = np.concatenate([means[own], overall])[codes]
            features |= {_name(o, names): encoded[:, i] for i, o in enumerate(state["outputs"])}
        return features


def _totals(
    cell: np.ndarray, codes: np.ndarray, values: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's total, and for each row its level's total over the other inner parts."""
    by_cell = np.bincount(cell, values, size)
    by_level = np.bincount(codes, values, size // INNER_PARTS)
    return by_level, by_level[codes] - by_cell[cell]


def _name(output: str, names: Sequence[str]) -> str:
    return f"mean_{output}_by_{'_and_'.join(names)}"

"""The mean label of a category, or of a combination of categories."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.columns import Groups, as_list, filter_groups
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State, make_targets
from foldstack.fold_steps.grouping import GroupTable, PackedTables, fit_groups, pack_tables
from foldstack.learners.contract import Context
from foldstack.learners.loaded_state import derive


class TargetEncoding:
    """The cross-fitted mean label of each of `columns`, which are names or lists of names.

    A level is drawn towards the overall mean as if it had `prior_rows` more rows there. For a
    training row, that mean too comes from the other inner folds.
    """

    def __init__(self, columns: Groups, prior_rows: float = 10) -> None:
        self.columns, self.prior_rows = as_list(columns), prior_rows

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        outputs, targets = make_targets(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        overall = np.average(targets, axis=0, weights=weight)
        excess = (targets - overall) * weight[:, None]
        fold = labels.partition(INNER_FOLDS, context.seed)
        prior_excess = [_average_out_of_fold(fold, values, weight) for values in excess.T]
        tables, features = [], {}
        for names in filter_groups(rows, self.columns):
            keys, codes = fit_groups(rows, names)
            cell = codes.astype(np.int64) * INNER_FOLDS + fold
            count, oof_count = _sum_out_of_fold(cell, codes, weight)
            tables.append(table := GroupTable(names, keys, np.empty((len(outputs), len(keys)))))
            for index, output in enumerate(outputs):
                total, oof_total = _sum_out_of_fold(cell, codes, excess[:, index])
                table.values[index] = overall[index] + total / (count + self.prior_rows)
                oof_total += self.prior_rows * prior_excess[index]
                encoded = overall[index] + oof_total / (oof_count + self.prior_rows)
                features[_name_feature(output, names)] = encoded.astype(np.float32)
        state = pack_tables(tables, "means", head=overall[None].astype(np.float32))
        return {"encoded": [t.names for t in tables], "outputs": outputs, **state}, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        tables, names = derive(state, _load_tables)
        return dict(zip(names, chain.from_iterable(tables.look_up(rows)), strict=True))


def _load_tables(state: State) -> tuple[PackedTables, list[str]]:
    groups, means = state["encoded"], state["means"]
    names = [_name_feature(output, group) for group in groups for output in state["outputs"]]
    return PackedTables(groups, state, means[1:], means[0]), names


def _sum_out_of_fold(cell: np.ndarray, codes: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Return each level's total, and for each row its level's total over the other inner folds."""
    by_level = np.bincount(codes, values)
    return [by_level, by_level[codes] - np.bincount(cell, values)[cell]]


def _average_out_of_fold(fold: np.ndarray, weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return for each row the mean over the other inner folds, or 0 if they have no weight."""
    by_fold = np.bincount(fold, weighted), np.bincount(fold, weight)
    totals, weights = (sums.sum() - sums for sums in by_fold)
    return np.asarray(totals / np.where(weights > 0, weights, np.inf))[fold]


def _name_feature(output: str, names: Sequence[str]) -> str:
    return f"mean_{output}_by_{'_and_'.join(names)}"

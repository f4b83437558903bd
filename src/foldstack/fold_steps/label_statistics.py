"""Statistics of the label within a row's group, such as its median and deviation."""

from collections.abc import Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.checks import check_choice
from foldstack.fold_steps.columns import Groups, as_list, filter_groups
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State, make_targets
from foldstack.fold_steps.grouping import GroupTable, fit_groups
from foldstack.learners.contract import Context

STATISTICS = ("count", "min", "median", "max", "sum", "mean", "deviation")
TOTALS = ("count", "sum")


class LabelStatistics:
    """These `statistics` of the labels in each of `groups`, which are names or lists of names.

    A training row's come from the other inner folds, with count and sum scaled up to all the rows.
    Rows count by their weight. An empty group has only a count and a sum, both 0.
    """

    def __init__(self, groups: Groups, statistics: str | Sequence[str] = STATISTICS) -> None:
        self.groups, self.statistics = as_list(groups), as_list(statistics)
        for statistic in self.statistics:
            check_choice(self, "statistic", statistic, STATISTICS)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        outputs, targets = make_targets(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        fold = labels.partition(INNER_FOLDS, context.seed)
        groups = filter_groups(rows, self.groups) if self.statistics else []
        state: dict[str, object] = {"groups": groups}
        features: Features = {}
        for index, names in enumerate(groups):
            keys, codes = fit_groups(rows, names)
            tables: Features = {}
            for output, values in zip(outputs, targets.T, strict=True):
                context.check_clock()
                table, oof = self._cross_fit(codes, values, weight, fold)
                titles = [_name_feature(output, statistic, names) for statistic in self.statistics]
                tables |= zip(titles, table, strict=True)
                features |= zip(titles, oof, strict=True)
            state |= {f"keys_{index}": keys, f"names_{index}": list(tables)}
            state[f"table_{index}"] = np.array(list(tables.values()))
        return state, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        features: Features = {}
        for index, names in enumerate(state["groups"]):
            stored = state[f"table_{index}"]
            table = GroupTable(names, state[f"keys_{index}"], stored[:, :-1])
            values = table.look_up(rows, unseen=stored[:, -1])
            features |= zip(state[f"names_{index}"], values, strict=True)
        return features

    def _cross_fit(
        self, codes: np.ndarray, values: np.ndarray, weight: np.ndarray, fold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return statistics by groups, with a last group for new ones, and by training rows."""
        order = np.lexsort((values, codes))
        order = order[weight[order] > 0]
        ordered, ordered_fold = (codes[order], values[order], weight[order]), fold[order]
        size, total = codes.max() + 2, weight.sum()

        def tabulate(kept: np.ndarray | slice) -> np.ndarray:
            summary = _summarise(*(array[kept] for array in ordered), size=size)
            growth = total / (summary["count"].sum() or total)
            scaled = [summary[name] * (growth if name in TOTALS else 1) for name in self.statistics]
            return np.array(scaled, dtype=np.float32)

        oof = np.empty((len(self.statistics), len(codes)), dtype=np.float32)
        for number in range(INNER_FOLDS):
            inside = np.flatnonzero(fold == number)
            oof[:, inside] = tabulate(ordered_fold != number)[:, codes[inside]]
        return tabulate(slice(None)), oof


def _summarise(codes: np.ndarray, values: np.ndarray, weight: np.ndarray, *, size: int) -> Features:
    """Return each group's statistics, from rows that are sorted by group and then by value."""
    rows = np.bincount(codes, minlength=size)
    last = np.cumsum(rows) - 1
    first = last - rows + 1
    count, total = np.bincount(codes, weight, size), np.bincount(codes, weight * values, size)
    mean = total / np.where(rows > 0, count, np.nan)
    squares = np.bincount(codes, weight * (values - mean[codes]) ** 2, size)
    reached, halfway = np.cumsum(weight), np.cumsum(count) - count / 2
    or_missing = np.append(values, np.nan)

    def pick(places: np.ndarray) -> np.ndarray:
        return or_missing[np.where(rows > 0, np.clip(places, first, last), -1)]

    below, above = reached.searchsorted(halfway), reached.searchsorted(halfway, side="right")
    return {
        "count": count,
        "min": pick(first),
        "median": (pick(below) + pick(above)) / 2,
        "max": pick(last),
        "sum": total,
        "mean": mean,
        "deviation": np.sqrt(squares / np.where(rows > 1, count, np.nan)),
    }


def _name_feature(output: str, statistic: str, names: Sequence[str]) -> str:
    """Name a feature, giving the count one name because it is the same for every class."""
    return f"{'label' if statistic == 'count' else output}_{statistic}_by_{'_and_'.join(names)}"

"""How the label is spread within a row's group: from its count and lowest to its deviation."""

from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggestion
from foldstack.fold_steps.contract import INNER_PARTS, Features, as_list, label_columns, present
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.learners.contract import Context

STATISTICS = ("count", "min", "median", "max", "sum", "mean", "deviation")
TOTALS = ("count", "sum")


class LabelStatistics:
    """For each of `groups` (a name or a list of names), these `statistics` of its labels.

    A training row's come from the other inner parts, with count and sum scaled up to all the rows,
    so that they mean the same for a new row. Rows count by their weight. A group with no rows has
    a count and a sum of 0 and no other figure, and one row has no deviation.
    """

    def __init__(
        self,
        groups: str | Sequence[str | Sequence[str]],
        statistics: str | Sequence[str] = STATISTICS,
    ) -> None:
        self.groups = as_list(groups)
        self.statistics = as_list(statistics)
        for name in self.statistics:
            if name not in STATISTICS:
                hint = suggestion(str(name), STATISTICS)
                raise UserError(f"LabelStatistics has no statistic {name}. {hint}")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        outputs, targets = label_columns(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        part = labels.partition(INNER_PARTS, context.seed)
        groups = present(rows, self.groups) if self.statistics else []
        state: dict[str, object] = {"groups": groups}
        features: Features = {}
        for index, names in enumerate(groups):
            keys, codes = fit_groups(rows, names)
            tables: Features = {}
            for output, values in zip(outputs, targets.T, strict=True):
                context.check_clock()
                table, own = self._cross_fitted(codes, values, weight, part)
                made = [_name(output, statistic, names) for statistic in self.statistics]
                tables |= zip(made, table, strict=True)
                features |= zip(made, own, strict=True)
            state |= {
                f"keys_{index}": keys,
                f"names_{index}": list(tables),
                f"table_{index}": np.array(list(tables.values())),
            }
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        features: Features = {}
        for index, names in enumerate(state["groups"]):
            codes = find_groups(rows, names, state[f"keys_{index}"])
            features |= zip(state[f"names_{index}"], state[f"table_{index}"][:, codes], strict=True)
        return features

    def _cross_fitted(
        self, codes: np.ndarray, values: np.ndarray, weight: np.ndarray, part: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Statistics by groups, with a last group for new ones, and statistics by training rows."""
        order = np.lexsort((values, codes))
        order = order[weight[order] > 0]
        ordered, ordered_part = (codes[order], values[order], weight[order]), part[order]
        size, whole = codes.max() + 2, weight.sum()

        def table(kept: np.ndarray | slice) -> np.ndarray:
            figures = _figures(*(each[kept] for each in ordered), size=size)
            growth = whole / (figures["count"].sum() or whole)
            scaled = [figures[name] * (growth if name in TOTALS else 1) for name in self.statistics]
            return np.array(scaled, dtype=np.float32)

        own = np.empty((len(self.statistics), len(codes)), dtype=np.float32)
        for number in range(INNER_PARTS):
            inside = np.flatnonzero(part == number)
            own[:, inside] = table(ordered_part != number)[:, codes[inside]]
        return table(slice(None)), own


def _figures(codes: np.ndarray, values: np.ndarray, weight: np.ndarray, *, size: int) -> Features:
    """Of each group, from rows that are sorted by group and then by value."""
    rows = np.bincount(codes, minlength=size)
    last = np.cumsum(rows) - 1
    first = last - rows + 1
    count, total = np.bincount(codes, weight, size), np.bincount(codes, weight * values, size)
    mean = total / np.where(rows > 0, count, np.nan)
    squares = np.bincount(codes, weight * (values - mean[codes]) ** 2, size)
    reached, halfway = np.cumsum(weight), np.cumsum(count) - count / 2
    or_missing = np.append(values, np.nan)

    def at(places: np.ndarray) -> np.ndarray:
        return or_missing[np.where(rows > 0, np.clip(places, first, last), -1)]

    below, above = reached.searchsorted(halfway), reached.searchsorted(halfway, side="right")
    return {
        "count": count,
        "min": at(first),
        "median": (at(below) + at(above)) / 2,
        "max": at(last),
        "sum": total,
        "mean": mean,
        "deviation": np.sqrt(squares / np.where(rows > 1, count, np.nan)),
    }


def _name(output: str, statistic: str, names: Sequence[str]) -> str:
    """The count is the same for every class, and so has one name."""
    return f"{'label' if statistic == 'count' else output}_{statistic}_by_{'_and_'.join(names)}"

"""Features made up for any table, chosen on the fold's own training rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.arithmetic import OPERATIONS, Arithmetic, RowStatistics
from foldstack.fold_steps.contract import Features, FoldStep, label_columns
from foldstack.fold_steps.group_statistics import GroupStatistics
from foldstack.fold_steps.grouping import fit_groups
from foldstack.fold_steps.neighbours import NeighbourLabels
from foldstack.fold_steps.screening import Screen
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context, Shape

Plan = list[tuple[str, dict[str, Any]]]

STEPS: dict[str, Any] = {
    step.__name__: step
    for step in (Arithmetic, RowStatistics, GroupStatistics, TargetEncoding, NeighbourLabels)
}
COLUMNS_CONSIDERED = 40
NUMBERS_PAIRED = 10
CATEGORIES_PAIRED = 9
# z-scores. Many combinations are tried, so each must be clearly more than chance.
NOTABLE, STRIKING = 3.0, 6.0
COARSE_BANDS, COARSE_SIDE = 24, 8
MOST_CELLS = 60_000_000
MOST_ROWS_FOR_NEIGHBOURS = 300_000


class Generated:
    """`formulas` and `encodings` are the most arithmetic and target-encoded features to keep."""

    def __init__(self, formulas: int = 30, encodings: int = 60) -> None:
        self.formulas = formulas
        self.encodings = encodings

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        plan = self._plan(Screen(rows, labels, context))
        state: dict[str, Any] = {"plan": plan}
        features: Features = {}
        for number, (name, arguments) in enumerate(plan):
            context.check_clock()
            own_state, own = STEPS[name](**arguments).fit(rows, labels, context)
            state |= {f"{number}-{part}": value for part, value in own_state.items()}
            features |= {name: values.astype(np.float32) for name, values in own.items()}
        return state, {name: values for name, values in features.items() if _varies(values)}

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        features: Features = {}
        for number, (name, arguments) in enumerate(state["plan"]):
            step: FoldStep = STEPS[name](**arguments)
            prefix = f"{number}-"
            own = {p.removeprefix(prefix): state[p] for p in state if p.startswith(prefix)}
            features |= step.transform(rows, own, context)
        return features

    def seconds(self, shape: Shape) -> float:
        return 0.3 + min(shape.rows, 15_000) * 3e-5 + shape.rows * 7e-6

    def _plan(self, screen: Screen) -> Plan:
        # A large table gets fewer of each, to keep its folds in memory.
        room = min(1.0, MOST_CELLS / len(screen.rows) / (self.formulas + 2 * self.encodings + 1))
        strong = [column for column, gain in screen.gains.items() if gain > 0][:COLUMNS_CONSIDERED]
        singles, categories, repeated = _categories(screen)
        numbers = [
            column.name
            for column in strong
            if not column.levels
            and column.name not in categories
            and _levels(screen, column.name) > 2
        ][:NUMBERS_PAIRED]
        most = round(room * self.encodings / len(label_columns(screen.labels)[0]) ** 0.7)
        encoded = [[name] for name in singles][:most]
        encoded += _combinations(screen, categories, repeated, most - len(encoded))

        formulas = [[a, how, b] for a, b in combinations(numbers, 2) for how in OPERATIONS]
        within = [
            ([group], number) for group in singles[:3] for number in numbers[:4] if group != number
        ]
        candidates: Plan = [("Arithmetic", {"formulas": [formula]}) for formula in formulas]
        candidates += [("GroupStatistics", {"groups": [g], "columns": [n]}) for g, n in within]
        candidates += [("RowStatistics", {})]
        plan = _screened(screen, candidates, strong, round(room * self.formulas))
        plan += [("TargetEncoding", {"columns": encoded, "prior_rows": 5})]
        plan += [("GroupStatistics", {"groups": encoded})]
        if len(screen.rows) <= MOST_ROWS_FOR_NEIGHBOURS and (pair := _plane(screen, numbers[:6])):
            plan += [("NeighbourLabels", {"columns": pair, "count": [3, 10, 40]})]
        return plan


def _varies(values: np.ndarray) -> bool:
    return bool((values != values[0]).any() and not np.isnan(values).all())


def _levels(screen: Screen, name: str) -> int:
    return len(fit_groups(screen.judged, [name])[0])


def _surprise(screen: Screen, names: Sequence[str]) -> float:
    return screen.surprise(fit_groups(screen.judged, names)[1])


def _categories(screen: Screen) -> tuple[list[str], list[str], list[str]]:
    """Strongest first: the columns worth encoding alone, those that act as categories, and the
    other whole numbers that repeat.

    A number is worth encoding if its exact values say more than their order does, and whole
    numbers of which that is plainly true are codes.
    """
    ranked = list(screen.gains)
    weak_but_rich = [column for column in ranked[COLUMNS_CONSIDERED:] if column.levels > 10]
    singles, categories, repeated = [], [], []
    for column in ranked[:COLUMNS_CONSIDERED] + weak_but_rich:
        name = column.name
        keys, codes = fit_groups(screen.judged, [name])
        surprise = 0.0
        if not column.levels and COARSE_BANDS < len(keys) < 0.7 * len(codes):
            order = np.unique(screen.judged[name], return_inverse=True)[1]
            # Bands of equal rows would lump a count's long tail, which is no surprise.
            tail = np.digitize(order, np.quantile(order, [0.98, 0.99, 0.995]))
            surprise = screen.surprise(codes, screen.bands(name, COARSE_BANDS) * 4 + tail)
        is_whole = not (np.nan_to_num(screen.judged[name]) % 1).any()
        if column.levels or (is_whole and surprise > STRIKING):
            categories.append(name)
        elif is_whole and 1 < len(keys) < len(codes) / 8:
            repeated.append(name)
        if column.levels > 4 or surprise > NOTABLE:
            singles.append(name)
    return singles, categories, repeated


def _combinations(
    screen: Screen, categories: list[str], repeated: list[str], count: int
) -> list[list[str]]:
    """Pairs of a category with another or with a repeated number, and triples from the best."""
    names = (categories + repeated)[:CATEGORIES_PAIRED]

    def notable(candidates: Sequence[Sequence[str]], most: int) -> list[list[str]]:
        scored = [(_surprise(screen, one), list(one)) for one in candidates if _is_new(screen, one)]
        return [one for z, one in sorted(scored, reverse=True)[: max(most, 0)] if z > NOTABLE]

    pairs = notable([p for p in combinations(names, 2) if p[0] in categories], count * 2 // 3)
    grown = {tuple(sorted({*pair, name})) for pair in pairs[:8] for name in names}
    return pairs + notable(sorted(one for one in grown if len(one) == 3), count - len(pairs))


def _is_new(screen: Screen, names: Sequence[str]) -> bool:
    """Not where the others already settle one of the columns, as a town does its region."""
    fewer = combinations(names, len(names) - 1)
    most = max(len(fit_groups(screen.judged, part)[0]) for part in fewer)
    return len(fit_groups(screen.judged, names)[0]) > 1.02 * most


def _screened(screen: Screen, candidates: Plan, strong: Sequence[Any], count: int) -> Plan:
    labels = screen.labels.take(screen.fitted)
    features: Features = {}
    makers: dict[str, int] = {}
    for number, (name, arguments) in enumerate(candidates):
        made = STEPS[name](**arguments).fit(screen.sample, labels, screen.context)[1]
        features |= made
        makers |= dict.fromkeys(made, number)
    kept = {makers[name] for name in screen.strongest(features, strong, count)}
    return [candidates[number] for number in sorted(kept)]


def _plane(screen: Screen, numbers: Sequence[str]) -> list[str] | None:
    """Two numbers in whose plane the residuals cluster, as they do in latitude and longitude."""
    side = int(np.sqrt(len(screen.judged) / 6))
    fine, coarse = ({name: screen.bands(name, n) for name in numbers} for n in (side, COARSE_SIDE))
    scored = [
        (screen.surprise(fine[a] * side + fine[b], coarse[a] * side + coarse[b]), [a, b])
        for a, b in combinations(numbers, 2)
    ]
    surprise, pair = max(scored, default=(0, []))
    return pair if surprise > STRIKING else None

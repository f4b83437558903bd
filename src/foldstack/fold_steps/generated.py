"""Features generated for any table, chosen on the fold's own training rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.fold_steps.arithmetic import OPERATIONS, Arithmetic, RowStatistics
from foldstack.fold_steps.contract import Features, State, make_targets
from foldstack.fold_steps.digits import Digits, read_digit
from foldstack.fold_steps.formula_search import find_formulas
from foldstack.fold_steps.group_statistics import GroupStatistics
from foldstack.fold_steps.grouping import fit_groups
from foldstack.fold_steps.neighbours import NeighbourLabels
from foldstack.fold_steps.screening import Residuals, Screen
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context, Shape
from foldstack.learners.loaded_state import LoadedState, derive

Plan = list[tuple[str, dict[str, Any]]]

STEPS: dict[str, Any] = {
    step.__name__: step
    for step in (
        Arithmetic, Digits, RowStatistics, GroupStatistics, TargetEncoding, NeighbourLabels,
    )
}  # fmt: skip
COLUMNS_CONSIDERED = 40
NUMBERS_PAIRED = 10
CATEGORIES_PAIRED = 9
# Many combinations are tried, so the z-score of each must be clearly more than chance.
MIN_Z, STRONG_Z = 3.0, 6.0
COARSE_BINS, COARSE_SIDE = 24, 8
DIGIT_PLACES = range(-3, 3)
MAX_CELLS = 60_000_000
MAX_KNN_ROWS = 300_000


class Generated:
    """Up to `formulas` arithmetic features and `encodings` target encodings that a screen picks.

    With `neighbours`, two columns that act as coordinates also give their nearest rows' labels.
    """

    def __init__(self, formulas: int = 30, encodings: int = 60, neighbours: bool = True) -> None:
        self.formulas, self.encodings, self.neighbours = formulas, encodings, neighbours

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        plan = self._make_plan(Screen(rows, labels, context))
        state: dict[str, Any] = {"plan": plan}
        features: Features = {}
        for number, (name, arguments) in enumerate(plan):
            context.check_clock()
            step_state, new = STEPS[name](**arguments).fit(rows, labels, context)
            state |= {f"{number}-{key}": value for key, value in step_state.items()}
            features |= {name: values.astype(np.float32) for name, values in new.items()}
        return state, {name: values for name, values in features.items() if _is_varying(values)}

    def transform(self, rows: View, state: State, context: Context) -> Features:
        features: Features = {}
        for step, stored in derive(state, _load_steps):
            features |= step.transform(rows, stored, context)
        return features

    def seconds(self, shape: Shape) -> float:
        return (
            0.3 + min(shape.width, 60) * 0.01 + min(shape.rows, 15_000) * 3e-5 + shape.rows * 7e-6
        )

    def _make_plan(self, screen: Screen) -> Plan:
        # A large table gets fewer of each, to keep its folds in memory.
        room = min(1.0, MAX_CELLS / len(screen.rows) / (self.formulas + 2 * self.encodings + 1))
        strong = [column for column, gain in screen.gains.items() if gain > 0][:COLUMNS_CONSIDERED]
        residuals = Residuals(screen)
        singles, categories, repeated = _find_categories(residuals)
        numbers = [c.name for c in strong if not c.levels and c.name not in categories]
        numbers = [name for name in numbers if residuals.count_groups([name]) > 2][:NUMBERS_PAIRED]
        limit = round(room * self.encodings / len(make_targets(screen.labels)[0]) ** 0.7)
        encoded = [[name] for name in singles][:limit]
        encoded += _find_combinations(residuals, categories, repeated, limit - len(encoded))

        formulas = [[a, how, b] for a, b in combinations(numbers, 2) for how in OPERATIONS]
        formulas += [f for f in find_formulas(residuals, 3 * self.formulas) if f not in formulas]
        within = [([group], n) for group in singles[:3] for n in numbers[:4] if group != n]
        candidates: Plan = [("Arithmetic", {"formulas": [formula]}) for formula in formulas]
        candidates += [("GroupStatistics", {"groups": [g], "columns": [n]}) for g, n in within]
        candidates += [("RowStatistics", {})]
        plan = _select_candidates(screen, candidates, strong, round(room * self.formulas))
        plan += [("Digits", {"digits": _find_digits(residuals, numbers)})]
        plan += [("TargetEncoding", {"columns": encoded, "prior_rows": 5})]
        plan += [("GroupStatistics", {"groups": encoded})]
        may_search = self.neighbours and len(screen.rows) <= MAX_KNN_ROWS
        if may_search and (pair := _find_coordinates(residuals, numbers[:6])):
            plan += [("NeighbourLabels", {"columns": pair, "count": [3, 10, 40]})]
        return plan


def _load_steps(state: State) -> list[tuple[Any, State]]:
    """Return the plan's steps with their states, and all its formulas as one step."""
    steps: list[tuple[Any, State]] = []
    for number, (name, arguments) in enumerate(state["plan"]):
        prefix, step = f"{number}-", STEPS[name](**arguments)
        stored = LoadedState(
            {k.removeprefix(prefix): state[k] for k in state if k.startswith(prefix)}
        )
        if steps and isinstance(step, Arithmetic) and isinstance(steps[-1][0], Arithmetic):
            step = Arithmetic([*steps.pop()[0].formulas, *step.formulas])
        steps.append((step, stored))
    return steps


def _is_varying(values: np.ndarray) -> bool:
    return bool((values != values[0]).any() and not np.isnan(values).all())


def _find_categories(residuals: Residuals) -> tuple[list[str], list[str], list[str]]:
    """Return the columns to encode alone, those that act as categories, and repeating integers.

    Each list has the strongest first. A number is worth encoding if its exact values say more than
    their order does, and integers of which that is plainly true are codes.
    """
    ranked, rows = list(residuals.screen.gains), residuals.rows
    weak_but_rich = [column for column in ranked[COLUMNS_CONSIDERED:] if column.levels > 10]
    singles, categories, repeated = [], [], []
    for column in ranked[:COLUMNS_CONSIDERED] + weak_but_rich:
        name, z = column.name, 0.0
        keys, codes = fit_groups(rows, [name])
        if not column.levels and COARSE_BINS < len(keys) < 0.7 * len(codes):
            order = np.unique(rows[name], return_inverse=True)[1]
            # Bins of equal size would lump a count's long tail together and inflate the z-score.
            tail = np.digitize(order, np.quantile(order, [0.98, 0.99, 0.995]))
            z = residuals.compute_z_score(codes, residuals.bin_column(name, COARSE_BINS) * 4 + tail)
        is_whole = not (np.nan_to_num(rows[name]) % 1).any()
        if column.levels or (is_whole and z > STRONG_Z):
            categories.append(name)
        elif is_whole and 1 < len(keys) < len(codes) / 8:
            repeated.append(name)
        if column.levels > 4 or z > MIN_Z:
            singles.append(name)
    return singles, categories, repeated


def _find_combinations(
    residuals: Residuals, categories: list[str], repeated: list[str], count: int
) -> list[list[str]]:
    """Pair a category with another or with a repeating integer, and extend the best to triples."""
    names = (categories + repeated)[:CATEGORIES_PAIRED]

    def keep_best(candidates: Sequence[Sequence[str]], limit: int) -> list[list[str]]:
        new = [list(group) for group in candidates if _is_new(residuals, group)]
        scored = [(residuals.compute_z_score(fit_groups(residuals.rows, g)[1]), g) for g in new]
        return [group for z, group in sorted(scored, reverse=True)[: max(limit, 0)] if z > MIN_Z]

    pairs = keep_best([p for p in combinations(names, 2) if p[0] in categories], count * 2 // 3)
    grown = {tuple(sorted({*pair, name})) for pair in pairs[:8] for name in names}
    return pairs + keep_best(sorted(g for g in grown if len(g) == 3), count - len(pairs))


def _is_new(residuals: Residuals, names: Sequence[str]) -> bool:
    """Return whether no column follows from the others, as a region does from its town."""
    without_one = max(map(residuals.count_groups, combinations(names, len(names) - 1)))
    return residuals.count_groups(names) > 1.02 * without_one


def _select_candidates(screen: Screen, candidates: Plan, strong: list[Column], count: int) -> Plan:
    features: Features = {}
    source: dict[str, int] = {}
    for number, (name, arguments) in enumerate(candidates):
        _, new = STEPS[name](**arguments).fit(screen.sample, screen.sample_labels, screen.context)
        features |= new
        source |= dict.fromkeys(new, number)
    kept = {source[name] for name in screen.find_best(features, strong, count)}
    return [candidates[number] for number in sorted(kept)]


def _find_digits(residuals: Residuals, numbers: Sequence[str]) -> list[tuple[str, int]]:
    """Return the digits that say more than their number's size does."""
    found = []
    for name in numbers:
        if residuals.count_groups([name]) <= COARSE_BINS:
            continue
        spread = np.subtract(*np.nanquantile(residuals.rows[name].astype(float), [0.75, 0.25]))
        # A digit that turns over only a few times is a coarse bin, which trees find alone.
        for place in (place for place in DIGIT_PLACES if 10.0**place < spread / 30):
            codes = np.fmin(read_digit(residuals.rows, name, place), 10).astype(np.intp)
            if residuals.compute_z_score(codes) > 2 * STRONG_Z:
                found.append((name, place))
    return found


def _find_coordinates(residuals: Residuals, numbers: Sequence[str]) -> list[str] | None:
    """Return two numbers in whose plane the residuals cluster, such as latitude and longitude."""
    side = int(np.sqrt(len(residuals.rows) / 6))
    fine, coarse = ({n: residuals.bin_column(n, k) for n in numbers} for k in (side, COARSE_SIDE))
    scored = [
        (residuals.compute_z_score(fine[a] * side + fine[b], coarse[a] * side + coarse[b]), [a, b])
        for a, b in combinations(numbers, 2)
    ]
    z, pair = max(scored, default=(0, []))
    return pair if z > STRONG_Z else None

"""Holding the rows to predict to the levels and ranges that a run was trained on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldstack.cache.store import Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import list_columns_after, load_columns
from foldstack.core.table import Table
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError, format_names
from foldstack.features.exclusion import format_override
from foldstack.features.ruined import find_ruined
from foldstack.runs.saved import Branch, SavedRun

# Columns carry weight if they have an average feature's share of the importance, within these ends.
MIN_WEIGHT, MAX_WEIGHT = 0.01, 0.05


def check_new_values(
    run: SavedRun,
    branch: Branch,
    tables: Mapping[str, Table],
    file: str,
    allow: Sequence[str],
    store: Store,
) -> list[str]:
    """Refuse ruined columns that carry weight in the stack, and return notes on the others.

    A run of format 1 stored no levels or ranges, so it takes any file.
    """
    plan = branch.plan
    if "values" not in plan.layout:
        return []
    allow = [*allow, *plan.competition.allow]
    skipped = [name for name in plan.schemas[ROWS] if matches_column(allow, name)]
    skipped += plan.hidden_columns[ROWS]
    found = find_ruined(plan.layout["values"], tables[ROWS], plan.competition, skipped)
    notes = [f"In {file}, {ruin.name} {ruin.problem}." for ruin in found]
    # New rows often come one year or one branch at a time, and the models suit those.
    if not (ruins := [ruin for ruin in found if not ruin.may_be_segment]):
        return notes
    importance = compute_importance(run, branch) if branch.models else {}

    def weigh(*columns: str) -> float:
        if not branch.models:
            return 1.0  # Every column that a scorecard uses gives points.
        sources = _find_dependent_features(branch, tables, columns, store)
        # A fold step names its features after those that it made them from.
        return sum(
            share
            for name, share in importance.items()
            if any(f"_{source}_" in f"_{name}_" for source in sources)
        )

    min_weight = np.clip(1 / len(load_columns(plan.layout)), MIN_WEIGHT, MAX_WEIGHT)
    if weigh(*(ruin.name for ruin in ruins)) < min_weight:
        return notes
    worst, *others = sorted(ruins, key=lambda ruin: -weigh(ruin.name))
    raise UserError(
        f"In {file}, {worst.name} {worst.problem}, and the models lean on it. Correct the file, "
        f"or set {format_override('allow', worst.name)} to predict from it as it is."
        + (f" Also unlike training: {format_names(r.name for r in others)}." if others else "")
    )


def compute_importance(run: SavedRun, branch: Branch) -> dict[str, float]:
    """Return each of a branch's features' share of the whole stack's importance."""
    weights = np.abs(list(run.read_weights().values()))
    by_model = dict(zip(run.inputs, weights / (weights.sum() or 1), strict=True))
    matrix, shares = load_columns(branch.plan.layout), defaultdict[str, float](float)
    for name, fitted in branch.models.items():
        for member in fitted.members if by_model.get(name) else ():
            values = member.fit.importance
            values = values / (values.sum() or 1) * by_model[name] / len(fitted.members)
            for column, value in zip(list_columns_after(matrix, member.steps), values, strict=True):
                shares[column.name] += float(value)
    return shares


def _find_dependent_features(
    branch: Branch, tables: Mapping[str, Table], columns: Sequence[str], store: Store
) -> set[str]:
    """Return the columns, and the features of these rows that change without them."""
    plan = branch.plan
    hidden = plan.hidden_columns | {ROWS: [*plan.hidden_columns[ROWS], *columns]}
    with branch.use_code():
        whole = plan.build_matrix(tables, store).loaded
        without = replace(plan, hidden_columns=hidden).build_matrix(tables, store).loaded
    is_same = np.isclose(whole.values, without.values, equal_nan=True).all(axis=0)
    return {*columns, *(c.name for c, same in zip(whole.columns, is_same, strict=True) if not same)}

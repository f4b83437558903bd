"""What each of the file's columns adds to a row's prediction, through all of a saved run.

A typical applicant is turned into the row one column at a time, and each column is credited with
the change that it makes. The changes add up to the row's own prediction, whatever the models are.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from foldstack.cache.memory_store import MemoryStore
from foldstack.config.competition import ROWS
from foldstack.core.sampling import shuffle_rows
from foldstack.core.table import Table
from foldstack.data.tables.names import strip_companion
from foldstack.errors import UserError
from foldstack.features.plan import FeaturePlan
from foldstack.features.reference_rows import select_rows
from foldstack.runs.saved import SavedRun
from foldstack.stacking.calibration import to_log_odds
from foldstack.system.terminal import Terminal

BASE = "(base)"
CELLS_PER_CHUNK = 20_000_000
# Takes the tables of some rows, and returns the run's predictions as rows by outputs.
Predict = Callable[[Mapping[str, Table]], np.ndarray]


def check_explainable(run: SavedRun, name: str) -> None:
    task, plan = run.stack.model.task, run.branches[0].plan
    if task.outputs > 1 or task.is_ranking or plan.competition.logs:
        raise UserError("Contributions need a target with two classes, or an amount.")
    if len(run.branches) > 1:
        raise UserError(f"{name} stacks several runs, so it has no contributions. Explain each.")
    if "typical" not in plan.layout:
        raise UserError(f"{name} was saved before runs had contributions. Train it again.")


def compute_contributions(
    run: SavedRun, tables: Mapping[str, Table], predict: Predict, terminal: Terminal
) -> pl.DataFrame:
    """Return a column for each of the file's, and BASE, which is the typical applicant's value.

    The values are log odds for a class. They are the mean over one order of the columns and its
    reverse, which is the Shapley value if no more than two columns act together.
    """
    plan, main = run.branches[0].plan, tables[ROWS]
    groups = _group_columns(plan, main)
    order = shuffle_rows(len(groups), seed=0)
    size = max(1, CELLS_PER_CHUNK // (2 * len(groups) * len(main.schema)))
    parts = []
    for start, end in pairwise([*range(0, main.height, size), main.height]):
        terminal.show_progress(f"{start:,}/{main.height:,} rows explained", start, main.height)
        own = select_rows(plan.link(tables), np.arange(start, end), MemoryStore()).entries
        frame = own[ROWS].read()

        def evaluate(rows: pl.DataFrame, own: Mapping[str, Table] = own) -> np.ndarray:
            values = predict({**own, ROWS: own[ROWS].replace(rows)})[:, 0]
            return to_log_odds(values) if run.stack.model.task.predicts_probabilities else values

        used = {column for columns in groups.values() for column in columns}
        typical = frame.with_columns(
            pl.lit(column).first().cast(frame[column.name].dtype, strict=False).alias(column.name)
            for column in plan.layout["typical"]
            if column.name in used
        )
        orders = [[[*groups.values()][at] for at in way] for way in (order, order[::-1])]
        forward, backward = _walk(typical, frame, orders, evaluate)
        changes = (np.diff(forward, axis=0) + np.diff(backward, axis=0)[::-1]) / 2
        parts.append(np.vstack([changes[np.argsort(order)], forward[0]]))
    terminal.close()
    return pl.DataFrame(dict(zip([*groups, BASE], np.hstack(parts), strict=True)))


def _group_columns(plan: FeaturePlan, main: Table) -> dict[str, list[str]]:
    """Name what moves together: a column with its words, or the keys that bring side tables."""
    competition, groups = plan.competition, dict[str, list[str]]()
    unused = competition.unused(plan.hidden_columns[ROWS])
    keys = {
        column for table in competition.children(ROWS).values() for column in table.parent_columns
    }
    # An id is unused, unless its parts are features.
    split = getattr(competition.blocks.get("code_parts"), "columns", ())
    for name in plan.layout["typical"].columns:
        if name in main.schema and (name not in unused or name in split):
            is_history = name in keys and name in competition.not_features
            title = f"({', '.join(competition.children(ROWS))})" if is_history else name
            groups.setdefault(strip_companion(title), []).append(name)
    return groups


def _walk(
    start: pl.DataFrame,
    end: pl.DataFrame,
    orders: Sequence[Sequence[list[str]]],
    evaluate: Callable[[pl.DataFrame], np.ndarray],
) -> np.ndarray:
    """Return orders by steps by rows of the value as each group of columns takes the `end`'s.

    A step that changes nothing for a row is not predicted, and all the others are at once.
    """
    frames, sources, count = [start[:1]], [], 1
    for order in orders:
        current, source = start, [np.zeros(end.height, int)]
        for columns in order:
            differs = np.any([end[c].ne_missing(start[c]).to_numpy() for c in columns], axis=0)
            current = current.with_columns(end[column] for column in columns)
            frames.append(current.filter(differs))
            source.append(np.where(differs, count + differs.cumsum() - 1, source[-1]))
            count += frames[-1].height
        sources.append(source)
    return np.asarray(evaluate(pl.concat(frames, rechunk=True))[np.array(sources)])

"""Keeping out the features through which a monotone column could move a prediction either way."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.cache.memory_store import MemoryStore
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import RAW, ROWS, Competition
from foldstack.core.matrix import Matrix
from foldstack.core.sampling import sample_rows
from foldstack.data.column_lookup import find_column
from foldstack.errors import UserError, format_names, suggest
from foldstack.features.encoding import Layout
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.features.reference_rows import select_rows

SAMPLE_ROWS = 5000
GRID_QUANTILES = (0, 0.02, 0.25, 0.5, 0.75, 0.98, 1)
# How a feature moves as a column rises, beside 1 for up and -1 for down.
STILL, BOTH_WAYS = 0, 2


def apply_monotone(
    plan: FeaturePlan, tables: LinkedTables, store: Store
) -> tuple[FeaturePlan, list[str]]:
    """Return the plan without the features that could break a constraint, and notes on them.

    A block's feature that changes with a constrained column stays only if the user has constrained
    it too, and in every trial it moves as the two constraints together require.
    """
    if not plan.competition.monotone:
        return plan, []
    layout, competition = Layout(plan.layout), _resolve_names(plan)
    signs, unsafe, notes = competition.monotone_signs, set[str](), []
    # A block's own feature has no what-if, since it is made from columns.
    for name in (name for name in signs if name in plan.schemas[ROWS]):
        moves = _find_moves(plan, tables, name, store)
        wrong = [f for f in moves if f in signs and moves[f] * signs[f] != signs[name]]
        if wrong:
            how = {1: "rises", -1: "falls"}.get(moves[wrong[0]], "moves both ways, or goes blank,")
            if wrong[0] == name:
                raise UserError(
                    f"A block replaces {name} with a feature that {how} as it rises. Have the "
                    f"block give that feature another name, or remove monotone.{name}."
                )
            raise UserError(
                f"{wrong[0]} {how} as {name} rises, so their monotone constraints cannot both "
                f"hold. Remove monotone.{wrong[0]}, which leaves that feature out."
            )
        if free := [feature for feature in moves if feature not in signs]:
            unsafe.update(free)
            notes.append(
                f"Kept out, since they change with the monotone {name}: {format_names(free)}. To "
                "let one in, give it a constraint of its own."
            )
    kept = [at for at, column in enumerate(layout.columns) if column.name not in unsafe]
    entry = store.entry(
        "layouts", plan.layout.key, kept, build=lambda: layout.select(kept).artifacts
    )
    return replace(plan, competition=competition, layout=entry), notes


def _resolve_names(plan: FeaturePlan) -> Competition:
    """Spell each name as its feature's, and drop those that no model sees, which need nothing."""
    competition, columns = plan.competition, {c.name: c for c in Layout(plan.layout).columns}
    hidden = [name for names in plan.hidden_features.values() for name in names]
    known, resolved = [*columns, *plan.schemas[ROWS], *hidden], dict[str, str]()
    for given, direction in competition.monotone.items():
        if (name := find_column(given, list(dict.fromkeys(known)))) is None:
            raise UserError(f"monotone names {given}, which is no column. {suggest(given, known)}")
        kind = plan.schemas[ROWS].get(name, {}).get("type", "number")
        has_role = name in (
            *competition.not_features,
            *competition.join_columns,
            competition.cutoff,
        )
        is_text = name in columns and columns[name].levels
        if is_text or has_role or kind not in ("integer", "number"):
            raise UserError(f"monotone.{given} needs a feature that holds numbers. Remove it.")
        if name not in plan.schemas[ROWS] and name in columns and columns[name].source == RAW:
            raise UserError(
                f"monotone.{given} names a look-up table's column, which blocks may read unseen. "
                "Put that column in the main file."
            )
        is_used = name in columns or name in plan.hidden_columns[ROWS] or name in hidden
        if not is_used and competition.blocks:
            raise UserError(
                f"monotone.{given} names a column that is constant or not included, but that "
                "blocks may read. Include it, or else exclude it."
            )
        resolved |= {name: direction} if name in columns else {}
    return competition.model_copy(update={"monotone": resolved})


def _find_moves(plan: FeaturePlan, tables: LinkedTables, name: str, store: Store) -> dict[str, int]:
    """Return how each feature moves as this column rises, unless it stays still."""
    if not (plan.competition.blocks or plan.details):
        return {}

    def build() -> Artifacts:
        matrices = _build_what_ifs(plan, tables, name)
        before = next(matrices)
        rises, falls = np.zeros((2, len(before.columns)), bool)
        for after in matrices:
            _check_details(name, before.details, after.details)
            is_text = np.array([column.levels > 0 for column in after.columns])
            is_up, is_down = after.values > before.values, after.values < before.values
            jumps = (np.isnan(after.values) != np.isnan(before.values)) | (
                is_text & (is_up | is_down)
            )
            rises, falls = (
                rises | (is_up | jumps).any(axis=0),
                falls | (is_down | jumps).any(axis=0),
            )
            before = after
        moves = np.select([rises & falls, rises, falls], [BOTH_WAYS, 1, -1], STILL).tolist()
        by_name = dict(zip((column.name for column in before.columns), moves, strict=True))
        return {"moves": {n: move for n, move in by_name.items() if move != STILL}}

    keys = [entry.key for entry in (plan.layout, *plan.details.values())]
    return dict(store.entry("guards", keys, name, code_key(__name__), build=build)["moves"])


def _build_what_ifs(plan: FeaturePlan, tables: LinkedTables, name: str) -> Iterator[Matrix]:
    """Yield the same rows' matrix with the column at each of a rising grid of values."""
    store, main = MemoryStore(), tables.entries[ROWS]
    column = main.select([name]).to_series().drop_nulls().sort()
    grid = column.gather([round(share * (len(column) - 1)) for share in GRID_QUANTILES])
    entries = select_rows(tables, sample_rows(main.height, SAMPLE_ROWS), store).entries
    frame = entries[ROWS].read()
    for value in grid.unique(maintain_order=True):
        changed = frame.with_columns(pl.lit(value, column.dtype).alias(name))
        yield plan.build_matrix({**entries, ROWS: entries[ROWS].replace(changed)}, store).loaded


def _check_details(name: str, before: Mapping[str, Matrix], after: Mapping[str, Matrix]) -> None:
    for block, matrix in after.items():
        # A row's details come in no fixed order.
        old, new = (np.sort(each.values, axis=0) for each in (before[block], matrix))
        if not np.array_equal(old, new, equal_nan=True):
            raise UserError(
                f"The details {block} change with {name}, so its monotone constraint cannot hold. "
                f"Set exclude={block}, or remove monotone.{name}."
            )

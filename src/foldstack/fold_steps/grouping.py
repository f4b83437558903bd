"""Groups of rows that share the values of some columns, and tables of statistics by group."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foldstack.core.matrix import View
from foldstack.fold_steps.contract import State

# Odd, so that multiplying by it loses no bits.
MIXER = np.uint64(0x9E3779B97F4A7C15)


class GroupTable(NamedTuple):
    """Statistics by groups, for the groups of the columns `names` that have these sorted `keys`."""

    names: list[str]
    keys: np.ndarray
    values: np.ndarray

    def look_up(self, rows: View, unseen: np.ndarray | float = 0) -> np.ndarray:
        """Return statistics by rows, with `unseen` for a row whose group is not in the table."""
        values = np.insert(self.values, len(self.keys), unseen, axis=1)
        return values.take(find_groups(rows, self.names, self.keys), axis=1)


def pack_tables(tables: Sequence[GroupTable], name: str, head: np.ndarray) -> State:
    """Store the tables end to end in a few arrays, their values under `name` after `head`."""
    keys = np.concatenate([np.empty(0, np.uint64), *(table.keys for table in tables)])
    values = np.concatenate([head, *(table.values.T for table in tables)], dtype=head.dtype)
    return {"sizes": [len(table.keys) for table in tables], "keys": keys, name: values}


def unpack_tables(groups: list[list[str]], state: State, values: np.ndarray) -> list[GroupTable]:
    ends = np.cumsum(state["sizes"], dtype=int)
    return list(map(GroupTable, groups, np.split(state["keys"], ends), np.hsplit(values.T, ends)))


def fit_groups(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups' sorted keys and each row's group, with missing as one more value."""
    if (memo := ("groups", *names)) not in rows.memo:
        levels = [rows.get_column(name).levels for name in names]
        if all(levels) and math.prod(count + 2 for count in levels) <= len(rows):
            keys, codes = _group_categories(rows, names)
        else:
            keys, codes = np.unique(_hash_rows(rows, names), return_inverse=True)
        rows.memo[memo] = keys, codes.astype(np.int32, copy=False)
    return rows.memo[memo]


def find_groups(rows: View, names: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """Return each row's group, or `len(keys)` for a new one."""
    row_keys, row_codes = fit_groups(rows, names)
    codes = np.minimum(np.searchsorted(keys, row_keys), len(keys) - 1)
    return np.where(keys[codes] == row_keys, codes, len(keys))[row_codes]


def _group_categories(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Group by categories, whose combinations are so few that one row of each is hashed."""
    cell = np.zeros(len(rows), dtype=np.intp)
    for name in names:
        count = rows.get_column(name).levels
        cell *= count + 2
        cell += np.fmin(rows[name], count + 1).astype(np.intp)
    example = np.full(cell.max() + 1, -1)
    example[cell] = np.arange(len(rows))
    used = example >= 0
    groups = np.zeros(len(example), dtype=np.int32)
    keys, groups[used] = np.unique(_hash_rows(rows, names, example[used]), return_inverse=True)
    return keys, groups[cell]


def _hash_rows(rows: View, names: Sequence[str], subset: np.ndarray | None = None) -> np.ndarray:
    keys = np.zeros(len(rows if subset is None else subset), dtype=np.uint64)
    for name in names:
        values = rows[name] if subset is None else rows[name][subset]
        # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
        bits = np.where(np.isnan(values), np.float32(np.inf), values + np.float32(0))
        keys = keys * MIXER + bits.view(np.uint32)
    return keys

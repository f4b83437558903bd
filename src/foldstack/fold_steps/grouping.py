"""Groups of rows that share the values of some columns, and tables of statistics by group."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from foldstack.core.matrix import View
from foldstack.fold_steps.contract import State
from foldstack.learners.loaded_state import FEW_ROWS

# Odd, so that multiplying by it loses no bits.
MIXER = np.uint64(0x9E3779B97F4A7C15)
Groups = tuple[tuple[str, ...], ...]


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


class PackedTables:
    """Tables that lie end to end, with `values` as groups by statistics."""

    def __init__(
        self, groups: list[list[str]], state: State, values: np.ndarray, unseen: np.ndarray
    ) -> None:
        self.groups, self.keys = groups, state["keys"]
        self.starts = np.cumsum([0, *state["sizes"]]).tolist()
        self.values = np.ascontiguousarray(np.vstack([values, unseen]).T)

    def look_up(self, rows: View) -> Iterable[np.ndarray]:
        """Give each table's statistics by rows, with `unseen` for a row of a new group."""
        if self.groups and len(rows) <= FEW_ROWS:
            return list(self.values[:, self._find_all(rows)].swapaxes(0, 1))
        return (self.values.take(self._find(rows, n), axis=1) for n in range(len(self.groups)))

    def _find(self, rows: View, table: int) -> np.ndarray:
        start, end = self.starts[table : table + 2]
        found = find_groups(rows, self.groups[table], self.keys[start:end])
        return np.where(found < end - start, found + start, len(self.keys))

    def _find_all(self, rows: View) -> np.ndarray:
        """Find the rows in every table at once, where `_find` spends most of its time on calls."""
        groups, keys, order = self._index
        # Other folds have mostly the same groups, and are given the same rows.
        if (hashes := rows.memo.get(groups)) is None:
            hashes = rows.memo[groups] = _hash_for_all(rows, groups)
        nearest = np.minimum(keys.searchsorted(hashes), len(keys) - 1)
        return np.where(keys[nearest] == hashes, order[nearest], len(keys))

    @cached_property
    def _index(self) -> tuple[Groups, np.ndarray, np.ndarray]:
        """Return the groups' columns, all the keys mixed with their tables, and their order."""
        tables = np.repeat(np.arange(len(self.groups), dtype=np.uint64), np.diff(self.starts))
        order = np.argsort(keys := self.keys * MIXER + tables)
        return tuple(map(tuple, self.groups)), keys[order], order


def _hash_for_all(rows: View, groups: Groups) -> np.ndarray:
    """Return each table's key for each row, mixed with the table's number."""
    names, places = _place_columns(groups)
    bits = _read_bits(np.array([np.zeros(len(rows), np.float32), *(rows[n] for n in names)]))
    hashes = np.zeros((len(groups), len(rows)), dtype=np.uint64)
    for column in bits[places]:
        hashes = hashes * MIXER + column
    return hashes * MIXER + np.arange(len(groups), dtype=np.uint64)[:, None]


@lru_cache(1024)
def _place_columns(groups: Groups) -> tuple[list[str], np.ndarray]:
    """Number the columns from 1. A 0 in front of a group's columns leaves its hash as it is."""
    names, width = list(dict.fromkeys(chain(*groups))), max(map(len, groups))
    places = [[0] * (width - len(group)) + [names.index(n) + 1 for n in group] for group in groups]
    return names, np.array(places).T


def fit_groups(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups' sorted keys and each row's group, with missing as one more value."""
    rows, memo = rows.narrow(names), ("groups", *names)
    if memo not in rows.memo:
        levels = [rows.get_column(name).levels for name in names]
        if levels and all(levels) and math.prod(count + 2 for count in levels) <= len(rows):
            keys, codes = _group_categories(rows, names)
        else:
            keys, codes = np.unique(
                _hash_columns((rows[name] for name in names), len(rows)), return_inverse=True
            )
        rows.memo[memo] = keys, codes.astype(np.int32, copy=False)
    return rows.memo[memo]


def find_groups(rows: View, names: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """Return each row's group, or `len(keys)` for a new one."""
    row_keys, row_codes = fit_groups(rows, names)
    codes = np.minimum(np.searchsorted(keys, row_keys), len(keys) - 1)
    return np.where(keys[codes] == row_keys, codes, len(keys)).take(row_codes)


def _group_categories(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Group by categories, whose combinations are so few that each is hashed once."""
    sizes = [rows.get_column(name).levels + 2 for name in names]
    codes = (
        np.fmin(rows[n], size - 1).astype(np.intp) for n, size in zip(names, sizes, strict=True)
    )
    cell = next(codes)
    for size, code in zip(sizes[1:], codes, strict=True):
        cell = cell * size + code
    is_used = np.zeros(math.prod(sizes), bool)
    is_used[cell] = True
    used = np.flatnonzero(is_used)
    combined = zip(np.unravel_index(used, sizes), sizes, strict=True)
    columns = (
        np.where(code < size - 1, code, np.nan).astype(np.float32) for code, size in combined
    )
    groups = np.zeros(len(is_used), dtype=np.int32)
    keys, groups[used] = np.unique(_hash_columns(columns, len(used)), return_inverse=True)
    return keys, groups.take(cell)


def _hash_columns(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    keys = np.zeros(rows, dtype=np.uint64)
    for values in columns:
        keys = keys * MIXER + _read_bits(values)
    return keys


def _read_bits(values: np.ndarray) -> np.ndarray:
    """Adding zero turns -0.0 into 0.0, and NaN has many bit patterns."""
    return np.where(np.isnan(values), np.float32(np.inf), values + np.float32(0)).view(np.uint32)

"""Numbering the distinct values, or combinations of values, of some columns."""

import math
from collections.abc import Sequence

import numpy as np

from foldstack.core.matrix import View

# Odd, so that multiplying by it loses no bits.
MIXER = np.uint64(0x9E3779B97F4A7C15)


def fit_groups(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the groups, and each row's group. Missing is a value like any other."""
    if (memo := ("groups", *names)) not in rows.memo:
        levels = [rows.columns[rows.position[name]].levels for name in names]
        if all(levels) and math.prod(count + 2 for count in levels) <= len(rows):
            keys, codes = _tabulated(rows, names, levels)
        else:
            keys, codes = np.unique(_keys(rows, names), return_inverse=True)
        rows.memo[memo] = keys, codes.astype(np.int32, copy=False)
    keys, codes = rows.memo[memo]
    return keys, codes


def find_groups(rows: View, names: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """Each row's group, or `len(keys)` for a new one."""
    own_keys, own_codes = fit_groups(rows, names)
    codes = np.minimum(np.searchsorted(keys, own_keys), len(keys) - 1)
    return np.where(keys[codes] == own_keys, codes, len(keys))[own_codes]


def _tabulated(
    rows: View, names: Sequence[str], levels: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Categories have few combinations, so only one row of each needs a key, and a sort."""
    cell = np.zeros(len(rows), dtype=np.intp)
    for name, count in zip(names, levels, strict=True):
        cell *= count + 2
        cell += np.fmin(rows[name], count + 1).astype(np.intp)
    example = np.full(cell.max() + 1, -1)
    example[cell] = np.arange(len(rows))
    used = example >= 0
    groups = np.zeros(len(example), dtype=np.int32)
    keys, groups[used] = np.unique(_keys(rows, names, example[used]), return_inverse=True)
    return keys, groups[cell]


def _keys(rows: View, names: Sequence[str], some: np.ndarray | None = None) -> np.ndarray:
    keys = np.zeros(len(rows if some is None else some), dtype=np.uint64)
    for name in names:
        values = rows[name] if some is None else rows[name][some]
        # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
        bits = np.where(np.isnan(values), np.float32(np.inf), values + np.float32(0))
        keys = keys * MIXER + bits.view(np.uint32)
    return keys

"""Numbering the distinct values, or combinations of values, of some columns."""

from collections.abc import Sequence

import numpy as np

from foldstack.matrix import View

# Odd, so that multiplying by it loses no bits.
MIXER = np.uint64(0x9E3779B97F4A7C15)


def fit_groups(rows: View, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the groups, and each row's group. Missing is a value like any other."""
    if (memo := ("groups", *names)) not in rows.memo:
        keys, codes = np.unique(_keys(rows, names), return_inverse=True)
        rows.memo[memo] = keys, codes.astype(np.int32)
    keys, codes = rows.memo[memo]
    return keys, codes


def find_groups(rows: View, names: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """Each row's group, or `len(keys)` for a new one."""
    own_keys, own_codes = fit_groups(rows, names)
    codes = np.minimum(np.searchsorted(keys, own_keys), len(keys) - 1)
    return np.where(keys[codes] == own_keys, codes, len(keys))[own_codes]


def _keys(rows: View, names: Sequence[str]) -> np.ndarray:
    keys = np.zeros(len(rows), dtype=np.uint64)
    for name in names:
        values = rows[name]
        # Adding zero turns -0.0 into 0.0, and NaN has many bit patterns.
        bits = np.where(np.isnan(values), np.float32(np.inf), values + np.float32(0))
        keys = keys * MIXER + bits.view(np.uint32)
    return keys

"""Strata that balance one set of folds for several targets at once."""

import numpy as np
import polars as pl

MIN_STRATUM_ROWS = 20


def assign_strata(targets: pl.DataFrame) -> np.ndarray:
    """Return each row's stratum, from the rarer side of each target and of its blanks.

    The rarest flag that a row has always decides, so a rare target's rows reach every fold. A
    commoner flag divides a stratum further only where both parts stay large.
    """
    flags = [flag for column in targets for flag in _list_flags(column)]
    strata, count = np.zeros(targets.height, dtype=np.int64), 1
    for flag in sorted(flags, key=np.count_nonzero):
        inside, outside = (np.bincount(strata[rows], minlength=count) for rows in (flag, ~flag))
        is_divided = np.minimum(inside, outside) >= MIN_STRATUM_ROWS
        is_divided[0] = True
        new = np.where(is_divided, count + np.cumsum(is_divided) - 1, np.arange(count))
        strata[flag] = new[strata[flag]]
        count += int(is_divided.sum())
    return np.unique(strata, return_inverse=True)[1]


def _list_flags(column: pl.Series) -> list[np.ndarray]:
    rank = column.rank("dense").cast(pl.Float64).to_numpy()
    middle, is_blank = np.nanmedian(rank), np.isnan(rank)
    sides = [side for side in (rank > middle, rank < middle) if side.any()]
    blanks = [min(is_blank, ~is_blank, key=np.count_nonzero)] if is_blank.any() else []
    return sides[:1] + blanks

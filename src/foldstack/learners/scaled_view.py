"""The imputed, scaled, one-hot view that linear and neural learners need."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.matrix import View
from foldstack.learners.loaded_state import derive

SAMPLE_ROWS = 10_000
MAX_LEVELS = 40
MIN_ROWS_PER_LEVEL = 5
# A chunk is small enough to stay in the processor's cache.
CELLS_PER_CHUNK = 100_000
CELLS_PER_PIECE = 4_000_000
MAX_RAMPS = 400


def limit_bins(bins: int, width: int) -> int:
    """Give each number of a wide table fewer ramps, or none."""
    return min(bins, MAX_RAMPS // width)


@dataclass(frozen=True)
class Scaling:
    """A fitted scaling, which gives numbers logarithmic tails and missing ones the median.

    A flag marks each common level of a category (`flag_value`) and each pattern of missing values
    (NaN). A ramp rises from 0 to 1 between two quantiles of a number. `mean` centres them all.
    """

    numbers: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    flag_column: np.ndarray
    flag_value: np.ndarray
    ramp_number: np.ndarray
    ramp_edges: np.ndarray
    mean: np.ndarray

    @classmethod
    def fit(cls, rows: View, bins: int = 0) -> "Scaling":
        sampled = rows.take(slice(None, None, max(1, len(rows) // SAMPLE_ROWS)))
        sample = sampled.dense()
        levels = np.array([column.levels for column in rows.columns])
        numbers = np.flatnonzero(levels == 0)
        ordered = np.sort(np.ascontiguousarray(sample[:, numbers].T), axis=1).T
        last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)

        def quantiles(shares: np.ndarray) -> np.ndarray:
            positions = (shares[:, None] * last).astype(np.int64)
            return np.nan_to_num(np.take_along_axis(ordered, positions, 0))

        lowest, low, centre, high, highest = quantiles(np.array([0.002, 0.1, 0.5, 0.9, 0.998]))
        # A column that is nearly always one value has no spread between its deciles.
        spread = np.where(high > low, high / 2.5 - low / 2.5, highest / 3 - lowest / 3)
        spread = np.where(spread > 0, spread, np.inf).astype(np.float32)
        edges = _compress(quantiles(np.linspace(0.005, 0.995, bins + 1)), centre, spread)
        rising = np.diff(edges, axis=0) > 0
        band, ramp_number = np.nonzero(rising & (rising.sum(axis=0) > 1))
        ramp_edges = np.array([edges[band, ramp_number], edges[band + 1, ramp_number]])
        flags = _choose_flags(sample, levels)
        uncentred = cls(numbers, centre, spread, *flags, ramp_number, ramp_edges, np.zeros(1))
        return replace(uncentred, mean=uncentred.apply(sampled).mean(axis=0))

    @cached_property
    def source_columns(self) -> np.ndarray:
        """The original column of each scaled column."""
        return np.concatenate([self.numbers, self.flag_column, self.numbers[self.ramp_number]])

    def spread_signs(self, signs: list[int]) -> np.ndarray:
        """Give each scaled column the sign of its number. A flag of missing values has none."""
        spread = np.array(signs)[self.source_columns]
        spread[len(self.numbers) :][: len(self.flag_column)] = 0
        return spread

    def apply(self, rows: View) -> np.ndarray:
        scaled = np.empty((len(rows), len(self.source_columns)), dtype=np.float32)
        size = CELLS_PER_CHUNK // max(len(rows.columns), 1) + 16
        for start in range(0, len(rows), size):
            chunk = slice(start, start + size)
            self._fill(scaled[chunk], rows.take(chunk).dense())
        return scaled

    def _fill(self, scaled: np.ndarray, values: np.ndarray) -> None:
        from foldstack.learners.scaled_rows import scale_rows  # Importing numba takes a while.

        scale_rows(np.ascontiguousarray(values, np.float32), *self._arrays, scaled)

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        """The fields in one set of types, since numba would compile again for any other."""
        filled = replace(self, mean=np.broadcast_to(self.mean, self.source_columns.shape))
        arrays = filled.to_artifacts().values()
        return [
            np.array(a, np.uint32 if a.dtype.kind == "i" else np.float32, order="C") for a in arrays
        ]

    def apply_in_pieces(self, rows: View) -> Iterator[np.ndarray]:
        """Scale some rows at a time, so that predicting takes little memory."""
        size = CELLS_PER_PIECE // max(len(self.source_columns), 100)
        for start in range(0, max(len(rows), 1), size):
            yield self.apply(rows.take(slice(start, start + size)))

    def to_artifacts(self) -> Artifacts:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_artifacts(cls, artifacts: Artifacts) -> "Scaling":
        return derive(artifacts, _load)


def _load(artifacts: Artifacts) -> Scaling:
    return Scaling(*(artifacts[field.name] for field in fields(Scaling)))


def _compress(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Scale columns of numbers as `apply` does, before there are any flags or ramps."""
    none, scaled = np.empty(0, np.int64), np.empty(values.shape, np.float32)
    flags, ramps = (none, np.empty(0)), (none, np.empty((2, 0)))
    Scaling(np.arange(len(centre)), centre, spread, *flags, *ramps, np.zeros(1))._fill(
        scaled, values
    )
    return scaled


def _choose_flags(sample: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def is_common(flag: np.ndarray) -> bool:
        return bool(MIN_ROWS_PER_LEVEL <= np.count_nonzero(flag) < len(flag))

    missing = np.ascontiguousarray(np.isnan(sample).T)
    patterns = {missing[column].tobytes(): column for column in range(len(levels))}
    flags = [(column, np.nan) for column in patterns.values() if is_common(missing[column])]
    for column in np.flatnonzero(levels).tolist():
        values, codes = sample[:, column].copy(), range(min(levels[column], MAX_LEVELS))
        flags += [(column, code) for code in codes if is_common(values == code)]
    flag_column, flag_value = np.array(flags).reshape(-1, 2).T
    return flag_column.astype(np.int64), flag_value.astype(np.float32)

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
MAX_SPREADS = 200
# A chunk is small enough to stay in the processor's cache through the several passes.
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

    def apply(self, rows: View) -> np.ndarray:
        scaled = np.empty((len(rows), len(self.source_columns)), dtype=np.float32)
        low, high = self.ramp_edges
        size = CELLS_PER_CHUNK // max(len(rows.columns), scaled.shape[1] // 4, 1) + 16
        for start in range(0, len(rows), size):
            chunk = slice(start, start + size)
            # Unlike indexing, take keeps the rows contiguous.
            values = rows.take(chunk).dense()
            numbers = _compress(values.take(self.numbers, axis=1), self.centre, self.spread)
            flagged = values.take(self.flag_column, axis=1)
            flags = (flagged == self.flag_value) | (np.isnan(flagged) & np.isnan(self.flag_value))
            ramps = numbers.take(self.ramp_number, axis=1)
            ramps -= low
            ramps /= high - low
            np.concatenate([numbers, flags, ramps.clip(0, 1, ramps)], axis=1, out=scaled[chunk])
            scaled[chunk] -= self.mean
        return scaled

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
    with np.errstate(over="ignore", invalid="ignore"):
        distance = (values - centre) / spread
    distance[np.isnan(distance)] = 0
    return _arcsinh(distance.clip(-MAX_SPREADS, MAX_SPREADS, out=distance))


def _arcsinh(values: np.ndarray) -> np.ndarray:
    """NumPy's own takes ten times as long, unless the processor has AVX-512."""
    squares = np.square(values)
    sizes = np.log(np.abs(values) + np.sqrt(squares + 1))
    # Near zero the logarithm loses digits, and the series needs few terms.
    series = values * (1 + squares * (-1 / 6 + squares * (3 / 40 - squares * (15 / 336))))
    return np.where(squares < 0.02, series, np.copysign(sizes, values))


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

"""Fitting a column of numbers into float32, so that distinct values stay distinct and in order.

Most columns are only rounded. In the others, values that float32 would merge are moved apart by a
few units in the last place, so that thresholds and arithmetic still see nearly the true numbers.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from foldstack.core.arrays import split_nulls

EXACT_IN_FLOAT32, MAX_FLOAT32 = 2**24, float(np.finfo(np.float32).max)
# LightGBM takes sizes up to 1e-35 for zero, and the largest values need room to be moved apart.
MIN_SIZE, MAX_SIZE = 1e-34, 1e37
# Two units in the last place leave room for a value that training did not see.
MIN_GAP = 2
# Moving values apart may change them by this share of their spread before an offset is tried.
MAX_DISTORTION = 1e-3
# A float64 keeps this many bits when the rounding noise of a calculation is dropped.
MEANINGFUL_BITS = 44
SAMPLE_ROWS = 2000
MICROSECONDS_PER_DAY = 86_400e6


def as_float(values: pl.Series) -> pl.Series:
    """Convert values to floats, with dates as days and NaN as null."""
    if values.dtype.is_temporal():
        return values.cast(pl.Datetime("us")).cast(pl.Int64) / MICROSECONDS_PER_DAY
    if not values.dtype.is_float():
        return values.cast(pl.Float64, strict=False)
    return values.fill_nan(None) if math.isnan(values.sum()) else values


def as_number(values: pl.Series) -> pl.Series:
    """Convert values to numbers, with dates as days and what is not finite as null."""
    numbers = as_float(values)
    return numbers if math.isfinite(numbers.sum()) else numbers.set(~numbers.is_finite(), None)


def to_array(floats: pl.Series) -> np.ndarray:
    """Return floats with NaN for null. Filling them first is ten times as fast as not."""
    return (floats.fill_null(np.nan) if floats.has_nulls() else floats).to_numpy()


def rank_densely(values: pl.Series) -> np.ndarray:
    """Number the distinct values from 1 in rising order, with 0 for missing."""
    if values.dtype == pl.String:
        return values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    # NumPy ranks numbers several times as fast as polars.
    numbers, is_known = split_nulls(as_exact(values))
    ranks = np.zeros(len(values), np.int64)
    ranks[is_known] = np.unique(numbers[is_known], return_inverse=True)[1] + 1
    return ranks


def as_exact(values: pl.Series) -> pl.Series:
    """Convert values to floats, but for integers, which may be too long even for a float64."""
    return values if values.dtype == pl.Int64 else as_float(values)


def to_float32(values: pl.Series) -> pl.Series:
    """Round numbers to float32, with what is not finite there as null. Leave text and dates."""
    return as_number(values.cast(pl.Float32)) if values.dtype.is_numeric() else values


def drop_rounding_noise(values: pl.Series) -> pl.Series:
    """Round a block's numbers to float32's precision, keeping codes and what is beyond its range.

    The last bits of a float64 sum depend on the order in which its terms were added.
    """
    if values.dtype == pl.Boolean or not values.dtype.is_numeric():
        return values.cast(pl.Float32)
    numbers = to_array(values.cast(pl.Float64))
    size = np.abs(numbers)
    if not ((size > EXACT_IN_FLOAT32) | _is_tiny(size)).any():
        return pl.Series(values.name, numbers.astype(np.float32), nan_to_null=True)
    if values.dtype.is_integer() and np.nanmax(size) < 2**63:
        return values.cast(pl.Int64)
    fraction, exponent = np.frexp(numbers)
    with np.errstate(over="ignore"):
        rounded = np.ldexp(fraction.astype(np.float32).astype(float), exponent)
    return pl.Series(values.name, np.where(_is_code(numbers), numbers, rounded), nan_to_null=True)


@dataclass(frozen=True)
class NumberEncoding:
    """How one column's numbers, less `offset`, become float32.

    What is too large for float32, like infinity, lies at the `bounds`, which are beyond all other
    training values. Each of the sorted `knots`, if there are any, gets its entry in `codes`, and
    any other value stays between the codes of the knots on either side of it.
    """

    offset: float
    bounds: tuple[float, float]
    knots: np.ndarray | None = None
    codes: np.ndarray | None = None

    @classmethod
    def fit(cls, values: pl.Series, is_from_block: bool) -> "NumberEncoding":
        finite = _round_if(is_from_block, values)
        low, high = (cast(float, end or 0.0) for end in (finite.min(), finite.max()))
        # Times and long codes lie close together far from zero, where float32 is coarse.
        is_far = values.dtype.is_temporal() or (low > EXACT_IN_FLOAT32 and high < 2 * low)
        offset = low if is_far and high <= MAX_FLOAT32 else 0.0
        plain = cls(offset, _find_bounds(np.array([low, high]) - offset))
        known = as_exact(values).drop_nulls()
        size = np.abs(known.to_numpy().astype(float, copy=False))
        if _is_tiny(size).any() or plain._merges(known, size.max(), is_from_block):
            return cls._separate(known.unique().sort().to_numpy(), offset)
        if size.max() <= MAX_FLOAT32:
            return plain
        distinct = known.unique().sort().to_numpy()
        return cls._separate(distinct, offset, np.abs(distinct) > MAX_SIZE)

    def encode(self, values: pl.Series, is_from_block: bool) -> np.ndarray:
        if self.knots is None or self.codes is None:
            rounded = self._round(values, is_from_block)
            if rounded.null_count() == values.null_count():
                return to_array(rounded)
            lost = as_float(values).to_numpy()
            beyond = np.select([lost < 0, lost > 0], self.bounds, np.nan)
            return np.where(rounded.is_null().to_numpy(), beyond, rounded.to_numpy())
        exact = as_exact(values)
        numbers = exact.fill_null(0).to_numpy()
        place = np.searchsorted(self.knots, numbers)
        codes = np.pad(self.codes, 1, constant_values=(-np.inf, np.inf))
        below, above = codes[place], codes[place + 1]
        between = self._approximate(numbers).clip(
            np.nextafter(below, above), np.nextafter(above, below)
        )
        encoded = np.where(self.knots.take(place, mode="clip") == numbers, above, between)
        return np.where(exact.is_null().to_numpy(), np.nan, encoded)

    def _round(self, values: pl.Series, is_from_block: bool) -> pl.Series:
        numbers = _round_if(is_from_block, values)
        return to_float32(numbers - self.offset if self.offset else numbers)

    def _merges(self, known: pl.Series, largest: float, is_from_block: bool) -> bool:
        """Return whether rounding merges any two codes, or half of a sample's distinct values."""
        if largest > EXACT_IN_FLOAT32:
            distinct = known.unique()
            codes = distinct.filter(_is_code(distinct.to_numpy()))
            if self._round(codes, is_from_block).n_unique() < len(codes):
                return True
        if known.dtype != pl.Float64:
            return False
        sample = known.gather_every(len(known) // SAMPLE_ROWS + 1).to_numpy()
        fraction, exponent = np.frexp(sample[np.abs(sample) <= MAX_SIZE])
        whole = np.rint(np.ldexp(fraction, MEANINGFUL_BITS))
        meant = np.unique(np.ldexp(whole, exponent - MEANINGFUL_BITS))
        return 0 < 2 * len(np.unique(self._approximate(meant))) <= len(meant)

    @classmethod
    def _separate(
        cls, distinct: np.ndarray, offset: float, wanted: np.ndarray | slice = slice(None)
    ) -> "NumberEncoding":
        """Give codes of their own to the `wanted` ones among a column's sorted values."""
        size = np.abs(distinct.astype(float))
        usual = distinct[(size <= MAX_SIZE) & ~_is_tiny(size)]
        if not usual.any() and (np.isfinite(size) & (size > 0)).any():
            # float32 can hold none of them, so only their order is kept.
            ranks = np.arange(1, len(distinct) + 1, dtype=np.float32)
            return cls(0.0, _find_bounds(ranks), distinct, ranks)
        knots = distinct[wanted]
        encoding = cls._fit_knots(knots, usual, offset)
        if len(knots) < len(distinct) or len(usual) < 2:
            return encoding
        error = encoding._measure_error(usual)
        if error <= MAX_DISTORTION * np.ptp(np.quantile(_subtract(usual, offset), [0.25, 0.75])):
            return encoding
        centred = cls._fit_knots(knots, usual, float(usual[len(usual) // 2]))
        return centred if centred._measure_error(usual) < error else encoding

    @classmethod
    def _fit_knots(cls, knots: np.ndarray, usual: np.ndarray, offset: float) -> "NumberEncoding":
        bounds = _find_bounds(_subtract(usual, offset))
        nearest = cls(offset, bounds)._approximate(knots)
        codes = _move_apart(nearest)
        # Only the ends, the values that moved and their neighbours need to be stored.
        is_kept = np.convolve(codes != nearest, [1, 1, 1])[1:-1] > 0
        is_kept[[0, -1]] = True
        return cls(offset, bounds, knots[is_kept], codes[is_kept])

    def _measure_error(self, numbers: np.ndarray) -> float:
        """Return how far the codes of most of these numbers are from the numbers themselves."""
        errors = self.encode(pl.Series(numbers), False) - _subtract(numbers, self.offset)
        return float(np.quantile(np.abs(errors), 0.75))

    def _approximate(self, numbers: np.ndarray) -> np.ndarray:
        """Return the nearest float32 values that every learner can tell from zero and infinity."""
        shifted = _subtract(numbers, self.offset)
        cases = [shifted < -MAX_SIZE, shifted > MAX_SIZE, _is_tiny(np.abs(shifted))]
        choices = [*self.bounds, np.copysign(MIN_SIZE, shifted)]
        return np.select(cases, choices, shifted).astype(np.float32)


def _round_if(is_from_block: bool, values: pl.Series) -> pl.Series:
    """Return the finite numbers. A block's are rounded first, as later blocks see them."""
    return as_number(to_float32(values) if is_from_block else values)


def _is_tiny(size: np.ndarray) -> np.ndarray:
    return (size > 0) & (size < MIN_SIZE)


def _is_code(numbers: np.ndarray) -> np.ndarray:
    return np.asarray((numbers == np.rint(numbers)) & (np.abs(numbers) <= 2.0**64))


def _subtract(numbers: np.ndarray, offset: float) -> np.ndarray:
    if offset and numbers.dtype == np.int64 and offset.is_integer() and abs(offset) < 2**63:
        exact = pl.lit(pl.Series(numbers)).cast(pl.Int128) - pl.lit(int(offset), pl.Int128)
        return pl.select(exact.cast(pl.Float64)).to_series().to_numpy()
    return numbers.astype(float) - offset


def _find_bounds(numbers: np.ndarray) -> tuple[float, float]:
    """Return the points one range beyond the numbers: any further would upset a linear model."""
    ends = np.clip([numbers.min(), numbers.max()] if len(numbers) else [0, 0], -MAX_SIZE, MAX_SIZE)
    low, high = map(float, ends)
    span = max(high - low, MAX_DISTORTION * max(abs(low), abs(high))) or 1.0
    return low - span, high + span


def _move_apart(rising: np.ndarray) -> np.ndarray:
    """Raise float32 values as little as leaves MIN_GAP units in the last place between any two."""
    bits = np.abs(rising).view(np.int32).astype(np.int64)
    steps = MIN_GAP * np.arange(len(rising))
    places = np.maximum.accumulate(np.where(rising < 0, -bits, bits) - steps) + steps
    sizes = np.abs(places).astype(np.int32).view(np.float32)
    return np.where(places < 0, -sizes, sizes)

"""A cycle's Fourier terms for each group of series, kept as far as its turns agree on them."""

import numpy as np

from foldstack.forecasting.periods import Cycle

# The turns of a cycle are dealt into this many parts, which are compared with each other.
MAX_PARTS = 6
# With a single turn, a season cannot be told from a passing rise or fall.
SINGLE_TURN_GAIN, SINGLE_TURN_HARMONICS = 0.5, 8
MIN_OVERLAP = 0.25


def fit_season(
    values: np.ndarray, group: np.ndarray, groups: int, cycle: Cycle
) -> tuple[np.ndarray, np.ndarray]:
    """Return the season as groups by phases, and each row's season as the other turns give it."""
    parts = min(int(np.ptp(cycle.turn)) + 1, MAX_PARTS)
    part, shape = cycle.turn % parts, (parts, groups, cycle.phases)
    cell = np.ravel_multi_index((part, group, cycle.phase), shape)
    counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape)
    means = np.bincount(cell, values, counts.size).reshape(shape) / np.maximum(counts, 1)
    is_seen, spectra = counts > 0, np.fft.rfft(means)
    gains = _measure_gains(spectra, is_seen)

    def filter_mean(total: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(total / np.maximum(seen, 1)) * gains, cycle.phases)

    total, seen = means.sum(axis=0), is_seen.sum(axis=0)
    others = filter_mean(total - means, seen - is_seen)
    return filter_mean(total, seen), others.ravel()[cell]


def _measure_gains(spectra: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Return the share of each harmonic that is signal, pooled over groups and over octaves.

    The parts have their signal in common and not their noise, so the signal is their covariance.
    """
    harmonic, seen = np.arange(spectra.shape[2]), is_seen.sum(axis=0)
    pairs, cells = float((seen * (seen - 1)).sum()), float(seen.sum())
    if pairs < MIN_OVERLAP * cells:
        is_kept = (harmonic > 0) & (harmonic <= SINGLE_TURN_HARMONICS)
        return is_kept * SINGLE_TURN_GAIN * (spectra.shape[1] == 1)
    squares = np.square(np.abs(spectra)).sum(axis=(0, 1))
    products = np.square(np.abs(spectra.sum(axis=0))).sum(axis=0) - squares
    octave = np.ceil(np.log2(np.maximum(harmonic, 2))).astype(int) * (harmonic > 0)
    signal = np.maximum(np.bincount(octave, products) / pairs, 0)
    noise = np.maximum(np.bincount(octave, squares) / cells - signal, 0)
    repeats = cells / np.count_nonzero(seen)
    gains = signal / np.maximum(signal + noise / repeats, np.finfo(float).tiny)
    return gains[octave] * (harmonic > 0)

"""Whether two samples differ over the same bins, by how much, and how much of that is chance."""

from dataclasses import dataclass

import numpy as np

from foldstack.validation.metrics import psi

# The chance that any of a family of tests finds a shift where there is none.
FALSE_ALARMS = 0.01
NOISE_QUANTILE = 0.95


@dataclass(frozen=True)
class Shift:
    """A PSI, the PSI that chance alone stays under 19 times in 20, and the shift's p-value."""

    psi: float
    noise: float
    p_value: float

    def is_significant(self, tests: int) -> bool:
        return self.p_value * tests < FALSE_ALARMS


def compare_counts(reference: np.ndarray, sample: np.ndarray, is_part: bool = False) -> Shift:
    """Compare a sample's counts with the reference's, of which it may be a part.

    The PSI itself makes a poor test, since one empty bin of a small sample inflates it.
    """
    from scipy.special import chdtrc, chdtri, xlogy

    table = np.array([np.maximum(reference - sample, 0) if is_part else reference, sample])
    table = table[:, table.any(axis=0)]
    freedom, sizes = table.shape[1] - 1, table.sum(axis=1)
    if not freedom or sizes.min() < 1e-6:
        return Shift(psi(reference, sample), 0.0, 1.0)
    expected = np.outer(sizes, table.sum(axis=0)) / sizes.sum()
    # In a small sample the G-test overrates empty bins, and Pearson's overrates rare ones.
    g, pearson = (
        2 * xlogy(table, table / expected).sum(),
        np.sum((table - expected) ** 2 / expected),
    )
    statistic = max(min(g, pearson), 0)
    variance = 1 / sample.sum() + (-1 if is_part else 1) / reference.sum()
    noise = chdtri(freedom, 1 - NOISE_QUANTILE) * variance
    return Shift(psi(reference, sample), float(noise), float(chdtrc(freedom, statistic)))

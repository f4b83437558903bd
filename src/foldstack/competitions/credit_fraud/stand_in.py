"""Generated transactions in the format of creditcard.csv, and a test file of the hours after."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.credit_fraud.transaction import HOURS_PER_DAY, SECONDS_PER_HOUR
from foldstack.competitions.stand_in_draws import Draws, make_table
from foldstack.competitions.stand_in_files import format_like_r, write_files

TRANSACTIONS, FRAUDS, DUPLICATES, SECONDS = 284_807, 492, 1_081, 172_792
SIZES = {"creditcard.csv": TRANSACTIONS, "creditcard_test.csv": TRANSACTIONS // 4}
# A small file keeps about this many frauds, or its folds could not be scored.
MIN_FRAUDS = 60
COMPONENTS = 28
# Most frauds lie this many standard deviations from other transactions in these components.
SHIFTS = {3: -2.0, 4: 2.0, 10: -2.5, 12: -2.5, 14: -3.0, 17: -2.5}
NIGHT_HOURS = 6


def write(folder: Path, scale: float, seed: int = 0) -> None:
    write_files(folder, SIZES, scale, seed, partial(_draw_transactions, scale=scale), "Class")


def _draw_transactions(draw: Draws, numbers: np.ndarray, scale: float) -> pl.DataFrame:
    time = (numbers + draw.uniform()) * SECONDS / (scale * TRANSACTIONS)
    at_night = time / SECONDS_PER_HOUR % HOURS_PER_DAY < NIGHT_HOURS
    rate = min(max(FRAUDS, MIN_FRAUDS / scale) / TRANSACTIONS, 0.2)
    fraud = draw.flag(rate * np.where(at_night, 2.2, 0.6))
    shift_size = fraud * draw.chance(0.85) * draw.uniform(0.5, 1.5)
    components = {
        f"V{number}": draw.normal(SHIFTS.get(number, 0) * shift_size) * 2 / np.sqrt(number)
        for number in range(1, COMPONENTS + 1)
    }
    amount = np.where(draw.chance(0.05 + 0.25 * fraud), draw.flag(0.9), draw.amount(22, 1.6, 0.01))
    rows = make_table(
        Time=format_like_r(time),
        **components,
        Amount=amount.round(2),
        Class=pl.format('"{}"', pl.Series(fraud)),
    )
    # A duplicate repeats the row above it. Frauds have ten times their share, as in the real file.
    repeats = draw.chance(DUPLICATES / TRANSACTIONS * (1 + 9 * np.roll(fraud, 1)))
    return rows[np.maximum.accumulate(np.where(repeats, 0, np.arange(draw.size)))]

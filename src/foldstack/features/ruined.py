"""Finding the columns of a new file that no longer mean what they meant in training.

Each test asks for evidence that neither chance nor ordinary drift gives, so few rows need a
starker difference than many.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS, Competition
from foldstack.core.column_statistics import compute_quantiles
from foldstack.core.sampling import sample_frame
from foldstack.core.table import Table
from foldstack.features.column_values import (
    ColumnValues,
    count_values,
    load_values,
    measure_sizes,
)
from foldstack.features.numbers import as_number
from foldstack.features.spellings import respell

AUTOMATIC_BLOCKS = ("foldstack.blocks.text.", "foldstack.blocks.dates.")
MANY_ROWS, NEARLY_ALL, MAX_CHANCE = 30, 0.98, 1e-9
MIN_UNKNOWN_SHARE = 0.9
# A sample of this size shows as much as all the rows do.
MAX_CHECKED_ROWS = 50_000
# Up to FEW_LEVELS are taken for a fixed list of answers, and over MANY_LEVELS for names or codes.
FEW_LEVELS, MANY_LEVELS, MIN_EVIDENCE = 10, 50, 3
# A column of more than the first persistence moves with time or with a group. With more than the
# second, its levels come one after another.
PERSISTENT, SUCCESSIVE = 0.5, 0.9
# Another unit changes the sizes by one of these factors: the first if hardly any value is left in
# the usual range, the second otherwise, and the third in a column that moves with time.
SMALL_FACTOR, LARGE_FACTOR, HUGE_FACTOR = 1.5, 5, 50
# No drift takes a column this many times its range away.
MAX_RANGES_AWAY = 5
# These stand for an unknown value on any scale.
SENTINELS = [10**digits - 1 for digits in range(2, 10)]
MAX_EXAMPLES, MAX_EXAMPLE_LENGTH = 3, 30


class Ruin(NamedTuple):
    """A ruined column. `problem` continues its name, with examples from both files.

    It `may_be_segment` if all the rows have one of its usual levels, as one store's rows would.
    """

    name: str
    problem: str
    is_empty: bool
    may_be_segment: bool
    is_constant: bool


def find_ruined(
    stored: pl.DataFrame, table: Table, competition: Competition, skipped: Collection[str] = ()
) -> list[Ruin]:
    """Compare a file's columns with the training file's, as `learn_values` stored them."""
    trained = [
        column
        for column in load_values(stored)
        if column.name in table.schema and column.name not in skipped and column.shares[0] < 1
    ]
    frame = sample_frame(table.select(column.name for column in trained), MAX_CHECKED_ROWS)
    # The matrix respells levels, but a user's block would get them as they are.
    may_respell = not any(
        ROWS in block.tables and not block.target.startswith(AUTOMATIC_BLOCKS)
        for block in competition.blocks.values()
    )
    constant, changed = list[Ruin](), list[Ruin]()
    for column in trained:
        values = frame[column.name]
        if column.levels and may_respell:
            values = respell(values.cast(pl.String), pl.Series(column.levels))
        common, shares, _ = count_values(values)
        is_empty = common[0] is None
        if _is_constant(column, common[0], shares[0], len(values)):
            found, how = constant, "is empty" if is_empty else "has one value"
        elif column.levels and _has_other_levels(column, values.cast(pl.String).drop_nulls()):
            found, how, is_empty = changed, "has other levels", False
        elif column.sizes and _has_other_scale(column, as_number(values).drop_nulls().to_numpy()):
            found, how, is_empty = changed, "is on another scale", False
        else:
            continue
        here = "" if is_empty else f" ({_format_examples(common)})"
        problem = f"{how}{here}, where the training file has {_format_examples(column.common)}"
        may_be_segment = found is constant and _is_usual_level(column, common[0])
        found.append(Ruin(column.name, problem, is_empty, may_be_segment, found is constant))
    # Rows that agree in most columns are variations on one case.
    if len(constant) > 1 and 2 * len(constant) > len(trained):
        constant = [ruin for ruin in constant if ruin.is_empty]
    return sorted(constant + changed)


def _is_constant(column: ColumnValues, value: str | None, share: float, rows: int) -> bool:
    """Return whether the rows have one value, of this `share`, where they should have varied."""
    usual = column.get_share(value)
    is_stuck = share == 1 or (share >= NEARLY_ALL and usual < 0.5)
    if not is_stuck or rows < MANY_ROWS or usual >= 0.9 or usual**rows > MAX_CHANCE:
        return False
    if value is None:
        return True
    if not column.ends:
        # A level that training lacks is judged as a level, and dates are expected to be new.
        is_free_text = column.single_share > 0 and not column.levels
        return (is_free_text or value in column.levels) and column.persistence < PERSISTENT
    (low, high), number = column.ends, float(value)
    if column.persistence >= PERSISTENT:
        reach = MAX_RANGES_AWAY * (high - low)
        return not (low - reach <= number <= high + reach) or number == 0 < low
    is_counter = column.is_whole and column.distinct > 1 + (number == high)
    return not (is_counter and high <= number <= high + MIN_EVIDENCE)


def _is_usual_level(column: ColumnValues, value: str | None) -> bool:
    # Zero is the usual placeholder for a count.
    if value is None or (value == "0" and column.distinct > 2):
        return False
    return value in column.levels or (column.distinct <= MANY_LEVELS and value in column.common)


def _has_other_levels(column: ColumnValues, values: pl.Series) -> bool:
    levels = pl.Series(column.levels)
    unknown = values.filter(~values.is_in(levels.implode()))
    if unknown.is_empty() or len(unknown) < MIN_UNKNOWN_SHARE * len(values):
        return False
    # The next period or group is named as the earlier ones were: 2024-Q1, or store 51.
    moves_on = column.persistence >= SUCCESSIVE and len(levels) > MIN_EVIDENCE
    # One or two rows may just have a new level, unless it is written quite differently.
    is_open = moves_on or len(levels) > MANY_LEVELS or len(unknown) < MIN_EVIDENCE
    forms = [_find_forms(texts, is_open) for texts in (levels, unknown.unique())]
    if forms[1].is_in(forms[0].implode()).sum() * 2 >= len(forms[1]):
        return False
    if len(levels) <= FEW_LEVELS:
        return column.single_share == 0 or len(unknown) >= MIN_EVIDENCE
    return unknown.n_unique() >= MIN_EVIDENCE or len(unknown) >= MANY_ROWS


def _find_forms(levels: pl.Series, is_open: bool) -> pl.Series:
    """Return each level with its numbers masked, or if `is_open` only its kinds of character."""
    if not is_open:
        return levels.str.replace_all("[0-9]+", "0")
    kinds = ("[0-9]", r"\p{Ll}", r"\p{Lu}", r"\p{Lo}")
    flags = (pl.first().str.contains(kind).cast(pl.UInt8) for kind in kinds)
    return levels.to_frame().select(pl.concat_str(flags)).to_series()


def _has_other_scale(column: ColumnValues, numbers: np.ndarray) -> bool:
    numbers = numbers[~np.isin(np.abs(numbers), SENTINELS)]
    if not (sizes := measure_sizes(numbers)):
        return False
    (low, high), count = column.ends, int(np.count_nonzero(numbers))
    is_whole = column.is_whole and bool((numbers == np.rint(numbers)).all())
    is_persistent = column.persistence >= PERSISTENT
    if is_whole and column.distinct == 2 and max(-low, high) <= 2 and len(numbers) >= MANY_ROWS:
        # A flag may be coded anew, as 1 and 2 for 0 and 1.
        is_new = (numbers != low) & (numbers != high)
        if not is_persistent and len(np.unique(numbers)) == 2 and is_new.mean() >= 0.1:
            return True
    is_within = low <= numbers.min() and numbers.max() <= high
    # Serial numbers hardly repeat, and may go on from anywhere.
    is_serial = column.shares[0] < 0.005 and column.persistence >= SUCCESSIVE
    # A counter fills its range evenly, and new rows take it up where it ended.
    _, usual_low, *usual, usual_high, _ = column.sizes
    is_even = usual_high - usual_low > 0.7 * (high - low)
    continues = is_even and high - 0.02 * (high - low) <= numbers.min() <= high + (high - low)
    if (is_whole and (is_within or is_serial)) or continues:
        return False
    if count < MANY_ROWS:
        return _is_far_outside(column, sizes, count)
    _, new_low, *new, new_high, _ = sizes
    ratios = np.array(new) / np.array(usual)
    factor = max(ratios.min(), 1 / ratios.max())
    if is_persistent:
        return bool(factor >= HUGE_FACTOR)
    if factor >= LARGE_FACTOR and not usual_low <= new[1] <= usual_high:
        return True
    if column.distinct <= FEW_LEVELS:
        return False
    first, last = compute_quantiles(numbers, [0.1, 0.9])
    away = max(first - high, low - last)
    # A unit changes the spread along with the sizes, which drift and counters do not.
    spread = (new_high - new_low) / max(usual_high - usual_low, np.finfo(float).tiny)
    is_scaled = spread >= SMALL_FACTOR if ratios[1] > 1 else spread <= 1 / SMALL_FACTOR
    is_apart = new_low > usual_high or new_high < usual_low
    is_unit = factor >= SMALL_FACTOR and is_scaled and is_apart
    return bool(is_unit or away > MAX_RANGES_AWAY * (high - low))


def _is_far_outside(column: ColumnValues, sizes: list[float], count: int) -> bool:
    """Return whether a few rows all lie far beyond an end at which training had no long tail."""
    least, usual_low, *_, usual_high, greatest = column.sizes
    factor = HUGE_FACTOR if column.persistence >= PERSISTENT else 2 * LARGE_FACTOR
    is_several = count >= MIN_EVIDENCE
    if sizes[0] > factor * greatest / (LARGE_FACTOR if is_several else 1):
        return is_several or greatest < LARGE_FACTOR * usual_high
    return sizes[-1] < least / factor and (is_several or least > usual_low / LARGE_FACTOR)


def find_safe_sizes(column: ColumnValues) -> tuple[float, float]:
    """Return the sizes between which fewer than MANY_ROWS numbers never count as ruined."""
    return (column.sizes[0] / 2, column.sizes[-1] * 2) if column.sizes else (0, 0)


def _format_examples(values: Iterable[str | None]) -> str:
    known = [value for value in values if value is not None][:MAX_EXAMPLES]
    return ", ".join(repr(value[:MAX_EXAMPLE_LENGTH]) for value in known) or "other values"

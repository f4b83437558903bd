"""The imputed, scaled, one-hot view that linear and neural learners need."""

from dataclasses import dataclass, fields

import numpy as np

from foldstack.matrix import ROWS_PER_COPY, View
from foldstack.store import Parts

SAMPLE_ROWS = 10_000
MOST_LEVELS = 40
FEWEST_ROWS_PER_LEVEL = 5
# A value this many spreads from the median is about as large as one can get.
SOFT_LIMIT = 3.0


@dataclass(frozen=True)
class Scaling:
    """Numbers are centred, scaled and softly clipped, with missing ones at the centre. A flag
    marks each common level of a category (`flag_value`), and each pattern of missing values (NaN).
    """

    numbers: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    flag_column: np.ndarray
    flag_value: np.ndarray

    @classmethod
    def fit(cls, rows: View) -> "Scaling":
        sample = rows.take(slice(None, None, max(1, len(rows) // SAMPLE_ROWS))).dense()
        levels = np.array([column.levels for column in rows.columns])
        numbers = np.flatnonzero(levels == 0)
        ordered = np.sort(sample[:, numbers], axis=0)
        known = (~np.isnan(ordered)).sum(axis=0)
        shares = np.array([0, 0.1, 0.5, 0.9, 1])[:, None]
        positions = (shares * np.maximum(known - 1, 0)).astype(np.int64)
        least, low, centre, high, most = np.nan_to_num(np.take_along_axis(ordered, positions, 0))
        # A column that is nearly always one value has no spread between its deciles.
        spread = np.where(high > low, (high - low) / 2.5, (most - least) / SOFT_LIMIT)

        missing = np.isnan(sample)
        patterns = {missing[:, column].tobytes(): column for column in range(len(levels))}
        flags = [(c, np.nan) for c in patterns.values() if _is_common(missing[:, c])]
        for column in np.flatnonzero(levels):
            codes = range(min(levels[column], MOST_LEVELS))
            flags += [
                (int(column), code) for code in codes if _is_common(sample[:, column] == code)
            ]
        flag_column, flag_value = np.array(flags).reshape(-1, 2).T
        spread = np.where(spread > 0, spread, np.inf).astype(np.float32)
        return cls(numbers, centre, spread, flag_column.astype(np.int64), flag_value)

    @property
    def source_columns(self) -> np.ndarray:
        """For each scaled column, the column that it comes from."""
        return np.append(self.numbers, self.flag_column)

    def apply(self, rows: View) -> np.ndarray:
        scaled = np.empty((len(rows), len(self.source_columns)), dtype=np.float32)
        for start in range(0, len(rows), ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            values = rows.take(chunk).dense()
            with np.errstate(over="ignore", invalid="ignore"):
                distance = (values[:, self.numbers] - self.centre) / self.spread
            distance = np.where(np.isnan(distance), 0, np.clip(distance, -1e6, 1e6))
            clipped = distance / np.sqrt(1 + np.square(distance / SOFT_LIMIT))
            flagged = values[:, self.flag_column]
            flags = np.where(
                np.isnan(self.flag_value), np.isnan(flagged), flagged == self.flag_value
            )
            np.concatenate([clipped, flags], axis=1, out=scaled[chunk])
        return scaled

    def parts(self) -> Parts:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_parts(cls, parts: Parts) -> "Scaling":
        return cls(*(parts[field.name] for field in fields(cls)))


def _is_common(flag: np.ndarray) -> bool:
    return bool(FEWEST_ROWS_PER_LEVEL <= flag.sum() < len(flag))

"""What each column of the training file holds, so that later files can be held to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from foldstack.cache.spill import collect_columns
from foldstack.config.competition import ROWS, Competition
from foldstack.core.arrays import split_nulls
from foldstack.core.column_statistics import compute_quantiles
from foldstack.core.sampling import sample_rows
from foldstack.core.table import Table
from foldstack.data.tables.names import normalise_name
from foldstack.features.numbers import as_number, rank_densely

SAMPLE_ROWS = 5000
SIZE_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_COMMON, MAX_DATE_ORDERS = 20, 3
# Text is an id or free text if more of its rows than this have a value that no other row has.
MAX_SINGLE_SHARE = 0.2
# A rarer level is not typical, and might name somebody.
MIN_TYPICAL_ROWS = 20


@dataclass(frozen=True)
class ColumnValues:
    """A training column's levels or range.

    `common` are its commonest values as text, None for missing, and `shares` their shares of the
    rows. `persistence` is near 1 if a row's value follows that of the row before it, in the file,
    in time or by group, and near 0 if not. Text has `levels`, unless new ones are usual. Numbers
    have their `ends`, and the `sizes` of those that are not zero: the least, the SIZE_QUANTILES
    and the greatest.
    """

    name: str
    distinct: int
    common: list[str | None]
    shares: list[float]
    missing_share: float
    persistence: float
    levels: list[str] = field(default_factory=list)
    single_share: float = 0.0
    ends: list[float] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)
    is_whole: bool = False

    def get_share(self, value: str | None) -> float:
        """Return the share of the training rows that have this value, or at most have it."""
        if value is None:
            return self.missing_share
        rare = self.shares[-1] if len(self.shares) == MAX_COMMON else 0.0
        return dict(zip(self.common, self.shares, strict=True)).get(value, rare)


def learn_values(train: Table, competition: Competition) -> pl.DataFrame:
    """Describe the main file's columns, but for those with a role and the keys of other tables.

    The result has a row for each ColumnValues. As a frame, it is read only when a file is checked.
    """
    links = {competition.cutoff, *competition.join_columns}
    skipped = competition.not_features | links
    # A table that is made from logs has the same meaning for any rows.
    names = [] if train.is_derived else [name for name in train.schema if name not in skipped]
    dates = sorted((n for n, c in train.schema.items() if c["type"] == "date"), key=normalise_name)
    keys = [competition.cv.time, competition.cv.group, competition.cutoff, *dates[:MAX_DATE_ORDERS]]
    frame = train.select([key for key in keys if key in train.schema] if names else ())
    rows = sample_rows(train.height, SAMPLE_ROWS)
    orders = [np.arange(len(rows))]
    for key in (key for key in dict.fromkeys(keys) if key and key in frame):
        orders.append(np.argsort(rank_densely(frame[key].gather(rows)), kind="stable"))
    columns = collect_columns(train.scan().select(pl.selectors.by_name(names)), train.height)
    described = [vars(_describe(column, rows, orders)) for column in columns]
    return pl.DataFrame(described, infer_schema_length=None)


def find_typical_row(train: Table, competition: Competition) -> pl.DataFrame:
    """Make up a row of medians and commonest levels, with no label, id or history of its own."""
    keys = (key for table in competition.children(ROWS).values() for key in table.parent_columns)
    blank, codes = {*competition.not_features, *keys}, set(competition.join_columns)
    rows = sample_rows(train.height, SAMPLE_ROWS)
    columns = collect_columns(train.scan(), train.height)

    def choose(column: pl.Series) -> pl.Series:
        known = column.drop_nulls()
        if column.name in blank or 2 * len(known) < len(column):
            return column.clear(1)
        if column.dtype != pl.String and column.name not in codes:
            ordered = np.sort(known.to_numpy())
            return pl.Series(column.name, ordered[(len(known) - 1) // 2 :][:1], column.dtype)
        commonest = known.mode().sort()[:1]
        return commonest if (known == commonest[0]).sum() >= MIN_TYPICAL_ROWS else column.clear(1)

    return pl.DataFrame([choose(column.gather(rows)) for column in columns])


def load_values(stored: pl.DataFrame) -> Iterable[ColumnValues]:
    return (ColumnValues(**row) for row in stored.iter_rows(named=True))


def count_values(column: pl.Series) -> tuple[list[str | None], list[float], int]:
    """Return the commonest values as text, their shares of the rows, and the count of all values.

    Missing is listed as None, and is not counted.
    """
    if column.dtype in (pl.Float64, pl.Int64):  # NumPy counts numbers several times as fast.
        numbers, is_known = split_nulls(column)
        values, sizes = np.unique(numbers[is_known], return_counts=True)
        top, distinct = np.argsort(sizes, kind="stable")[::-1][:MAX_COMMON], len(values)
        pairs = list(zip(values[top].tolist(), sizes[top].tolist(), strict=True))
    else:
        counts = column.drop_nulls().alias("value").value_counts(name="count")
        by_count = counts.top_k(MAX_COMMON, by=["count", "value"])
        pairs, distinct = by_count.sort("count", "value", descending=True).rows(), counts.height
    if missing := column.null_count():
        pairs.insert(sum(size > missing for _, size in pairs), (None, missing))
    del pairs[MAX_COMMON:]
    shares = [size / len(column) for _, size in pairs]
    return [format_value(value) for value, _ in pairs], shares, distinct


def format_value(value: object) -> str | None:
    """Write a value the same way whether its column was read as integers or as floats."""
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    return None if value is None else str(value)


def measure_sizes(numbers: np.ndarray) -> list[float]:
    """Return the least, the SIZE_QUANTILES and the greatest of the sizes that are not zero."""
    sizes = np.abs(numbers[numbers != 0])
    return compute_quantiles(sizes, [0, *SIZE_QUANTILES, 1]).tolist() if len(sizes) else []


def _describe(column: pl.Series, rows: np.ndarray, orders: Sequence[np.ndarray]) -> ColumnValues:
    sample, known = column.gather(rows), column.drop_nulls()
    missing_share, persistence = 1 - len(known) / len(column), _measure_persistence(sample, orders)
    common, shares, distinct = count_values(sample)
    general = (common, shares, missing_share, persistence)
    if column.dtype == pl.String:
        counts = known.alias("level").value_counts(name="count").sort("level")
        single_share = float((counts["count"] == 1).sum() / max(len(known), 1))
        levels = counts["level"].to_list() if single_share <= MAX_SINGLE_SHARE else []
        return ColumnValues(column.name, counts.height, *general, levels, single_share)
    finite = as_number(known).drop_nulls()
    if column.dtype.is_temporal() or finite.is_empty():
        return ColumnValues(column.name, distinct, *general)
    numbers = finite.to_numpy()
    return ColumnValues(
        column.name,
        distinct,
        *general,
        ends=[float(numbers.min()), float(numbers.max())],
        sizes=measure_sizes(numbers),
        is_whole=bool((numbers == np.rint(numbers)).all()),
    )


def _measure_persistence(sample: pl.Series, orders: Sequence[np.ndarray]) -> float:
    """Return how much less neighbouring rows differ than random ones, in the best of the orders."""
    is_text, codes = sample.dtype == pl.String, rank_densely(sample)
    counts = np.bincount(codes)
    if is_text:
        by_chance = 1 - ((counts / len(codes)) ** 2).sum()
    else:
        mean_ranks = np.cumsum(counts[1:]) - (counts[1:] - 1) / 2
        codes = np.append(0, mean_ranks)[codes]
        by_chance = 2 * codes.var()
    if by_chance <= 0:
        return 1.0
    steps = (np.diff(codes[order]) for order in orders)
    return float(1 - min((step != 0 if is_text else step**2).mean() for step in steps) / by_chance)

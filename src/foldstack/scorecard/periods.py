"""A card's column of time: its periods, and the latest rows, which validate out of time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.binning.options import Options
from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.levels import to_text
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import type_frame
from foldstack.errors import UserError, suggest
from foldstack.scorecard.performance import Bands
from foldstack.validation.folds import Split

MAX_PERIODS, NUMERIC_PERIODS = 120, 10
PERIOD_FORMATS = {
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "quarter": "%Y-Q%q",
    "year": "%Y",
}
MISSING = "(missing)"
LATEST_SHARE, MAX_LATEST_SHARE = 0.2, 0.5
# Fewer goods or bads than this leave a Gini too uncertain to lead a page.
MIN_OF_EACH_CLASS = 30


@dataclass(frozen=True)
class Periods:
    """The `rows` of each period in order, and each row's rank in `time`, or NaN.

    Periods in text, such as Jan and Feb, do not sort by time, so they have no such ranks.
    """

    rows: dict[str, np.ndarray]
    time: np.ndarray | None

    @classmethod
    def read(cls, table: Table, name: str, unit: str) -> "Periods":
        column = _read_column(table, name)
        is_ordered = column.dtype != pl.String or column.str.contains(r"^\d{4}\D*\d").all()
        time = column.rank().to_numpy() if is_ordered else None
        return cls(_group_rows(column, unit) or {}, time)

    def number_rows(self, count: int) -> np.ndarray:
        numbers = np.zeros(count, np.intp)
        for number, rows in enumerate(self.rows.values()):
            numbers[rows] = number
        return numbers

    def split_latest(self, rows: np.ndarray, bad: np.ndarray) -> Split | None:
        """Set the latest fifth of these rows apart, if both sides have enough goods and bads."""
        if self.time is None or len(rows := rows[~np.isnan(self.time[rows])]) == 0:
            return None
        _, place, sizes = np.unique(self.time[rows], return_inverse=True, return_counts=True)
        later_shares = sizes[::-1].cumsum()[::-1] / len(rows)
        is_later = place >= np.abs(later_shares - LATEST_SHARE).argmin()
        split = Split("out of time", rows[~is_later], rows[is_later])
        fewest = min(
            np.bincount(bad[part], minlength=2).min() for part in (split.train, split.valid)
        )
        return (
            split if fewest >= MIN_OF_EACH_CLASS and is_later.mean() <= MAX_LATEST_SHARE else None
        )

    def goes_forward(self, split: Split) -> bool:
        time = self.time
        return time is not None and np.nanmax(time[split.train]) <= np.nanmin(time[split.valid])

    def describe_span(self, rows: np.ndarray) -> str:
        names = [n for n, own in self.rows.items() if n != MISSING and np.isin(own, rows).any()]
        return " to ".join(dict.fromkeys(names[:1] + names[-1:]))


def choose_period_column(competition: Competition, train: Table, options: Options) -> str | None:
    """Return scorecard.period, or else the first usable one of cv.time, cutoff and the dates."""
    schema, unit = train.schema, options.period_unit
    if options.period is None:
        dates = [name for name, entry in schema.items() if entry["type"] == "date"]
        names = [name for name in (competition.cv.time, competition.cutoff, *dates) if name]
        return next((n for n in names if _group_rows(_read_column(train, n), unit)), None)
    if (name := find_column(options.period, list(schema))) is None:
        raise UserError(
            f"scorecard.period names {options.period}, which is not a column of the training "
            f"file. {suggest(options.period, schema)}"
        )
    if _group_rows(_read_column(train, name), unit) is None:
        raise UserError(
            f"scorecard.period={name} gives more than {MAX_PERIODS} periods. Choose another "
            "column, or a longer scorecard.period_unit."
        )
    return name


def _read_column(table: Table, name: str) -> pl.Series:
    """Return a column of periods, typing it if it was left as text because no model reads it."""
    if name not in table.schema:
        return pl.Series(name, [], pl.String)
    column = table.select([name])
    if table.schema[name]["type"] == "id":
        column, _ = type_frame(column, name, ReadOptions())
    return column.to_series()


def _group_rows(column: pl.Series, unit: str) -> dict[str, np.ndarray] | None:
    """Return the rows of each period in order of time, or None if there are too many periods."""
    if column.dtype.is_temporal():
        labels = order = column.dt.strftime(PERIOD_FORMATS[unit])
    elif column.dtype.is_numeric() and column.n_unique() > MAX_PERIODS:
        ranges = Bands.fit(column.drop_nulls().cast(float).to_numpy(), NUMERIC_PERIODS, None)
        order = pl.Series(ranges.locate(column.to_numpy())).set(column.is_null(), None)
        labels = pl.Series(ranges.labels).gather(order)
    else:
        labels, order = to_text(column), column
    if labels.n_unique() > MAX_PERIODS:
        return None
    frame = pl.DataFrame({"label": labels.fill_null(MISSING), "order": order}).with_row_index()
    groups = frame.group_by("label").agg("index", pl.min("order")).sort("order", nulls_last=True)
    return {label: np.array(rows) for label, rows, _ in groups.rows()}

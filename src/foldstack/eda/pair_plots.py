"""The charts of one pair of columns, each of which is a category, a number or a date."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from markupsafe import Markup

from foldstack.core.labels import Labels, Task
from foldstack.eda.frames import Frames, to_days
from foldstack.eda.plots import (
    BINS,
    MAX_LEVELS,
    MIN_ROWS_PER_PERIOD,
    PAIR_POINTS,
    TAIL,
    list_target_series,
)
from foldstack.eda.profiles import OUTLIER_GAP
from foldstack.reports import charts
from foldstack.reports.axes import COLOURS, DAY
from foldstack.reports.bins import Bins, bin_column

MAX_PERIODS = 60
MAX_LINES, MAX_CLASS_MAPS, MAP_BINS, MIN_ROWS_PER_CELL = len(COLOURS) - 2, 4, 6, 5


@dataclass(frozen=True)
class Variable:
    """A column's sample. A category has no `values`, and a date's are seconds since 1970."""

    column: pl.Series
    values: np.ndarray | None = None
    unit: str = ""

    @property
    def name(self) -> str:
        return self.column.name

    def cut(self, count: int) -> Bins:
        return bin_column(self.column, count)


def plot_pair(frames: Frames, first: str, second: str) -> list[Markup]:
    """Draw how two columns go together and, unless one is the target, how it varies with both."""
    target = frames.competition.target
    x, y = (_describe_variable(frames, name) for name in (first, second))
    # Time runs along the x axis, and otherwise the target goes on the y axis.
    if (y.unit and not x.unit) or (x.name == target and not x.unit):
        x, y = y, x
    has_target = target in (first, second)
    if x.values is None and y.values is None:
        plots = _plot_categories(x, y)
    elif x.values is None:
        plots = _plot_spreads(x, y)
    elif y.values is None:
        plots = [*_plot_shares(x, y), *_plot_spreads(y, x)[:1]]
    else:
        by = "class" if frames.labels.task.classes else "target tercile"
        everything = Bins(["rows"], np.zeros_like(frames.rows))
        plots = _plot_numbers(x, y, everything if has_target else frames.groups, by)
    if has_target:
        return plots
    if x.unit and y.values is None and frames.labels.task.kind != "multiclass":
        plots = [*_plot_series(frames, x, y), *plots]
    return [*plots, *_plot_target(frames, x, y)]


def _describe_variable(frames: Frames, name: str) -> Variable:
    column, labels = frames.sample[name], frames.labels
    if name == frames.competition.target:
        if not labels.task.classes:
            return Variable(column, labels.y)
        return Variable(pl.Series(name, labels.task.classes).gather(labels.y.astype(np.int64)))
    if column.dtype == pl.String:
        return Variable(column)
    if (days := to_days(column)) is not None:
        return Variable(
            pl.Series(name, days * DAY * 1e6).fill_nan(None).cast(pl.Int64).cast(pl.Datetime("us")),
            days * DAY,
            "date",
        )
    is_category = frames.profiles[name].distinct <= MAX_LINES
    return Variable(column, None if is_category else frames.mask_sentinels(column))


def _plot_categories(x: Variable, y: Variable) -> list[Markup]:
    rows, across = x.cut(MAX_LEVELS), y.cut(MAX_LEVELS)
    counts = _sum_cells(rows, across)
    shares = 100 * counts / rows.sizes[:, None]
    titles = f"Rows by {x.name} (down) and {y.name}", f"Percent of each {x.name}, by {y.name}"
    return [
        charts.heat_map(cells, rows.names, across.names, title=title, form="{:,.0f}")
        for cells, title in zip((counts, shares), titles, strict=True)
    ]


def _plot_spreads(category: Variable, number: Variable) -> list[Markup]:
    values = np.asarray(number.values)
    masks = {name: m & np.isfinite(values) for name, m in category.cut(MAX_LEVELS).masks.items()}
    samples = {name: values[mask] for name, mask in masks.items() if mask.any()}
    if not samples:
        return []
    spreads = {name: charts.Spread.of(sample) for name, sample in samples.items()}
    means = {name: sample.mean() for name, sample in samples.items()}
    title = f"{number.name} by {category.name}"
    return [
        charts.violins(spreads, title=title, y_unit=number.unit),
        charts.bars(means, title=f"Mean {title}"),
    ]


def _plot_shares(number: Variable, category: Variable) -> list[Markup]:
    shares = {name: mask.astype(float) for name, mask in category.cut(MAX_LINES).masks.items()}
    return _plot_means(number, shares, f"Share of each {category.name} by {number.name}", "%")


def _plot_means(x: Variable, series: dict[str, np.ndarray], title: str, unit: str) -> list[Markup]:
    """Draw each series' mean in quantile bins of x, over the rows that have both values."""
    along, lines = np.asarray(x.values), {}
    for name, values in series.items():
        if (known := np.isfinite(along + values)).any():
            most = MAX_PERIODS if x.unit else 2 * BINS
            count = min(most, known.sum() // MIN_ROWS_PER_PERIOD + 2)
            bins = bin_column(pl.Series(along[known]), count)
            lines[name] = bins.average(along[known]), bins.average(values[known])
    if not lines:
        return []
    return [
        charts.lines(lines, title=title, x=x.name, x_unit=x.unit, y_unit=unit, zero=unit == "%")
    ]


def _plot_series(frames: Frames, date: Variable, category: Variable) -> list[Markup]:
    """Draw the target over time, with a line for each level."""
    name, unit, _ = list_target_series(frames)
    masks = category.cut(MAX_LINES).masks
    series = {level: np.where(mask, frames.labels.y, np.nan) for level, mask in masks.items()}
    return _plot_means(date, series, f"{name} of each {category.name} by {date.name}", unit)


def _plot_numbers(x: Variable, y: Variable, groups: Bins, by: str) -> list[Markup]:
    along, up = np.asarray(x.values), np.asarray(y.values)
    rows = np.flatnonzero(np.isfinite(along + up))
    if not len(rows):
        return []
    is_near = _is_near(along[rows]) & _is_near(up[rows])
    near = rows[is_near]
    # The sample is balanced, so that a rare class can be seen.
    drawn = near[Labels(Task("multiclass"), groups.codes[near]).sample(3 * PAIR_POINTS, seed=0)]
    is_coloured = len(groups.names) > 1
    note = f"Coloured by {by}. " if is_coloured else ""
    if len(drawn) < len(near):
        note += f"A sample of {len(drawn):,} rows{', balanced by colour' * is_coloured}. "
    note += "" if is_near.all() else f"Outliers left out: {(~is_near).sum():,}."
    masks = {name: drawn[mask[drawn]] for name, mask in groups.masks.items()}
    points = {name: (along[members], up[members]) for name, members in masks.items()}
    title = f"{y.name} against {x.name}"
    scatter = charts.scatter(
        points, title=title, x=x.name, y=y.name, note=note, x_unit=x.unit, y_unit=y.unit
    )
    return [scatter, *_plot_means(x, {y.name: up}, f"Mean {y.name} by {x.name}", y.unit)]


def _is_near(values: np.ndarray) -> np.ndarray:
    """Mark all but the outliers, which would squeeze the other points into a corner."""
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    gap = OUTLIER_GAP * (high - low) or np.inf
    return np.asarray((values >= low - gap) & (values <= high + gap))


def _plot_target(frames: Frames, x: Variable, y: Variable) -> list[Markup]:
    rows, across = (
        x.cut(MAX_LEVELS if x.values is None else MAP_BINS),
        y.cut(MAX_LINES if y.values is None else MAP_BINS),
    )
    counts = _sum_cells(rows, across)
    counts[counts < MIN_ROWS_PER_CELL] = np.nan
    if np.isnan(counts).all():
        return []
    name, unit, series = list_target_series(frames)
    note, plots = f"Cells with under {MIN_ROWS_PER_CELL} rows are blank.", []
    for line, values in sorted(series.items(), key=lambda item: -item[1].sum())[:MAX_CLASS_MAPS]:
        means = _sum_cells(rows, across, values) / counts
        gaps = means - values.mean()
        shades = gaps / (np.nanmax(np.abs(gaps)) or 1)
        what = name if line == name else f"Share of {line}"
        title = f"{what} by {x.name} (down) and {y.name}"
        form = "{:.0%}" if unit else "{:,.0f}" if np.nanmax(np.abs(means)) >= 1000 else "{:.3g}"
        style = {"title": title, "form": form, "note": f"Blue is above the mean. {note}"}
        plots.append(charts.heat_map(means, rows.names, across.names, shades=shades, **style))
    return plots


def _sum_cells(rows: Bins, across: Bins, values: np.ndarray | None = None) -> np.ndarray:
    """Return the sum of the values, or else the number of rows, in each pair of bins."""
    shape = len(rows.names), len(across.names)
    cells = np.ravel_multi_index((rows.codes, across.codes), shape)
    return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float)

"""The charts of eda.html."""

import re
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from foldstack.core.labels import Labels, Task
from foldstack.eda.frames import Frames
from foldstack.reports import charts
from foldstack.reports.axes import DAY, WIDTH, format_number
from foldstack.reports.bins import Bins, bin_column, to_floats
from foldstack.reports.diagnostics import compute_histogram, select_largest
from foldstack.reports.rendering import format_percent

MAX_CLASSES, MAX_LEVELS, BINS, MAX_PERIODS, MIN_ROWS_PER_PERIOD = 30, 12, 10, 24, 20
PAIRED_COLUMNS, PAIR_POINTS, YEARS_PER_BAND, TAIL, NARROW = 4, 600, 5, 0.01, 280
DAYS_PER_YEAR, ADULT_AGES = 365.25, (15, 90)


def plot_target(frames: Frames) -> list[Markup]:
    return [*plot_target_alone(frames), *_plot_by_age(frames), *_plot_over_time(frames)]


def plot_target_alone(frames: Frames) -> list[Markup]:
    labels, name = frames.data.labels, str(frames.competition.target)
    if classes := labels.task.classes:
        sizes = np.bincount(labels.y.astype(np.int64), minlength=len(classes))
        items = [(classes[code], sizes[code]) for code in select_largest(sizes, MAX_CLASSES)]
        note = f"The commonest of {len(classes):,} classes." if len(items) < len(classes) else ""
        plots = [charts.bars(items, title=f"Rows by {name}", note=note)]
    else:
        plots = [_plot_histogram({"train": labels.y}, title=name, x=name)]
        if labels.skew > 1:
            plots.append(_plot_histogram({"train": np.log1p(labels.y)}, title=f"log(1 + {name})"))
    return plots


def plot_column(frames: Frames, name: str) -> list[Markup]:
    column, test, groups = frames.sample[name], frames.test_sample, frames.groups
    if column.dtype == pl.String:
        bins = bin_column(column, MAX_LEVELS)
        shares = zip(bins.names, bins.sizes / len(column), strict=True)
        sizes = charts.bars(shares, title="Share of rows", form=format_percent)
        return [sizes, _plot_by_bin(frames, bins, "category")]
    values, is_date = frames.mask_sentinels(column), column.dtype.is_temporal()
    by_bin = _plot_by_bin(frames, bin_column(column, BINS), "bin")
    if not np.isfinite(values).any():
        return [by_bin]
    files = {"train": values}
    files |= {"test": frames.mask_sentinels(test[name])} if name in test else {}
    members = {group: is_in & ~np.isnan(values) for group, is_in in groups.masks.items()}
    by_group = {group: values[is_in] for group, is_in in members.items() if is_in.any()}
    width = WIDTH if frames.labels.task.kind == "multiclass" else NARROW
    by = "class" if frames.labels.task.classes else "target tercile"
    plots = [
        _plot_histogram(files, is_date, title="Histogram", width=width),
        _plot_histogram(by_group, is_date, title=f"Density by {by}", width=width),
    ]
    if not is_date:
        spreads = {group: charts.Spread.of(sample) for group, sample in by_group.items()}
        plots.append(charts.violins(spreads, title=f"Violin plot by {by}", width=width))
    return [*plots, by_bin]


def plot_pairs(frames: Frames, names: list[str]) -> list[Markup]:
    """Draw scatter plots of a sample balanced by class, so that a rare class can be seen."""
    rows = Labels(Task("multiclass"), frames.groups.codes).sample(PAIR_POINTS, seed=0)
    values = {}
    for name in [n for n in names if frames.profiles[n].kind == "number"][:PAIRED_COLUMNS]:
        numbers = frames.mask_sentinels(frames.sample[name])
        low, high = np.nanquantile(numbers, [TAIL, 1 - TAIL], method="nearest")
        values[name] = np.where((numbers >= low) & (numbers <= high), numbers, np.nan)[rows]
    masks = {group: mask[rows] for group, mask in frames.groups.masks.items()}
    return [
        charts.scatter({g: (values[x][m], values[y][m]) for g, m in masks.items()}, x=x, y=y)
        for x, y in combinations(values, 2)
        if np.isfinite(values[x] + values[y]).any()
    ]


def _plot_histogram(samples: dict[str, np.ndarray], is_date: bool = False, **style: Any) -> Markup:
    edges, shares = compute_histogram(samples)
    style |= {"x_unit": "date" if is_date else "", "y": "share of rows", "y_unit": "%"}
    return charts.histogram(np.multiply(edges, DAY if is_date else 1), shares, **style)


def list_target_series(frames: Frames) -> tuple[str, str, dict[str, np.ndarray]]:
    """Return the name and unit of the target's average, and the values that are averaged."""
    kind = frames.labels.task.kind
    if kind == "multiclass":
        return "Share of each class", "%", frames.groups.masks
    name, unit = ("Target rate", "%") if kind == "binary" else ("Mean target", "")
    return name, unit, {name: frames.labels.y}


def _average_target(frames: Frames, bins: Bins) -> tuple[str, str, dict[str, np.ndarray]]:
    name, unit, series = list_target_series(frames)
    return name, unit, {line: bins.average(values) for line, values in series.items()}


def _plot_by_bin(frames: Frames, bins: Bins, by: str, note: str = "") -> Markup:
    name, unit, means = _average_target(frames, bins)
    if frames.labels.task.kind == "multiclass":
        cells, title = 100 * np.transpose([*means.values()]), f"Percent in each class, by {by}"
        return charts.heat_map(cells, bins.names, [*means], title=title, form="{:.0f}", note=note)
    title, level = f"{name} by {by}", frames.labels.y.mean()
    if by == "age band":
        return charts.columns(bins.names, means, title=title, y_unit=unit, level=level, note=note)
    items = zip(bins.names, means[name], strict=True)
    return charts.bars(items, title=title, form=format_percent if unit else format_number)


def _find_ages(frames: Frames) -> tuple[str, np.ndarray] | None:
    """Return the first column of ages or births, in years or days, and its ages in years."""
    for column in frames.sample:
        is_named = re.fullmatch(r"(.*[\W_])?(age|birth)([\W_].*)?|年龄", column.name.casefold())
        if is_named and column.dtype.is_numeric() and column.count():
            values = np.abs(frames.mask_sentinels(column))
            for years in (values, values / DAYS_PER_YEAR):
                if ADULT_AGES[0] < np.nanmedian(years) < ADULT_AGES[1]:
                    return column.name, years
    return None


def _plot_by_age(frames: Frames) -> list[Markup]:
    if (ages := _find_ages(frames)) is None:
        return []
    name, years = ages
    low, high = np.nanquantile(years, [TAIL, 1 - TAIL]) // YEARS_PER_BAND * YEARS_PER_BAND
    starts = np.clip(years // YEARS_PER_BAND * YEARS_PER_BAND, low, high)
    bins = bin_column(pl.Series(starts), len(years))
    names = [f"{n}-{int(n) + YEARS_PER_BAND - 1}" if n.isdigit() else n for n in bins.names]
    note = f"In years, from {name}. The first and last bands include the few rows beyond them."
    return [_plot_by_bin(frames, Bins(names, bins.codes), "age band", note)]


def _plot_over_time(frames: Frames) -> list[Markup]:
    dates, time, test = frames.dates, frames.competition.cv.time, frames.test_sample
    times, plots, note = dict(dates), [], "Each dot stands for about the same number of rows."
    if time in frames.sample.columns and time not in dates:
        later = to_floats(test[time]) if time in test else None
        times[time] = to_floats(frames.sample[time]), later
    for column, (train, later) in times.items():
        bins = bin_column(pl.Series(train), min(MAX_PERIODS, len(train) // MIN_ROWS_PER_PERIOD + 2))
        name, y_unit, means = _average_target(frames, bins)
        scale, x_unit = (DAY, "date") if column in dates else (1, "")
        series = {line: (bins.average(train) * scale, y) for line, y in means.items()}
        title = f"{name} over {column}"
        files = {"train": train} | ({} if later is None else {"test": later})
        plots += [
            charts.lines(series, title=title, x_unit=x_unit, y_unit=y_unit, zero=True, note=note),
            _plot_histogram(files, column in dates, title=f"Rows over {column}"),
        ]
    return plots

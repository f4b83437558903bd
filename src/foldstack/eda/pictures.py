"""The charts of eda.html."""

from itertools import combinations

import numpy as np
import polars as pl
from markupsafe import Markup

from foldstack.core.labels import Labels, Task
from foldstack.eda.study import Study
from foldstack.eda.times import age_in_years, dated_columns
from foldstack.reports import charts
from foldstack.reports.axes import DAY, WIDTH, number
from foldstack.reports.bands import Bands, as_floats, bands
from foldstack.reports.diagnostics import overlaid
from foldstack.reports.rendering import percent

CLASSES_COUNTED, LEVELS_DRAWN, BANDS, PERIODS = 30, 12, 10, 24
PAIRED, PAIR_DOTS = 4, 600
AGE_BAND, FEWEST_IN_A_BAND = 5, 20
TAIL, FOUR_ABREAST = 0.01, 280


def of_target(study: Study) -> list[Markup]:
    labels, name = study.contest.labels, str(study.competition.target)
    if classes := labels.task.classes:
        sizes = np.bincount(labels.y.astype(np.int64), minlength=len(classes))
        shown = np.sort(np.argsort(-sizes, kind="stable")[:CLASSES_COUNTED])
        note = f"The commonest of {len(classes):,} classes." if len(shown) < len(classes) else ""
        items = [(classes[code], sizes[code]) for code in shown]
        found = [charts.bars(items, title=f"Rows by {name}", note=note)]
    else:
        found = [_histogram({"train": labels.y}, name, name)]
        if labels.skew > 1:
            found.append(_histogram({"train": np.log1p(labels.y)}, f"log(1 + {name})", ""))
    return [*found, *_by_age(study), *_over_time(study)]


def of_column(study: Study, name: str) -> list[Markup]:
    column, test = study.sample[name], study.test_sample
    if column.dtype == pl.String:
        cut = bands(column, LEVELS_DRAWN)
        shares = zip(cut.names, cut.sizes / len(column), strict=True)
        return [
            charts.bars(shares, title="Share of rows", form=percent),
            _by_band(study, cut, "level"),
        ]
    values, groups, is_date = study.numbers(column), study.groups, column.dtype.is_temporal()
    files = {"train": values}
    files |= {"test": study.numbers(test[name])} if test is not None and name in test else {}
    by_band = _by_band(study, bands(column, BANDS), "band")
    if not np.isfinite(values).any():
        return [by_band]
    known = {
        n: values[(groups.codes == at) & ~np.isnan(values)] for at, n in enumerate(groups.names)
    }
    known = {group: own for group, own in known.items() if len(own)}
    width = WIDTH if study.labels.task.kind == "multiclass" else FOUR_ABREAST
    by = "class" if study.labels.task.classes else "third of the target"
    found = [
        _histogram(files, "Histogram", "", is_date, width),
        _histogram(known, f"Density by {by}", "", is_date, width),
    ]
    if not is_date:
        spreads = {group: charts.Spread.of(own) for group, own in known.items()}
        found.append(charts.violins(spreads, title=f"Spread by {by}", width=width))
    return [*found, by_band]


def pair_plot(study: Study, names: list[str]) -> list[Markup]:
    """With as many dots of each class as can be had, or a rare one would not be seen."""
    groups = study.groups
    rows = Labels(Task("multiclass"), groups.codes).sample(PAIR_DOTS, seed=0)
    values = {}
    for name in [n for n in names if study.profiles[n].kind == "number"][:PAIRED]:
        own = study.numbers(study.sample[name])
        low, high = np.nanquantile(own, [TAIL, 1 - TAIL], method="nearest")
        values[name] = np.where((own >= low) & (own <= high), own, np.nan)[rows]
    members = {group: groups.codes[rows] == at for at, group in enumerate(groups.names)}
    return [
        charts.scatter(
            {g: (values[x][own], values[y][own]) for g, own in members.items()}, x=x, y=y
        )
        for x, y in combinations(values, 2)
        if np.isfinite(values[x] + values[y]).any()
    ]


def _histogram(
    samples: dict[str, np.ndarray], title: str, x: str, is_date: bool = False, width: int = WIDTH
) -> Markup:
    found = overlaid(samples, TAIL / 2)
    edges, unit = np.multiply(found["edges"], DAY if is_date else 1), "date" if is_date else ""
    return charts.histogram(
        edges,
        found["shares"],
        title=title,
        x=x,
        y="share of rows",
        x_unit=unit,
        y_unit="%",
        width=width,
    )


def _target_words(study: Study) -> tuple[str, str]:
    """What a band's mean is called, and its unit."""
    return ("Target rate", "%") if study.labels.task.kind == "binary" else ("Mean target", "")


def _by_band(study: Study, cut: Bands, by: str, note: str = "") -> Markup:
    groups, y = study.groups, study.labels.y
    if study.labels.task.kind == "multiclass":
        shares = np.column_stack([cut.means(groups.codes == k) for k in range(len(groups.names))])
        title = f"Percent in each class, by {by}"
        return charts.heat_map(
            100 * shares, cut.names, groups.names, title=title, form="{:.0f}", note=note
        )
    (words, unit), means = _target_words(study), cut.means(y)
    title = f"{words} by {by}"
    if by != "age band":
        form = percent if unit else number
        return charts.bars(zip(cut.names, means, strict=True), title=title, form=form)
    return charts.columns(
        cut.names, {words: means}, title=title, y_unit=unit, level=y.mean(), note=note
    )


def _by_age(study: Study) -> list[Markup]:
    if (found := age_in_years(study)) is None:
        return []
    name, years = found
    low, high = np.nanquantile(years, [TAIL, 1 - TAIL]) // AGE_BAND * AGE_BAND
    starts = np.clip(years // AGE_BAND * AGE_BAND, low, high)
    cut = bands(pl.Series(starts), len(years))
    names = [f"{n}-{int(n) + AGE_BAND - 1}" if n.isdigit() else n for n in cut.names]
    note = f"In years, from {name}. The end bands take in the few rows beyond them."
    return [_by_band(study, Bands(names, cut.codes), "age band", note)]


def _over_time(study: Study) -> list[Markup]:
    times = {name: (pair, True) for name, pair in dated_columns(study).items()}
    time, test = study.competition.cv.time, study.test_sample
    if time in study.sample.columns and time not in times:
        later = as_floats(test[time]) if test is not None and time in test else None
        times[time] = (as_floats(study.sample[time]), later), False
    found, groups = [], study.groups
    for name, ((train, later), is_date) in times.items():
        cut, scale = (
            bands(pl.Series(train), min(PERIODS, len(train) // FEWEST_IN_A_BAND + 2)),
            DAY if is_date else 1,
        )
        words, unit = _target_words(study)
        means = {words: cut.means(study.labels.y)}
        if study.labels.task.kind == "multiclass":
            words, unit = "Share of each class", "%"
            means = {g: cut.means(groups.codes == at) for at, g in enumerate(groups.names)}
        found.append(
            charts.lines(
                {series: (cut.means(train) * scale, own) for series, own in means.items()},
                title=f"{words} over {name}",
                x_unit="date" if is_date else "",
                y_unit=unit,
                zero=True,
                note="The dots stand for about equal numbers of rows.",
            )
        )
        files = {"train": train} | ({} if later is None else {"test": later})
        found.append(_histogram(files, f"Rows over {name}", "", is_date))
    return found

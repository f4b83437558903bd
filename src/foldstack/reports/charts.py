"""Charts as inline SVG. Each function returns a whole figure, with all of its text escaped.

Values may be lists or arrays, and None or NaN leaves a gap. `title` stands above a chart and
`note` below it. A `unit` is "%" for shares, "whole" for counts, or "date" for seconds since 1970.
Templates have this module as `charts`; put figures side by side in `<div class="charts">`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from foldstack.reports.axes import (
    INK,
    WIDTH,
    Axis,
    Frame,
    colour,
    drawing,
    figure,
    label,
    number,
    tag,
    text_width,
)

Points = Mapping[str, Sequence[Any]]
"""Each series' name, and the pair of its x values and its y values."""

MOST_DOTTED = 40


def lines(
    series: Points,
    *,
    title: str = "",
    x: str = "",
    y: str = "",
    note: str = "",
    x_unit: str = "",
    y_unit: str = "",
    guide: Sequence[Any] | None = None,
    bold: str | None = None,
    zero: bool = False,
    named: bool = True,
    height: int = 190,
) -> Markup:
    """`guide` is a dashed line's x and y values. `zero` keeps 0 on the upright axis, and
    `named` gives a legend.
    """
    pairs = [*series.values(), *([guide] if guide else [])]
    up = Axis.over([*(pair[1] for pair in pairs), [0] * zero], y_unit)
    frame = Frame(Axis.over([pair[0] for pair in pairs], x_unit), up, x, y, height)
    marks = [_guide(frame, guide)]
    legend = [(name, INK if name == bold else colour(at)) for at, name in enumerate(series)]
    for name, ink in legend:
        points, width = frame.points(*series[name]), "2.2" if name == bold else "1.5"
        line: dict[str, Any] = {"points": " ".join(points), "stroke": ink, "stroke_width": width}
        marks.append(tag("polyline", tag("title", name), class_="mark", fill="none", **line))
        if len(points) <= MOST_DOTTED:
            marks.append(_dots(points, ink, 5, "1"))
    return figure(frame.svg(marks, title), title, note, legend if named else ())


def scatter(
    series: Points,
    *,
    title: str = "",
    x: str = "",
    y: str = "",
    note: str = "",
    guide: Sequence[Any] | None = None,
    height: int = 230,
) -> Markup:
    pairs = [*series.values(), *([guide] if guide else [])]
    across, up = (Axis.over([pair[side] for pair in pairs]) for side in (0, 1))
    frame = Frame(across, up, x, y, height)
    legend = [(name, colour(at)) for at, name in enumerate(series)]
    size, opacity = (6, "0.8") if sum(len(p[0]) for p in pairs) < 150 else (4, "0.6")
    marks = [_dots(frame.points(*series[name]), ink, size, opacity) for name, ink in legend]
    return figure(frame.svg([*marks, _guide(frame, guide)], title), title, note, legend)


def bars(
    items: Mapping[str, Any] | Iterable[tuple[str, Any]],
    *,
    title: str = "",
    note: str = "",
    form: str | Callable[[Any], str] = number,
) -> Markup:
    """A lying bar for each name, which is never cut short. `form` is such as "{:.1%}"."""
    pairs = list(items.items() if isinstance(items, Mapping) else items)
    values = np.array([value for _, value in pairs], dtype=float)
    axis, rows = Axis.over([values, [0]]), []
    for (name, _), value in zip(pairs, values.tolist(), strict=True):
        known = np.isfinite(value)
        start, end = sorted(100 * axis.share([0, value if known else 0]))
        place: dict[str, Any] = {
            "x": f"{start:.1f}%",
            "width": f"{max(end - start, 0.4):.1f}%",
            "height": "100%",
        }
        bar = tag("svg", tag("rect", class_="mark", fill=colour(value < 0), **place))
        text = (form if callable(form) else form.format)(value) if known else "undefined"
        rows.append(tag("span", name) + bar + tag("span", text, class_="value"))
    return figure(tag("div", Markup().join(rows), class_="bars"), title, note)


def columns(
    names: Sequence[str],
    series: Mapping[str, Any],
    *,
    title: str = "",
    x: str = "",
    y: str = "",
    note: str = "",
    y_unit: str = "",
    level: float | None = None,
) -> Markup:
    """Upright bars for each of `names`, one for each series. `level` is a dashed line's height."""
    up = Axis.over([*series.values(), [0, level]], y_unit)
    frame = Frame(Axis.of_names([str(name) for name in names]), up, x, y)
    legend, width = [(name, colour(at)) for at, name in enumerate(series)], 0.8 / len(series)
    marks = []
    for place, (name, ink) in enumerate(legend):
        starts = np.arange(len(names)) - 0.4 + place * width
        marks.append(_blocks(frame, starts, starts + width, series[name], ink))
    marks.append(_guide(frame, None if level is None else ([-0.5, len(names) - 0.5], [level] * 2)))
    return figure(frame.svg(marks, title), title, note, legend)


def histogram(
    edges: Any,
    series: Mapping[str, Any],
    *,
    title: str = "",
    x: str = "",
    y: str = "rows",
    note: str = "",
    x_unit: str = "",
    y_unit: str = "",
    width: int = WIDTH,
) -> Markup:
    """Each series has a height for every bin between `edges`. Several show through each other."""
    up = Axis.over([*series.values(), [0]], y_unit)
    frame = Frame(Axis.over([edges], x_unit), up, x, y, width=width)
    legend = [(name, colour(at)) for at, name in enumerate(series)]
    opacity, marks = {1: "0.6", 2: "0.16", 3: "0.1"}.get(len(series), "0"), []
    for name, ink in legend:
        heights = np.repeat(np.nan_to_num(np.asarray(series[name], dtype=float)), 2)
        points = " ".join(frame.points(np.repeat(edges, 2), np.r_[0, heights, 0]))
        style: dict[str, Any] = {"fill": ink, "fill_opacity": opacity, "stroke": ink}
        marks.append(tag("polyline", points=points, class_="mark", stroke_width="1.4", **style))
    return figure(frame.svg(marks, title), title, note, legend)


@dataclass(frozen=True)
class Spread:
    """A sample's 5th, 25th, 50th, 75th and 95th percentiles, and its density at the points `at`."""

    percentiles: Sequence[float]
    at: Sequence[float]
    density: Sequence[float] | np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        """`values` are finite, and there is at least one."""
        low, *percentiles, high = np.percentile(values, [1, 5, 25, 50, 75, 95, 99])
        if high - low <= 1e-9 * abs(high):
            return cls(percentiles, [], [])
        if high - low < 30 and (values == values.round()).all():
            smooth, edges = np.histogram(values, np.arange(round(low) - 0.5, round(high) + 1))
        else:
            counts, edges = np.histogram(values, 30, (low, high))
            smooth = np.convolve(counts, [1, 4, 6, 4, 1], "same")
        return cls(percentiles, (edges[1:] + edges[:-1]) / 2, smooth / (smooth.max() or 1))


def violins(
    groups: Mapping[str, Spread],
    *,
    title: str = "",
    x: str = "",
    y: str = "",
    note: str = "",
    width: int = WIDTH,
) -> Markup:
    """A box plot inside a violin for each group."""
    up = Axis.over([part for one in groups.values() for part in (one.percentiles, one.at)])
    frame, marks = Frame(Axis.of_names([str(name) for name in groups]), up, x, y, width=width), []
    for place, one in enumerate(groups.values()):
        half, at = 0.42 * np.asarray(one.density), np.asarray(one.at)
        outline = frame.points(np.r_[place - half, place + half[::-1]], np.r_[at, at[::-1]])
        marks.append(tag("polygon", points=" ".join(outline), fill=colour(place), opacity="0.5"))
        low, first, median, third, high = frame.points([place] * 5, one.percentiles)
        marks.append(tag("path", d=f"M{low}L{high}", stroke=INK))
        marks.append(tag("path", d=f"M{first}L{third}", stroke=INK, stroke_width=8))
        marks += [_dots([median], INK, 8, "1"), _dots([median], "#fff", 5, "1")]
    return figure(frame.svg(marks, title), title, note)


def heat_map(
    values: Any,
    rows: Sequence[str],
    across: Sequence[str] | None = None,
    *,
    title: str = "",
    note: str = "",
    form: str = "{:z.2f}",
    shades: Any = None,
) -> Markup:
    """Blue above zero and orange below. `shades`, from -1 to 1, colour the cells in place of
    the values. Without `across`, the columns are the rows again, and go by number.
    """
    values = np.asarray(values, dtype=float)
    if shades is None:
        shades = values / (np.abs(np.nan_to_num(values)).max() or 1)
    if across is None:
        across = [str(at + 1) for at in range(len(rows))]
        rows = [f"{name}  {at + 1}" for at, name in enumerate(rows)]
    texts = [[form.format(v) if np.isfinite(v) else "" for v in row] for row in values.tolist()]
    widest = max(text_width(text) for row in texts for text in row)
    heading = max(text_width(str(name)) for name in across)
    width, height = max(widest + 4, min(heading + 8, 300 / len(across)), 26), 26
    left = min(max(text_width(str(name)) for name in rows), 230) + 8
    slanted = heading + 4 > width
    top, parts = 12 + 0.72 * min(heading, 110) if slanted else 20, []
    for place, name in enumerate(across):
        turned = f"translate({left + (place + 0.5) * width:.1f} {top - 6}) rotate({-45 * slanted})"
        text = label(str(name), 0, 0, "start" if slanted else "middle", 110 if slanted else width)
        parts.append(tag("g", text, transform=turned))
    for row, name in enumerate(rows):
        at = top + row * height
        parts.append(label(str(name), left - 6, at + 17, "end", left - 7))
        for place, shade in enumerate(np.nan_to_num(shades[row]).tolist()):
            cell: dict[str, Any] = {
                "x": left + place * width,
                "y": at,
                "width": width - 1,
                "height": height - 1,
            }
            opacity = f"{0.04 + 0.6 * min(abs(shade), 1):.2f}"
            parts.append(
                tag("rect", class_="mark", fill=colour(shade < 0), opacity=opacity, **cell)
            )
            parts.append(label(texts[row][place], left + (place + 0.5) * width, at + 17))
    whole = left + len(across) * width + (0.72 * min(heading, 110) if slanted else 0)
    return figure(drawing(parts, whole, top + len(rows) * height, title), title, note)


def _guide(frame: Frame, guide: Sequence[Any] | None) -> Markup:
    return (
        tag("path", d="M" + "L".join(frame.points(*guide)), class_="guide") if guide else Markup()
    )


def _dots(points: Sequence[str], ink: str, size: int, opacity: str) -> Markup:
    """Strokes of no length with round ends: a fifth of the bytes of as many circles."""
    path = "".join(f"M{point}h.1" for point in points)
    return tag("path", d=path, class_="mark dots", stroke=ink, stroke_width=size, opacity=opacity)


def _blocks(frame: Frame, starts: Any, ends: Any, heights: Any, ink: str) -> Markup:
    sides = zip(frame.x(starts), frame.x(ends), frame.y(heights), strict=True)
    floor = frame.y(0)
    path = "".join(
        f"M{a:.1f} {floor:.1f}V{top:.1f}H{b:.1f}V{floor:.1f}z"
        for a, b, top in sides
        if np.isfinite(top)
    )
    return tag("path", d=path, class_="mark", fill=ink)

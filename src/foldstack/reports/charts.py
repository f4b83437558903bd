"""Charts as inline SVG. Each function returns a whole figure, with all of its text escaped.

Values may be lists or arrays, and None or NaN leaves a gap. `title` stands above a chart and
`note` below it. A `unit` is "%" for shares, "whole" for counts, or "date" for seconds since 1970.
`options` are the keywords of `axes.PlotArea`, which include these.
Templates have this module as `charts`; put figures side by side in `<div class="charts">`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from foldstack.reports import axes
from foldstack.reports.axes import COLOURS, INK, Axis, PlotArea, assign_colours, tag

Points = Mapping[str, Sequence[Any]]
"""Each series' name, and the pair of its x values and its y values."""

MAX_MARKERS = 40


def lines(
    series: Points,
    *,
    guide: Sequence[Any] | None = None,
    bold: str | None = None,
    zero: bool = False,
    named: bool = True,
    **options: Any,
) -> Markup:
    """Draw a line for each series, with a legend if `named`.

    `guide` is a dashed line's x and y values. `zero` keeps 0 on the y axis.
    """
    pairs = [*series.values(), *([guide] if guide else [])]
    area = PlotArea([p[0] for p in pairs], [*(p[1] for p in pairs), [0] * zero], **options)
    marks = [_draw_guide(area, guide)]
    legend = [(name, INK if name == bold else colour) for name, colour in assign_colours(series)]
    for name, colour in legend:
        points, width = area.format_points(*series[name]), "2.2" if name == bold else "1.5"
        line = {"points": " ".join(points), "stroke": colour, "stroke_width": width}
        marks.append(tag("polyline", tag("title", name), class_="mark", fill="none", **line))
        if len(points) <= MAX_MARKERS:
            marks.append(_draw_dots(points, colour, 5, "1"))
    return area.draw(marks, legend if named else ())


def scatter(
    series: Points, *, guide: Sequence[Any] | None = None, height: int = 230, **options: Any
) -> Markup:
    pairs, legend = [*series.values(), *([guide] if guide else [])], assign_colours(series)
    area = PlotArea([p[0] for p in pairs], [p[1] for p in pairs], height=height, **options)
    size, opacity = (6, "0.8") if sum(len(p[0]) for p in pairs) < 150 else (4, "0.6")
    marks = [_draw_dots(area.format_points(*series[name]), c, size, opacity) for name, c in legend]
    return area.draw([*marks, _draw_guide(area, guide)], legend)


def bars(
    items: Mapping[str, Any] | Iterable[tuple[str, Any]],
    *,
    title: str = "",
    note: str = "",
    form: str | Callable[[Any], str] = axes.format_number,
) -> Markup:
    """Draw a horizontal bar for each name. `form` formats the values, as in "{:.1%}"."""
    pairs = list(items.items() if isinstance(items, Mapping) else items)
    values = np.array([value for _, value in pairs], dtype=float)
    axis, rows = Axis.fit([values, [0]]), []
    for (name, _), value in zip(pairs, values.tolist(), strict=True):
        known = np.isfinite(value)
        start, end = sorted(100 * axis.normalise([0, value if known else 0]))
        box = {"x": f"{start:.1f}%", "width": f"{max(end - start, 0.4):.1f}%", "height": "100%"}
        bar = tag("svg", tag("rect", class_="mark", fill=COLOURS[value < 0], **box))
        text = (form if callable(form) else form.format)(value) if known else "undefined"
        rows.append(tag("span", name) + bar + tag("span", text, class_="value"))
    return axes.wrap_figure(tag("div", Markup().join(rows), class_="bars"), title, note)


def columns(
    names: Sequence[str], series: Mapping[str, Any], *, level: float | None = None, **options: Any
) -> Markup:
    """Draw a group of vertical bars for each name. `level` is a dashed line's height."""
    area = PlotArea(Axis.from_names(names), [*series.values(), [0, level]], **options)
    legend, width = assign_colours(series), 0.8 / len(series)
    marks = []
    for index, (name, colour) in enumerate(legend):
        starts = np.arange(len(names)) - 0.4 + index * width
        marks.append(_draw_columns(area, starts, starts + width, series[name], colour))
    if level is not None:
        marks.append(_draw_guide(area, ([-0.5, len(names) - 0.5], [level] * 2)))
    return area.draw(marks, legend)


def histogram(edges: Any, series: Mapping[str, Any], *, y: str = "rows", **options: Any) -> Markup:
    """Overlay the series, each of which has a height for every bin between `edges`."""
    area = PlotArea([edges], [*series.values(), [0]], y=y, **options)
    legend = assign_colours(series)
    opacity, marks = {1: "0.6", 2: "0.16", 3: "0.1"}.get(len(series), "0"), []
    for name, colour in legend:
        heights = np.repeat(np.nan_to_num(np.asarray(series[name], dtype=float)), 2)
        points = " ".join(area.format_points(np.repeat(edges, 2), np.r_[0, heights, 0]))
        style = {"fill": colour, "fill_opacity": opacity, "stroke": colour}
        marks.append(tag("polyline", points=points, class_="mark", stroke_width="1.4", **style))
    return area.draw(marks, legend)


@dataclass(frozen=True)
class Spread:
    """A sample's 5th, 25th, 50th, 75th and 95th percentiles, and its density at the points `at`."""

    percentiles: Sequence[float]
    at: Sequence[float]
    density: Sequence[float] | np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        """Summarise one or more finite values."""
        low, *percentiles, high = np.percentile(values, [1, 5, 25, 50, 75, 95, 99])
        if high - low <= 1e-9 * abs(high):
            return cls(percentiles, [], [])
        if high - low < 30 and (values == values.round()).all():
            smooth, edges = np.histogram(values, np.arange(round(low) - 0.5, round(high) + 1))
        else:
            counts, edges = np.histogram(values, 30, (low, high))
            smooth = np.convolve(counts, [1, 4, 6, 4, 1], "same")
        return cls(percentiles, (edges[1:] + edges[:-1]) / 2, smooth / (smooth.max() or 1))


def violins(groups: Mapping[str, Spread], **options: Any) -> Markup:
    """Draw a box plot inside a violin for each group."""
    values = [[*spread.percentiles, *spread.at] for spread in groups.values()]
    area, marks = PlotArea(Axis.from_names(groups), values, **options), []
    for index, (name, colour) in enumerate(assign_colours(groups)):
        spread = groups[name]
        half, at = 0.42 * np.asarray(spread.density), np.asarray(spread.at)
        outline = area.format_points(np.r_[index - half, index + half[::-1]], np.r_[at, at[::-1]])
        marks.append(tag("polygon", points=" ".join(outline), fill=colour, opacity="0.5"))
        low, first, median, third, high = area.format_points([index] * 5, spread.percentiles)
        marks.append(tag("path", d=f"M{low}L{high}", stroke=INK))
        marks.append(tag("path", d=f"M{first}L{third}", stroke=INK, stroke_width=8))
        marks += [_draw_dots([median], INK, 8, "1"), _draw_dots([median], "#fff", 5, "1")]
    return area.draw(marks)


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
    """Draw a table of values, blue above zero and orange below.

    `shades`, from -1 to 1, colour the cells in place of the values. `across` names the columns.
    Without it, the matrix is square and its columns are numbered.
    """
    values = np.asarray(values, dtype=float)
    if shades is None:
        shades = values / (np.abs(np.nan_to_num(values)).max() or 1)
    if across is None:
        across = [str(at + 1) for at in range(len(rows))]
        rows = [f"{name}  {at + 1}" for at, name in enumerate(rows)]
    texts = [[form.format(v) if np.isfinite(v) else "" for v in row] for row in values.tolist()]
    widest = max(axes.estimate_width(text) for row in texts for text in row)
    heading = max(axes.estimate_width(str(name)) for name in across)
    width, height = max(widest + 4, min(heading + 8, 300 / len(across)), 26), 26
    left = min(max(axes.estimate_width(str(name)) for name in rows), 230) + 8
    slanted = heading + 4 > width
    overhang = 0.72 * min(heading, 110) if slanted else 0
    top, items = 12 + overhang if slanted else 20, []
    for index, name in enumerate(across):
        centre = left + (index + 0.5) * width
        rotation = f"translate({centre:.1f} {top - 6}) rotate({-45 * slanted})"
        anchor, room = ("start", 110) if slanted else ("middle", width)
        items.append(tag("g", axes.draw_text(str(name), 0, 0, anchor, room), transform=rotation))
    for row, name in enumerate(rows):
        at = top + row * height
        items.append(axes.draw_text(str(name), left - 6, at + 17, "end", left - 7))
        for index, shade in enumerate(np.nan_to_num(shades[row]).tolist()):
            box = {"x": left + index * width, "y": at, "width": width - 1, "height": height - 1}
            fill, opacity = COLOURS[shade < 0], f"{0.04 + 0.6 * min(abs(shade), 1):.2f}"
            items.append(tag("rect", class_="mark", fill=fill, opacity=opacity, **box))
            items.append(axes.draw_text(texts[row][index], left + (index + 0.5) * width, at + 17))
    size = left + len(across) * width + overhang, top + len(rows) * height
    return axes.wrap_figure(axes.wrap_svg(items, *size, title), title, note)


def _draw_guide(area: PlotArea, guide: Sequence[Any] | None) -> Markup:
    points = area.format_points(*guide) if guide else None
    return Markup() if points is None else tag("path", d="M" + "L".join(points), class_="guide")


def _draw_dots(points: Sequence[str], fill: str, size: int, opacity: str) -> Markup:
    """Draw dots as very short round strokes, which take a fifth of the bytes of circles."""
    path = "".join(f"M{point}h.1" for point in points)
    return tag("path", d=path, class_="mark dots", stroke=fill, stroke_width=size, opacity=opacity)


def _draw_columns(area: PlotArea, starts: Any, ends: Any, heights: Any, colour: str) -> Markup:
    sides = zip(area.scale_x(starts), area.scale_x(ends), area.scale_y(heights), strict=True)
    floor = f"{area.scale_y(0):.1f}"
    boxes = (f"M{a:.1f} {floor}V{y:.1f}H{b:.1f}V{floor}z" for a, b, y in sides if np.isfinite(y))
    return tag("path", d="".join(boxes), class_="mark", fill=colour)

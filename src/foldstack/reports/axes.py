"""What every chart shares: axes, ticks, the plot area and the figure around it."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from markupsafe import Markup, escape

# Okabe and Ito's colours come first, since colour-blind readers can tell them apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c6d31", "#7f8b99", "#b2b300"),
)
INK = "#1c2430"
WIDTH, LETTER_WIDTH = 380, 7.2
ROUND_STEPS = (1, 2, 5, 10, 20)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400
YEAR = 365.2425 * DAY

Legend = Sequence[tuple[str, str]]


def assign_colours(names: Iterable[str]) -> Legend:
    return list(zip(names, cycle(COLOURS)))


def format_number(value: Any) -> str:
    """Return about four significant digits, with an exponent only for extreme values."""
    if value is None or math.isnan(value):
        return "undefined"
    if abs(value) >= 1e12 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0:.4g}"


def estimate_width(text: str) -> float:
    """Estimate a text's width in pixels, which depends on the reader's fonts."""
    return LETTER_WIDTH * sum(
        1.7 if east_asian_width(letter) in "WF" else 1.14 if letter.isupper() else 1
        for letter in text
    )


def shorten(text: str, room: float) -> str:
    """Cut a text in the middle, since related names differ at either end."""
    kept, short = min(len(text), int(room / LETTER_WIDTH)), text
    while estimate_width(short) > room and kept > 2:
        kept -= 1
        short = f"{text[: (kept + 1) // 2]}…{text[-(kept // 2) :]}"
    return short


def tag(name: str, inside: Any = "", /, **attributes: Any) -> Markup:
    """Return an element with its text escaped. `class_` gives class, and `a_b` gives a-b."""
    pairs = ""
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.1f}" if isinstance(value, float) else escape(value)
            pairs += f' {key.rstrip("_").replace("_", "-")}="{text}"'
    return Markup(f"<{name}{pairs}>{escape(inside)}</{name}>")


def draw_text(text: str, x: float, y: float, anchor: str = "middle", room: float = WIDTH) -> Markup:
    short = shorten(text, room)
    tooltip = tag("title", text) if short != text else Markup()
    return tag("text", tooltip + short, x=x, y=y, text_anchor=anchor)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def fit(cls, values: Iterable[Any], unit: str = "", max_ticks: int = 6) -> "Axis":
        """Return an axis that covers the finite `values`, with ticks in a chart's `unit`."""
        joined = np.concatenate([[], *(np.ravel(np.asarray(v, dtype=float)) for v in values)])
        finite = joined[np.isfinite(joined)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if high - low <= 1e-9 * abs(high):
            margin = DAY if unit == "date" else abs(high) / 10 or 1
            low, high = low - margin if low else 0.0, high + margin
        if unit == "date":
            if high - low > 3 * YEAR:
                years = cls.fit([[1970 + low / YEAR, 1970 + high / YEAR]], "whole").ticks
                return cls(low, high, [((y - 1970) * YEAR, f"{y:.0f}") for y, _ in years])
            spec = "%Y-%m-%d" if high - low > 3 * DAY else "%m-%d %H:%M"
            at = np.linspace(low, high, 9)[[1, 4, 7]]
            return cls(low, high, [(t, f"{EPOCH + timedelta(seconds=t):{spec}}") for t in at])
        power = 10.0 ** math.floor(math.log10((high - low) / max_ticks))
        step = next(k * power for k in ROUND_STEPS if (high - low) / (k * power) < max_ticks)
        step = max(step, 1) if unit == "whole" else step
        first, last = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
        ticks = [(k * step, _format_tick(k * step, step, unit)) for k in range(first, last + 1)]
        return cls(low, high, ticks)

    @classmethod
    def from_names(cls, names: Collection[str]) -> "Axis":
        return cls(-0.5, len(names) - 0.5, list(enumerate(map(str, names))))

    @property
    def tick_width(self) -> float:
        return max((estimate_width(text) for _, text in self.ticks), default=0)

    def normalise(self, values: Any) -> Any:
        return (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)


def _format_tick(value: float, step: float, unit: str) -> str:
    if not value:
        return "0"
    if step >= 1e14 or step < 1e-6:
        return f"{value:.3g}"
    sizes = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))
    size, suffix = next((pair for pair in sizes if step >= max(pair[0] / 2, 2000)), (1, ""))
    if unit == "%":
        size, suffix = 0.01, "%"
    places = max(0, -math.floor(math.log10(step / size) + 1e-6))
    return f"{value / size:.{places}f}{suffix}"


@dataclass
class PlotArea:
    """A chart's plot area and axes. Its keywords are the `options` of every chart with axes.

    The axes cover the arrays in `x_values` and `y_values`, and `x` and `y` are their titles.
    """

    x_values: Axis | Iterable[Any]
    y_values: Iterable[Any]
    title: str = ""
    note: str = ""
    x: str = ""
    y: str = ""
    x_unit: str = ""
    y_unit: str = ""
    height: int = 190
    width: int = WIDTH

    def __post_init__(self) -> None:
        across = self.x_values
        self.x_axis = across if isinstance(across, Axis) else Axis.fit(across, self.x_unit)
        self.y_axis = Axis.fit(self.y_values, self.y_unit)
        self.left = 12 + 18 * bool(self.y) + self.y_axis.tick_width
        self.span, self.top = self.width - 20 - self.left, 10
        widest = self.x_axis.tick_width
        self.slanted = widest + 4 > self.span / max(len(self.x_axis.ticks), 1)
        self.below = 16 + (0.72 * min(widest, 110) if self.slanted else 6)

    def scale_x(self, values: Any) -> Any:
        return self.left + self.span * self.x_axis.normalise(values)

    def scale_y(self, values: Any) -> Any:
        return self.top + self.height * (1 - self.y_axis.normalise(values))

    def format_points(self, x: Any, y: Any) -> list[str]:
        """Return the SVG coordinates of the points that have both values."""
        pairs = zip(self.scale_x(x).tolist(), self.scale_y(y).tolist(), strict=True)
        return [f"{a:.1f},{b:.1f}" for a, b in pairs if math.isfinite(a + b)]

    def draw(self, marks: Iterable[Markup], legend: Legend = ()) -> Markup:
        floor, items = self.top + self.height, []
        for value, text in self.y_axis.ticks:
            at = self.scale_y(value)
            items.append(self._draw_rule(at, "grid"))
            items.append(draw_text(text, self.left - 6, at + 4, "end"))
        every = math.ceil(len(self.x_axis.ticks) * 15 / self.span) or 1
        for value, text in self.x_axis.ticks[::every]:
            at = self.scale_x(value)
            items.append(tag("path", d=f"M{at:.1f} {floor}v4", class_="axis"))
            if self.slanted:
                rotation = f"translate({at + 3:.1f} {floor + 12}) rotate(-45)"
                label = draw_text(text, 0, 0, "end", min(110, 1.3 * at))
                items.append(tag("g", label, transform=rotation))
            else:
                items.append(draw_text(text, at, floor + 17))
        items.append(self._draw_rule(floor, "axis"))
        bottom = floor + self.below + 18 * bool(self.x)
        items.append(draw_text(self.x, self.left + self.span / 2, bottom - 5, room=self.span))
        rotation = f"translate(12 {self.top + self.height / 2}) rotate(-90)"
        items.append(tag("g", draw_text(self.y, 0, 0, room=self.height + 16), transform=rotation))
        svg = wrap_svg([*items, *marks], self.width, bottom, self.title)
        return wrap_figure(svg, self.title, self.note, legend)

    def _draw_rule(self, y: float, style: str) -> Markup:
        return tag("path", d=f"M{self.left:.1f} {y:.1f}h{self.span:.1f}", class_=style)


def wrap_svg(items: Iterable[Markup], width: float, height: float, title: str) -> Markup:
    """Return an SVG that scales a little with the page, and then scrolls to stay legible."""
    style = f"min-width:{0.78 * width:.0f}px;max-width:{1.15 * width:.0f}px"
    box = f"0 0 {width:.0f} {height:.0f}"
    svg = tag("svg", Markup().join(items), viewBox=box, style=style, role="img", aria_label=title)
    return tag("div", svg, class_="scrolls")


def wrap_figure(body: Markup, title: str, note: str, legend: Legend = ()) -> Markup:
    """Add a caption and a note to a chart, and a legend if it has several series."""
    keys = [tag("span", tag("i", style=f"background:{c}") + str(name)) for name, c in legend]
    items = [tag("figcaption", title), body] if title else [body]
    if len(keys) > 1:
        items.append(tag("div", Markup().join(keys), class_="legend"))
    if note:
        items.append(tag("p", note, class_="quiet"))
    return tag("figure", Markup().join(items), class_="chart")

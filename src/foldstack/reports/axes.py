"""What every chart shares: scales, ticks, the frame, and the figure round it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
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
WIDTH = 380
LETTER_WIDTH = 7.2
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400
YEAR = 365.2425 * DAY


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def number(value: Any) -> str:
    """About four figures, and no exponent for the sizes that people read without one."""
    if value is None or math.isnan(value):
        return "undefined"
    if abs(value) >= 1e12 or 0 < abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0:.4g}"


def text_width(text: str) -> float:
    """An estimate, as the fonts are the reader's own."""
    return LETTER_WIDTH * sum(
        1.7 if east_asian_width(letter) in "WF" else 1.14 if letter.isupper() else 1
        for letter in text
    )


def shortened(text: str, room: float) -> str:
    """Cut in the middle, since related names differ at either end."""
    kept, short = min(len(text), int(room / LETTER_WIDTH)), text
    while text_width(short) > room and kept > 2:
        kept -= 1
        short = f"{text[: (kept + 1) // 2]}…{text[-(kept // 2) :]}"
    return short


def tag(name: str, inside: Any = "", **attributes: Any) -> Markup:
    """An element with all of its text escaped. `class_` gives class, and `a_b` gives a-b."""
    pairs = ""
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.1f}" if isinstance(value, float) else escape(value)
            pairs += f' {key.rstrip("_").replace("_", "-")}="{text}"'
    return Markup(f"<{name}{pairs}>{escape(inside)}</{name}>")


def label(text: str, x: float, y: float, anchor: str = "middle", room: float = WIDTH) -> Markup:
    short = shortened(text, room)
    whole = tag("title", text) if short != text else Markup()
    return tag("text", whole + short, x=x, y=y, text_anchor=anchor)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def over(cls, values: Iterable[Any], unit: str = "", most: int = 6) -> "Axis":
        """Covers the finite `values`. `unit` is as the charts take it."""
        joined = np.concatenate([[], *(np.ravel(np.asarray(v, dtype=float)) for v in values)])
        finite = joined[np.isfinite(joined)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if high - low <= 1e-9 * abs(high):
            margin = DAY if unit == "date" else abs(high) / 10 or 1
            low, high = low - margin if low else 0.0, high + margin
        if unit == "date":
            if high - low > 3 * YEAR:
                years = cls.over([[1970 + low / YEAR, 1970 + high / YEAR]], "whole").ticks
                return cls(low, high, [((y - 1970) * YEAR, f"{y:.0f}") for y, _ in years])
            form = "%Y-%m-%d" if high - low > 3 * DAY else "%m-%d %H:%M"
            at = np.linspace(low, high, 9)[[1, 4, 7]]
            return cls(low, high, [(t, f"{EPOCH + timedelta(seconds=t):{form}}") for t in at])
        power = 10.0 ** math.floor(math.log10((high - low) / most))
        step = next(k * power for k in (1, 2, 5, 10, 20) if (high - low) / (k * power) < most)
        step = max(step, 1) if unit == "whole" else step
        first, last = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
        ticks = [(k * step, _tick(k * step, step, unit)) for k in range(first, last + 1)]
        return cls(low, high, ticks)

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        return cls(-0.5, len(names) - 0.5, list(enumerate(names)))

    def share(self, values: Any) -> Any:
        return (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)


def _tick(value: float, step: float, unit: str) -> str:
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


class Frame:
    """The plotting area, with room for its ticks and titles."""

    def __init__(
        self, x: Axis, y: Axis, x_title: str, y_title: str, height: int = 190, width: int = WIDTH
    ) -> None:
        self.whole_width = width
        self.across, self.up, self.titles = x, y, (x_title, y_title)
        self.left = 12 + 18 * bool(y_title) + max((text_width(t) for _, t in y.ticks), default=0)
        self.width, self.top, self.height = width - 20 - self.left, 10, height
        widest = max((text_width(text) for _, text in x.ticks), default=0)
        self.slanted = widest + 4 > self.width / max(len(x.ticks), 1)
        self.below = 16 + (0.72 * min(widest, 110) if self.slanted else 6)

    def x(self, values: Any) -> Any:
        return self.left + self.width * self.across.share(values)

    def y(self, values: Any) -> Any:
        return self.top + self.height * (1 - self.up.share(values))

    def points(self, x: Any, y: Any) -> list[str]:
        """Those with both coordinates."""
        pairs = zip(self.x(x).tolist(), self.y(y).tolist(), strict=True)
        return [f"{a:.1f},{b:.1f}" for a, b in pairs if math.isfinite(a + b)]

    def svg(self, marks: Iterable[Markup], title: str) -> Markup:
        floor, parts = self.top + self.height, []
        for value, text in self.up.ticks:
            at = self.y(value)
            parts.append(
                tag("path", d=f"M{self.left:.1f} {at:.1f}h{self.width:.1f}", class_="grid")
            )
            parts.append(label(text, self.left - 6, at + 4, "end"))
        every = math.ceil(len(self.across.ticks) * 15 / self.width) or 1
        for value, text in self.across.ticks[::every]:
            at = self.x(value)
            parts.append(tag("path", d=f"M{at:.1f} {floor}v4", class_="axis"))
            if self.slanted:
                turned = f"translate({at + 3:.1f} {floor + 12}) rotate(-45)"
                parts.append(
                    tag("g", label(text, 0, 0, "end", min(110, 1.3 * at)), transform=turned)
                )
            else:
                parts.append(label(text, at, floor + 17))
        parts.append(tag("path", d=f"M{self.left:.1f} {floor}h{self.width:.1f}", class_="axis"))
        x_title, y_title = self.titles
        bottom = floor + self.below + 18 * bool(x_title)
        parts.append(label(x_title, self.left + self.width / 2, bottom - 5, room=self.width))
        turned = f"translate(12 {self.top + self.height / 2}) rotate(-90)"
        parts.append(tag("g", label(y_title, 0, 0, room=self.height + 16), transform=turned))
        return drawing([*parts, *marks], self.whole_width, bottom, title)


def drawing(parts: Iterable[Markup], width: float, height: float, title: str) -> Markup:
    """It may shrink or grow a little with its place; below that it scrolls, to stay legible."""
    style = f"min-width:{0.78 * width:.0f}px;max-width:{1.15 * width:.0f}px"
    box = f"0 0 {width:.0f} {height:.0f}"
    svg = tag("svg", Markup().join(parts), viewBox=box, style=style, role="img", aria_label=title)
    return tag("div", svg, class_="scrolls")


def figure(body: Markup, title: str, note: str, legend: Iterable[tuple[str, str]] = ()) -> Markup:
    """`legend` holds names and their colours, and is left out where there is only one."""
    keys = [tag("span", tag("i", style=f"background:{c}") + str(name)) for name, c in legend]
    parts = [tag("figcaption", title)] if title else []
    parts.append(body)
    if len(keys) > 1:
        parts.append(tag("div", Markup().join(keys), class_="legend"))
    if note:
        parts.append(tag("p", note, class_="quiet"))
    return tag("figure", Markup().join(parts), class_="chart")

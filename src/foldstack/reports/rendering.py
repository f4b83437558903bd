"""Jinja rendering of HTML pages that open offline."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_environment
from markupsafe import Markup

from foldstack.data import stand_in
from foldstack.reports import charts
from foldstack.reports.axes import format_number, tag
from foldstack.system.installation import get_program


def render(template: str, **values: Any) -> str:
    """Fill a template, given its path in the foldstack package, such as "eda/eda.html".

    It extends "reports/layout.html" and fills the blocks `title` and `body`; `demo=True` adds the
    label of generated data. It may use `charts`, `table`, and the filters `number`, `percent`
    and `pluck`, which lists one attribute of each item.
    """
    return _load_environment().get_template(template).render(values)


def render_table(columns: Mapping[str, Sequence[Any]] | Iterable[Mapping[str, Any]]) -> Markup:
    """Return an HTML table of named columns, or of rows. Text is aligned to the left."""
    if not isinstance(columns, Mapping):
        rows = list(columns)
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
    sides = ["name" if any(map(_is_text, values)) else None for values in columns.values()]

    def render_row(cell: str, values: Iterable[Any]) -> Markup:
        pairs = zip(values, sides, strict=True)
        cells = (tag(cell, _format_cell(value), class_=side) for value, side in pairs)
        return tag("tr", Markup().join(cells))

    body = (render_row("td", values) for values in zip(*columns.values(), strict=True))
    table = tag("table", render_row("th", columns) + Markup().join(body))
    return tag("div", table, class_="scrolls")


def format_percent(share: float | None) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    if share is None or share != share:
        return "undefined"
    if 0 < share < 0.001:
        return f"{share:.3%}" if share >= 1e-5 else "<0.001%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"(undefined|[0-9.,%+\-±<> ])*", value)


def _format_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    return "" if value is None else format_number(value) if isinstance(value, Real) else value


@pass_environment
def _pluck(environment: Environment, items: Iterable[Any], attribute: str) -> list[Any]:
    return [environment.getattr(item, attribute) for item in items]


@cache
def _load_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, table=render_table, zip=zip)
    environment.globals.update(demo=False, demo_label=stand_in.LABEL, program=get_program)
    environment.filters.update(number=_format_cell, percent=format_percent, pluck=_pluck)
    return environment

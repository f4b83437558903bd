"""From a template and its values to one HTML file that opens offline."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from foldstack.data import stand_in
from foldstack.reports import charts
from foldstack.reports.axes import number, tag
from foldstack.system.installation import program


def render(template: str, **values: Any) -> str:
    """`template` is a path within the foldstack package, such as "eda/eda.html".

    It extends "reports/layout.html" and fills the blocks `title` and `body`; `demo=True` adds the
    label of generated data. It may use `charts`, `table`, and the filters `number` and `percent`.
    """
    return _environment().get_template(template).render(values)


def table(columns: Mapping[str, Sequence[Any]] | Iterable[Mapping[str, Any]]) -> Markup:
    """From columns by name, or from rows. Columns of text are set to the left."""
    if not isinstance(columns, Mapping):
        rows = list(columns)
        columns = {name: [row.get(name) for row in rows] for name in (rows[0] if rows else ())}
    sides = ["name" if any(map(_is_words, values)) else None for values in columns.values()]

    def line(cell: str, values: Iterable[Any]) -> Markup:
        pairs = zip(values, sides, strict=True)
        return tag("tr", Markup().join(tag(cell, _cell(v), class_=side) for v, side in pairs))

    body = (line("td", values) for values in zip(*columns.values(), strict=True))
    return tag("div", tag("table", line("th", columns) + Markup().join(body)), class_="scrolls")


def percent(share: float | None) -> str:
    """A share that is not quite none or all never reads as if it were."""
    if share is None or share != share:
        return "undefined"
    if 0 < share < 0.001:
        return f"{share:.3%}" if share >= 1e-5 else "<0.001%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(
        value.replace("undefined", "").strip("0123456789.,%+-±<> ")
    )


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    return "" if value is None else number(value) if isinstance(value, Real) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, table=table, zip=zip)
    environment.globals.update(demo=False, demo_label=stand_in.LABEL, program=program)
    environment.filters.update(number=_cell, percent=percent)
    return environment

"""Computing the features of slices of a table, however its rows are put into groups."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from foldstack.blocks.statistics import Feature, Formula, Statistic
from foldstack.errors import UserError

MIN_THREADED_ROWS = 50_000
# These are one slice's statistics, by their source and name.
Tallied = dict[tuple[object, str], pl.Series]


@dataclass(frozen=True)
class Slice:
    """Features of the rows where `where` holds, named by putting each into the pattern `name`."""

    name: str
    features: Mapping[str, Feature]
    where: pl.Expr | None = None


class Groups(Protocol):
    """The rows that each group has in each slice. A slice is known by its place."""

    def tally(
        self, column: pl.Series, wanted: Mapping[int, Collection[str]]
    ) -> list[dict[str, pl.Series]]:
        """Return the statistics of a column that each of some slices wants."""

    def reduce(self, place: int, wanted: Mapping[str, pl.Expr]) -> dict[str, pl.Series]:
        """Return any other features of one slice."""


def compute_slices(
    events: pl.DataFrame, groups: Groups, slices: Sequence[Slice]
) -> list[pl.Series]:
    """Return all the slices' features, with a row for each group."""
    formulas, columns = {}, {}
    for place, tallied in enumerate(_tally(events, groups, slices)):
        features = slices[place].features
        others = {name: f for name, f in features.items() if isinstance(f, pl.Expr)}
        reduced = groups.reduce(place, others) if others else {}
        for name, feature in features.items():
            label = slices[place].name.format(name)
            if isinstance(feature, Formula):
                parts = (pl.lit(tallied[part.source, part.name]) for part in feature.parts)
                formulas[label] = feature.combine(*parts)
            elif isinstance(feature, Statistic):
                columns[label] = tallied[feature.source, feature.name]
            else:
                columns[label] = reduced[name]
    columns |= events.select(f.alias(label) for label, f in formulas.items()).to_dict()
    labels = (subset.name.format(name) for subset in slices for name in subset.features)
    return [columns[label].alias(label) for label in labels]


def evaluate(events: pl.DataFrame, values: pl.Expr) -> pl.Series:
    """Return a value for each row, even of a constant."""
    column = events.select(values).to_series()
    return column if len(column) == events.height else column.new_from_index(0, events.height)


def _tally(events: pl.DataFrame, groups: Groups, slices: Sequence[Slice]) -> list[Tallied]:
    """Read each column once, for all the slices that want statistics of it."""
    wanted = defaultdict[object, dict[int, set[str]]](lambda: defaultdict(set))
    first: dict[object, tuple[str, Statistic]] = {}
    for place, subset in enumerate(slices):
        for name, feature in subset.features.items():
            for part in feature.parts if isinstance(feature, Formula) else [feature]:
                if isinstance(part, Statistic):
                    wanted[part.source][place].add(part.name)
                    first.setdefault(part.source, (name, part))
    tallied: list[Tallied] = [{} for _ in slices]

    def tally_source(source: object) -> None:
        found = groups.tally(_read_numbers(events, *first[source]), wanted[source])
        for place, by_name in zip(wanted[source], found, strict=True):
            tallied[place].update({(source, name): values for name, values in by_name.items()})

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list((pool.map if events.height >= MIN_THREADED_ROWS else map)(tally_source, wanted))
    return tallied


def _read_numbers(events: pl.DataFrame, feature: str, statistic: Statistic) -> pl.Series:
    source = pl.lit(True) if statistic.column is None else statistic.column
    column = events[source] if isinstance(source, str) else source
    column = evaluate(events, column) if isinstance(column, pl.Expr) else column
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise UserError(
            f"{column.name} holds {column.dtype}, so it has no {feature}. "
            "Make it a number, or ask for its first, last or distinct."
        )
    return column

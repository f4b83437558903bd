"""Finding the columns and features that `eda.columns` and `eda.pairs` name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.config.competition import ROWS
from foldstack.data.column_lookup import find_column
from foldstack.data.patterns import matches_column
from foldstack.eda.frames import Frames
from foldstack.eda.options import Plots
from foldstack.errors import UserError, suggest

MAX_PLOTTED = 100


@dataclass(frozen=True)
class Source:
    """Some columns of the training rows and any test rows, and the block that made each."""

    tables: list[pl.DataFrame]
    blocks: Mapping[str, str]


@dataclass(frozen=True)
class NamedColumns:
    """What the user asked for, in the data's own spelling. `frames` has just those columns."""

    frames: Frames
    columns: list[str]
    pairs: list[tuple[str, str]]


def select_named_columns(frames: Frames, plots: Plots, features: Iterable[Source]) -> NamedColumns:
    """Look in the files, and then in as few of the `features` as it takes, since they cost time."""
    paired = [name for pair in plots.pairs for name in pair]
    fitting: dict[str, list[str]] = {pattern: [] for pattern in plots.columns}
    spelt: dict[str, str | None] = dict.fromkeys(paired)
    train, test, known = dict[str, pl.Series](), dict[str, pl.Series](), list[str]()
    for source in _list_sources(frames, features):
        names = source.tables[0].columns
        for pattern in [pattern for pattern, found in fitting.items() if not found]:
            exact, blocks = find_column(pattern, names), source.blocks
            matching = [n for n in names if matches_column([pattern], n, blocks.get(n, ROWS))]
            fitting[pattern] = [exact] if exact else matching
        spelt = {name: found or find_column(name, names) for name, found in spelt.items()}
        wanted = {*spelt.values(), *(name for found in fitting.values() for name in found)}
        new = wanted - train.keys()
        for columns, table in zip((train, test), source.tables, strict=False):
            columns |= {column.name: column for column in table if column.name in new}
        known += names
        if all(fitting.values()) and all(spelt.values()):
            break
    for key, found in (("eda.columns", fitting), ("eda.pairs", spelt)):
        if absent := [name for name in found if not found[name]]:
            hint = suggest(absent[0], dict.fromkeys(known))
            raise UserError(f"{key} names {absent[0]}, which is no column or feature. {hint}")
    chosen = list(dict.fromkeys(name for found in fitting.values() for name in found))
    if len(chosen) > MAX_PLOTTED:
        raise UserError(f"eda.columns fits {len(chosen):,} columns. Name at most {MAX_PLOTTED}.")
    pairs = [(str(spelt[first]), str(spelt[second])) for first, second in plots.pairs]
    if same := [first for first, second in pairs if first == second]:
        raise UserError(f"eda.pairs pairs {same[0]} with itself. Name it in eda.columns.")
    narrowed = replace(frames, train=pl.DataFrame(train), test=pl.DataFrame(test))
    return NamedColumns(narrowed, chosen, list(dict.fromkeys(pairs)))


def _list_sources(frames: Frames, features: Iterable[Source]) -> Iterator[Source]:
    """Yield the main table first, with its ids, its target and what `exclude` hides."""
    data, tables = frames.data, [batch.read_main() for batch in frames.batches]
    for index, file in enumerate([data.train, *([data.test.table] if data.test else [])]):
        if others := [name for name in file.schema if name not in tables[index]]:
            tables[index] = pl.DataFrame([*tables[index], *file.select(others)])
    yield Source(tables, {})
    yield from features

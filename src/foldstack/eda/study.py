"""The rows that exploring looks at: whole tables to count in, and a sample to measure on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.cache.store import Store
from foldstack.config.competition import RAW, ROWS, Competition
from foldstack.core.labels import Labels
from foldstack.data.loading import CompetitionData
from foldstack.data.patterns import matches_column, matches_table
from foldstack.eda.dictionary import Descriptions, read_descriptions
from foldstack.eda.profiles import Profile, profile
from foldstack.features.blocks import Blocks
from foldstack.features.building import check_links_in_test
from foldstack.features.linking import LinkedTables
from foldstack.features.side_tables import read_tables, with_links_checked
from foldstack.reports.axes import number
from foldstack.reports.bands import Bands, as_floats, bands
from foldstack.reports.diagnostics import sample_rows
from foldstack.reports.rendering import percent

SAMPLE_ROWS = 100_000
# A sample grows until it holds this many of a rare positive class.
RARE_ROWS = 1_000
MOST_CLASSES_DRAWN = 9


@dataclass(frozen=True)
class Study:
    """`train` and `test` are the main table with its look-ups, less roles and what is excluded.

    `batches` link the other tables to the training rows, and then to the test rows.
    """

    contest: CompetitionData
    batches: list[LinkedTables]
    train: pl.DataFrame
    test: pl.DataFrame | None
    excluded: list[str]
    descriptions: Descriptions
    store: Store

    @property
    def competition(self) -> Competition:
        return self.batches[0].competition

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {column.name: profile(column) for column in self.train}

    @cached_property
    def rows(self) -> np.ndarray:
        """Those of the sample."""
        labels, size = self.contest.labels, SAMPLE_ROWS
        if labels.task.kind == "binary":
            size = max(size, RARE_ROWS * len(labels) // int(np.bincount(labels.y).min()))
        return sample_rows(len(labels), size)

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self.train[self.rows] if self.train.width else self.train

    @cached_property
    def test_sample(self) -> pl.DataFrame | None:
        """Only the columns that have values in both files."""
        if self.test is None:
            return None
        shared = [c for c in self.test if c.name in self.train and c.count()]
        return pl.DataFrame(shared)[sample_rows(self.test.height, SAMPLE_ROWS)] if shared else None

    @cached_property
    def not_in_test(self) -> list[str]:
        """The columns that runs keep out, as the test file lacks them or has them empty."""
        filled = {c.name for c in (self.train if self.test is None else self.test) if c.count()}
        return [c.name for c in self.train if c.count() and c.name not in filled]

    @cached_property
    def labels(self) -> Labels:
        """The sample's."""
        return self.contest.labels.take(self.rows)

    @cached_property
    def groups(self) -> Bands:
        """The sample's rows by class, or by third of the target."""
        task, y = self.labels.task, self.labels.y
        if not task.classes:
            cut = bands(pl.Series(y), 3)
            return Bands(["low", "middle", "high"], cut.codes) if len(cut.names) == 3 else cut
        names = pl.Series(task.classes).gather(y.astype(np.int64))
        cut = bands(names, MOST_CLASSES_DRAWN)
        place = {name: at for at, name in enumerate(task.classes)}
        order = np.argsort([place.get(name, len(place)) for name in cut.names])
        shown = [f"class {name}" if name.isdigit() else name for name in cut.names]
        return Bands([shown[at] for at in order], np.argsort(order)[cut.codes])

    @cached_property
    def replaced(self) -> dict[str, str]:
        """The columns that a block over the main table replaces, each with that block's name."""
        blocks, found, own = Blocks(self.batches[0], {}, self.store), dict[str, str](), set[str]()
        for name, block in self.competition.blocks.items():
            if set(block.tables) <= {ROWS} and set(block.blocks) <= own:
                own.add(name)
                entry = blocks.block(name)
                found |= {f: name for f in entry["names"] if f not in entry["unchanged"]}
        return found

    def numbers(self, column: pl.Series) -> np.ndarray:
        """With sentinels as missing, since one would swamp a correlation or an axis."""
        values, odd = as_floats(column), [v for v, _ in self.profiles[column.name].sentinels]
        return np.where(np.isin(values, odd), np.nan, values)

    def described(self, column: str) -> str:
        home, tables = self.homes.get(column, (column, [ROWS]))
        table = self.competition.tables.get(tables[0])
        return self.descriptions.of(home, table.file if table else str(self.competition.train))

    @cached_property
    def homes(self) -> dict[str, tuple[str, list[str]]]:
        return self.batches[0].homes(ROWS)

    def contrast(self, inside: np.ndarray) -> str:
        """A sentence on the target in these training rows and in the others."""
        task, y = self.contest.labels.task, self.contest.labels.y
        if inside.all() or not inside.any():
            return ""
        if task.kind == "regression":
            here, there = (number(y[rows].mean()) for rows in (inside, ~inside))
            return f"The target averages {here} there and {there} elsewhere."
        shares = [
            np.bincount(y[r], minlength=len(task.classes)) / r.sum() for r in (inside, ~inside)
        ]
        code = 1 if task.kind == "binary" else int(np.abs(shares[0] - shares[1]).argmax())
        here, there = (percent(share[code]) for share in shares)
        what = "target rate" if task.kind == "binary" else f"share of {task.classes[code]}"
        return f"The {what} is {here} there and {there} elsewhere."


def open_study(contest: CompetitionData) -> Study:
    folder = contest.folder
    entries = {ROWS: contest.train, **read_tables([folder])}
    competition = with_links_checked(contest.competition, entries)
    emptied = [name for name in competition.tables if matches_table(competition.exclude, name)]
    batches = [LinkedTables(competition, entries, emptied=emptied)]
    if contest.test:
        check_links_in_test(contest, contest.test.table)
        batches.append(
            LinkedTables(competition, {**entries, ROWS: contest.test.table}, emptied=emptied)
        )
    excluded = [
        column
        for column, (name, tables) in batches[0].homes(ROWS).items()
        if matches_column(competition.exclude, column, *tables, RAW)
        or matches_column(competition.exclude, name, tables[0])
    ]
    train, *test = (
        pl.DataFrame([c for c in b.features() if c.name not in excluded]) for b in batches
    )
    descriptions = read_descriptions(folder)
    return Study(
        contest, batches, train, next(iter(test), None), excluded, descriptions, folder.store
    )

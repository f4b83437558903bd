"""The data that step=eda looks at: whole tables for counts, and a sample for the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS, Competition
from foldstack.core.labels import Labels
from foldstack.core.sampling import sample_rows
from foldstack.data.loading import CompetitionData
from foldstack.eda.dictionary import Descriptions, read_descriptions
from foldstack.eda.profiles import Profile, profile_column
from foldstack.features.blocks import Blocks
from foldstack.features.exclusion import find_excluded_tables, find_named_columns
from foldstack.features.linking import LinkedTables
from foldstack.features.side_tables import link_tables
from foldstack.reports.axes import format_number
from foldstack.reports.bins import Bins, bin_column, to_floats
from foldstack.reports.rendering import format_percent

SAMPLE_ROWS, MIN_MINORITY_ROWS, MAX_CLASSES_DRAWN, MAX_DATE_COLUMNS = 100_000, 1_000, 9, 3


@dataclass(frozen=True)
class Frames:
    """The main table's feature columns, with its look-ups, as `train` and `test`.

    `batches` link the other tables to the training rows, and then to the test rows.
    """

    data: CompetitionData
    batches: list[LinkedTables]
    train: pl.DataFrame
    test: pl.DataFrame | None
    excluded: list[str]
    descriptions: Descriptions

    @property
    def competition(self) -> Competition:
        return self.batches[0].competition

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {column.name: profile_column(column) for column in self.train}

    @cached_property
    def rows(self) -> np.ndarray:
        """The sample's row numbers. A rare binary class makes the sample larger."""
        labels, size = self.data.labels, SAMPLE_ROWS
        if labels.task.kind == "binary":
            size = max(size, MIN_MINORITY_ROWS * len(labels) // int(np.bincount(labels.y).min()))
        return sample_rows(len(labels), size)

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self.train[self.rows] if self.train.width else self.train

    @cached_property
    def test_sample(self) -> pl.DataFrame:
        """A sample of the test columns that are in both files and have values. It may be empty."""
        columns = () if self.test is None else self.test
        shared = pl.DataFrame([c for c in columns if c.name in self.train and c.count()])
        return shared[sample_rows(shared.height, SAMPLE_ROWS)] if shared.width else shared

    @cached_property
    def not_in_test(self) -> list[str]:
        """The columns that training drops, as the test file lacks them or has them empty."""
        filled = {c.name for c in (self.train if self.test is None else self.test) if c.count()}
        return [c.name for c in self.train if c.count() and c.name not in filled]

    @cached_property
    def labels(self) -> Labels:
        """The sample's labels."""
        return self.data.labels.take(self.rows)

    @cached_property
    def groups(self) -> Bins:
        """The sample's rows by class, or by tercile of the target."""
        task, y = self.labels.task, self.labels.y
        if not task.classes:
            bins = bin_column(pl.Series(y), 3)
            return Bins(["low", "middle", "high"], bins.codes) if len(bins.names) == 3 else bins
        names = pl.Series(task.classes).gather(y.astype(np.int64))
        bins = bin_column(names, MAX_CLASSES_DRAWN)
        index = {name: at for at, name in enumerate(task.classes)}
        order = np.argsort([index.get(name, len(index)) for name in bins.names])
        shown = [f"class {name}" if name.isdigit() else name for name in bins.names]
        return Bins([shown[at] for at in order], np.argsort(order)[bins.codes])

    @cached_property
    def dates(self) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        """Each date column's days since 1970, in the training sample and the test sample."""
        dates, test = {}, self.test_sample
        for name, column in self.sample.to_dict().items():
            if self.profiles[name].distinct > 2 and (days := to_days(column)) is not None:
                dates[name] = days, to_days(test[name]) if name in test else None
        return dict(list(dates.items())[:MAX_DATE_COLUMNS])

    @cached_property
    def replaced(self) -> dict[str, str]:
        """The columns that a block over the main table replaces, each with that block's name."""
        blocks = Blocks(self.batches[0], {}, self.data.folder.store)
        replaced, main_blocks = dict[str, str](), set[str]()
        for name, block in self.competition.blocks.items():
            if set(block.tables) <= {ROWS} and set(block.blocks) <= main_blocks:
                main_blocks.add(name)
                replaced |= dict.fromkeys(blocks.get_output(name).new_names, name)
        return replaced

    def mask_sentinels(self, column: pl.Series) -> np.ndarray:
        """Return floats with sentinels as NaN, since one would swamp a correlation or an axis."""
        values, odd = to_floats(column), [v for v, _ in self.profiles[column.name].sentinels]
        return np.where(np.isin(values, odd), np.nan, values)

    def describe(self, column: str) -> str:
        name, tables = self.origins.get(column, (column, [ROWS]))
        table = self.competition.tables.get(tables[0])
        return self.descriptions.look_up(name, table.file if table else str(self.competition.train))

    @cached_property
    def origins(self) -> Mapping[str, tuple[str, list[str]]]:
        return self.batches[0].trace_columns(ROWS)

    def compare_target(self, inside: np.ndarray) -> str:
        """Return a sentence that compares the target in these training rows and the others."""
        task, y = self.data.labels.task, self.data.labels.y
        if inside.all() or not inside.any():
            return ""
        if task.kind == "regression":
            here, there = (format_number(y[rows].mean()) for rows in (inside, ~inside))
            return f"The mean target is {here} in these rows and {there} in the rest."
        classes = len(task.classes)
        shares = [np.bincount(y[r], minlength=classes) / r.sum() for r in (inside, ~inside)]
        code = 1 if task.kind == "binary" else int(np.abs(shares[0] - shares[1]).argmax())
        here, there = (format_percent(share[code]) for share in shares)
        what = "target rate" if task.kind == "binary" else f"share of class {task.classes[code]}"
        return f"The {what} is {here} in these rows and {there} in the rest."


def load_frames(data: CompetitionData) -> Frames:
    emptied = find_excluded_tables(data.competition)
    batches = [replace(tables, emptied=emptied) for tables in link_tables(data)]
    excluded = find_named_columns(data.competition.exclude, batches[0], ROWS)
    kept = [pl.DataFrame([c for c in b.read_main() if c.name not in excluded]) for b in batches]
    test = kept[1] if data.test else None
    return Frames(data, batches, kept[0], test, excluded, read_descriptions(data.folder))


def to_days(column: pl.Series) -> np.ndarray | None:
    """Convert dates, or integers such as 20160404 of which most are valid dates."""
    known = column.count()
    if column.dtype.is_integer() and column.is_between(19_00_00_00, 21_00_00_00).sum() == known:
        column = column.cast(pl.String).str.to_date("%Y%m%d", strict=False)
    is_date = column.dtype.is_temporal() and column.count() > 0.7 * known
    return to_floats(column) if is_date else None

"""The files that may be side tables, and those that their names or headers rule out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import polars as pl

from foldstack.config.competition import RAW, ROWS, TableSpec
from foldstack.core.names import split_words
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.file_roles import MAX_FILES, guess_role, name_pair
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.tables.names import UNNAMED, normalise_name
from foldstack.data.tables.sources import Source
from foldstack.features.table_files import list_shared_columns, read_files

DICTIONARY = re.compile(
    r"dictionary|(data|columns?|fields?|variables?)_?(description|definition)|codebook|readme"
    r"|^licen[cs]e$|^requirements$|字段说明|数据说明"
)
# The main table and the automatic blocks have these names.
RESERVED_NAMES = (ROWS, RAW, "text", "dates")
BINARY_FILE = re.compile(r"(?i)\.(parquet|pq|xls[xmb]?|ods)$")
# The reason why each file is not used.
Unused = dict[str, str]


@dataclass(frozen=True)
class Candidate:
    """A table's file, then any for its test rows. `given` has the user's keys for it."""

    name: str
    files: list[RawFile]
    given: TableSpec

    @property
    def header(self) -> list[str]:
        return self.files[0].header

    @cached_property
    def tables(self) -> list[Table]:
        return [table.ensure() for table in read_files(self.files, self.given.types)]

    @cached_property
    def schema(self) -> Schema:
        return {name: self.tables[0].schema[name] for name in list_shared_columns(self.tables)}

    def select(self, columns: Sequence[str]) -> pl.DataFrame:
        """Read these columns of all its files."""
        return pl.concat([table.select(columns) for table in self.tables], how="vertical_relaxed")


def group_files(
    folder: DataFolder, sources: Sequence[Source], taken: Collection[str]
) -> tuple[list[Candidate], Unused]:
    """Pair training with test files, and give each table a name that is not `taken`."""
    groups, unused = dict[str, dict[str | None, Source]](), Unused()
    depths = {source: len(_get_folder(source).parts) for source in sources}
    crowds = Counter(depths.values())
    for source in sorted(sources, key=depths.__getitem__):
        stem = name_pair(source)
        if (count := crowds[depths[source]]) > MAX_FILES:
            unused[source.name] = f"{count:,} files are too many to be tables"
        elif DICTIONARY.search(stem):
            unused[source.name] = "a description of the data"
        elif groups.setdefault(stem, {}).setdefault(_find_role(source), source) != source:
            unused[folder.open_source(source).name] = "another file has the same name"
    candidates, names = [], {*RESERVED_NAMES, *taken}
    for stem, by_role in groups.items():
        is_paired = "train" in by_role and "test" in by_role
        pair = [by_role.pop("train"), by_role.pop("test")] if is_paired else []
        for group in filter(None, [pair, *([source] for source in by_role.values())]):
            names.add(name := choose_name(stem, names))
            given = folder.competition.tables.get(name, TableSpec())
            files = [folder.open_side_file(source, given.read) for source in group]
            candidates.append(Candidate(name, files, given))
    return candidates, unused


def list_frames(
    folder: DataFolder, frames: Sequence[str], taken: Collection[str]
) -> list[Candidate]:
    """Make a candidate of each of these frames, under a name that is not `taken`."""
    candidates, names = [], {*RESERVED_NAMES, *taken}
    for frame in frames:
        given = folder.competition.tables.get(frame, TableSpec())
        names.add(
            name := frame if frame in folder.competition.tables else choose_name(frame, names)
        )
        candidates.append(Candidate(name, [folder.open_side_frame(frame, given.read)], given))
    return candidates


def choose_name(stem: str, taken: Collection[str]) -> str:
    """Avoid the names of columns too, or `exclude=store` would mean the column and the table."""
    names = [stem, f"{stem}_table", *(f"{stem}_{number}" for number in range(2, len(taken) + 3))]
    return next(name.strip("_") for name in names if name and not find_column(name, taken))


def _get_folder(source: Source) -> PurePosixPath:
    return PurePosixPath(source.path, source.member or "").parent


def _find_role(source: Source) -> str | None:
    """Return the role in the file's name, or else in its folder's, as in test/events.csv."""
    folder = split_words(_get_folder(source).name)
    return guess_role(source.name) or (folder if folder in ("train", "test") else None)


def rule_out(header: Sequence[str], main: Sequence[str], labels: Sequence[str]) -> str | None:
    """Say why a file with this header must not give features, if there is a reason."""
    if found := [name for name in labels if find_column(name.replace(".", " "), _undot(header))]:
        more = "; extra_train adds training rows" if resembles(header, main, found) else ""
        return f"it has {found[0]}, which is to be predicted{more}"
    own = [name for name in header if name != UNNAMED and not find_column(name, main)]
    if not own and 2 * len(header) > len(main):
        return "it has only the main files' columns"
    return None


def resembles(header: Sequence[str], main: Sequence[str], key: Sequence[str]) -> bool:
    """Return whether a file has most of the main table's columns, as a copy or an original has."""
    others = [name for name in main if not find_column(name, key)]
    shared = sum(find_column(name, header) is not None for name in others)
    return shared > max(1, len(others) / 2)


def _undot(header: Sequence[str]) -> list[str]:
    return [normalise_name(name.replace(".", " ")) for name in header]

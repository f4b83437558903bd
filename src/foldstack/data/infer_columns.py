"""Which column is the target and which the id, where the competition's YAML does not say."""

import re
from collections.abc import Sequence

import polars as pl

from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.infer_task import find_column, require_column
from foldstack.data.patterns import matches_column
from foldstack.data.tables.names import UNNAMED, fold_name
from foldstack.data.tables.numbers import NO_NUMBER
from foldstack.errors import UserError, listed

TARGET_NAMES = ("target", "label", "class", "y", "标签")
ID_NAME = re.compile(r"(?i:(^|[ _.])id($|[ _.])|^unnamed: 0$|^index$)|[a-z](ID|Id)$|编号$")
# With this share of distinct values, a column named like an id is one, and its repeats mistakes.
NEARLY_UNIQUE = 0.9


def with_roles(
    given: Competition, train: RawFile, test: RawFile | None, sample: RawFile | None
) -> Competition:
    """With the files' names, and every column named as the training file spells it."""

    def column(name: str | None, key: str) -> str | None:
        return name and require_column(name, key, train.header, train.name)

    def respelt(name: str) -> str:
        return find_column(name, train.header) or name

    splitters = {k: column(getattr(given.cv, k), f"cv.{k}") for k in ("group", "time", "column")}
    named = {
        "train": train.name,
        "test": test.name if test else False,
        "sample": sample.name if sample else False,
        "weight": column(given.weight, "weight"),
        "cutoff": column(given.cutoff, "cutoff"),
        "cv": given.cv.model_copy(update=splitters),
        "types": {respelt(name): kind for name, kind in given.types.items()},
    }
    known = given.model_copy(update=named)
    target = column(given.target, "target") or _find_target(known, train, test, sample)
    if target in (known.weight, *splitters.values()):
        raise UserError(f"{target} is the target, so it cannot be the weight or split the folds.")
    # Real training files sometimes have no id; the rows to predict must.
    named_in = test or train
    columns = [name for name in named_in.header if not find_column(name, [target])]
    if given.id is None:
        ids = _find_id(known, columns, train, test, sample)
    else:
        ids = [require_column(name, "id", columns, named_in.name) for name in given.id]
    own = tuple(dict.fromkeys(map(respelt, ids)))
    decided: dict[str, object] = {"target": target, "id": own}
    # Unnamed whole numbers beside another id are the row numbers that pandas and R add.
    spoken_for = (target, *own, *given.allow, *given.exclude)
    if UNNAMED in train.header and not matches_column(spoken_for, UNNAMED):
        is_row_number = training_table(train, known, own).schema[UNNAMED]["type"] == "integer"
        decided["exclude"] = (*given.exclude, UNNAMED) if is_row_number else given.exclude
    return known.model_copy(update=decided)


def training_table(train: RawFile, competition: Competition, ids: Sequence[str]) -> Table:
    own = [name for name in ids if name in train.header]
    valued = [name for name in own if not matches_column(competition.exclude, name)]
    return train.table(competition.types | dict.fromkeys(own, "id"), None, valued, len(ids) > 1)


def _find_target(
    known: Competition, train: RawFile, test: RawFile | None, sample: RawFile | None
) -> str:
    """A column that the test file lacks or leaves empty, singled out by the sample or its name."""
    taken = {*known.not_features, known.cv.time, known.cutoff}
    columns = [c for c in train.header if c not in taken and not ID_NAME.search(c)]
    asked = sample.header if sample else []
    # Beside x, y is a coordinate.
    usual = [name for name in TARGET_NAMES if name != "y" or not find_column("x", columns)]

    def singled_out(candidates: list[str], *lists: Sequence[str]) -> str | None:
        picks = ([c for c in candidates if find_column(c, names)] for names in lists)
        return next((picked[0] for picked in picks if len(picked) == 1), None)

    candidates = []
    if test:
        # A target may be named like an id, as `class_id` is, but an id is not the first guess.
        absent = [c for c in train.header if c not in taken and not find_column(c, test.header)]
        absent = [c for c in absent if c in columns] or [c for c in absent if fold_name(c) != "id"]
        absent = [c for c in absent if c != UNNAMED]
        if target := singled_out(absent, asked, usual):
            return target
        if len(absent) == 1 and not singled_out(columns, asked, usual):
            return absent[0]
        blank = _empty_columns(test)
        empty = [c for c in columns if find_column(c, blank)]
        if target := singled_out(empty, asked, usual):
            return target
        # A sample with nothing but the test file's columns shows that the target is among them.
        if not asked or not all(find_column(name, test.header) for name in asked):
            candidates = absent or empty
        if len(candidates) == 1:
            return candidates[0]
    if not candidates and (target := singled_out(columns, asked[-1:], usual)):
        return target
    raise UserError(
        "Cannot tell which column is the target: it could be "
        f"{listed(reversed(candidates or columns or train.header))}. Set target=NAME."
    )


def _empty_columns(raw: RawFile) -> list[str]:
    blank = pl.all().str.to_lowercase().is_in(list(NO_NUMBER)).all()
    return [column.name for column in raw.texts().scan().select(blank).collect() if column[0]]


def _find_id(
    known: Competition,
    columns: list[str],
    train: RawFile,
    test: RawFile | None,
    sample: RawFile | None,
) -> list[str]:
    """The columns that the sample file shares with `columns`, or else one named like an id."""
    asked = sample.header if sample else []
    if shared := [c for name in asked if name != UNNAMED and (c := find_column(name, columns))]:
        return shared
    named = [c for c in columns if ID_NAME.search(c) and not find_column(c, [known.cv.group or ""])]
    if plainly := [c for c in named if fold_name(c) == "id"]:
        return plainly[:1]
    if test and sample and len(asked) > 1 and (same := _holding_ids(columns, named, test, sample)):
        return same
    shares = _distinct_shares(known, named, train, test)
    likely = [c for c in named if shares[c] >= NEARLY_UNIQUE]
    likely = [c for c in likely if c != UNNAMED and c.lower() != "index"] or likely
    first = next((c for c in columns if c != UNNAMED), None)
    likely = [first] if first in likely else [c for c in likely if shares[c] == 1] or likely
    if len(likely) > 1:
        raise UserError(f"Cannot tell which column is the id: {listed(likely)}. Set id=NAME.")
    return likely


def _holding_ids(columns: list[str], named: list[str], test: RawFile, sample: RawFile) -> list[str]:
    """The test column that holds the sample file's ids under another name."""
    wanted = sample.texts().select(sample.header[:1]).to_series().sort()
    present = test.texts().select([*named, *columns[:1]])
    return [column.name for column in present if column.sort().equals(wanted)][:1]


def _distinct_shares(
    known: Competition, names: list[str], train: RawFile, test: RawFile | None
) -> dict[str, float]:
    """Distinct values for each distinct row, so that copied rows do not hide an id."""
    own = {name: found for name in names if (found := find_column(name, train.header))}
    shares = {}
    for name in names:
        # With one candidate, as is usual, this is the very table that the run goes on to use.
        table = training_table(train, known, list(own.values()))
        table = test.texts() if test and name not in own else table
        values = table.select([own.get(name, name)]).to_series()
        distinct, rows = values.drop_nulls().n_unique(), len(values)
        if distinct < NEARLY_UNIQUE * rows and distinct * 3 > rows:
            rows = table.read().hash_rows().n_unique()
        shares[name] = distinct / max(rows, 1)
    return shares

"""Which column is the target and which the id, where the competition's YAML does not say."""

import re
from collections.abc import Sequence

import polars as pl

from foldstack.blocks.selection import named_by
from foldstack.competition import Competition
from foldstack.errors import UserError, listed
from foldstack.inference import column_named, matching
from foldstack.raw_files import Raw, columns_of
from foldstack.store import Entry
from foldstack.tables.names import UNNAMED, folded
from foldstack.tables.numbers import NO_NUMBER

TARGET_NAMES = ("target", "label", "class", "y", "标签")
ID_NAME = re.compile(r"(?i:(^|[ _.])id($|[ _.])|^unnamed: 0$|^index$)|[a-z](ID|Id)$|编号$")
# With this share of distinct values, a column named like an id is one, and its repeats mistakes.
NEARLY_UNIQUE = 0.9


def with_roles(given: Competition, train: Raw, test: Raw | None, sample: Raw | None) -> Competition:
    """With the files' names, and every column named as the training file spells it."""

    def column(name: str | None, key: str) -> str | None:
        return name and column_named(name, key, train.header, train.name)

    def respelt(name: str) -> str:
        return matching(name, train.header) or name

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
    columns = [name for name in named_in.header if not matching(name, [target])]
    if given.id is None:
        ids = _find_id(known, columns, train, test, sample)
    else:
        ids = [column_named(name, "id", columns, named_in.name) for name in given.id]
    own = tuple(dict.fromkeys(map(respelt, ids)))
    decided: dict[str, object] = {"target": target, "id": own}
    # Unnamed whole numbers beside another id are the row numbers that pandas and R add.
    spoken_for = (target, *own, *given.allow, *given.exclude)
    if UNNAMED in train.header and not named_by(spoken_for, UNNAMED):
        is_row_number = training_table(train, known, own)["schema"][UNNAMED]["type"] == "integer"
        decided["exclude"] = (*given.exclude, UNNAMED) if is_row_number else given.exclude
    return known.model_copy(update=decided)


def training_table(train: Raw, competition: Competition, ids: Sequence[str]) -> Entry:
    own = [name for name in ids if name in train.header]
    valued = [name for name in own if not named_by(competition.exclude, name)]
    return train.table(competition.types | dict.fromkeys(own, "id"), None, valued, len(ids) > 1)


def _find_target(known: Competition, train: Raw, test: Raw | None, sample: Raw | None) -> str:
    """A column that the test file lacks or leaves empty, singled out by the sample or its name."""
    taken = {*known.not_features, known.cv.time, known.cutoff}
    columns = [c for c in train.header if c not in taken and not ID_NAME.search(c)]
    asked = sample.header if sample else []
    # Beside x, y is a coordinate.
    usual = [name for name in TARGET_NAMES if name != "y" or not matching("x", columns)]

    def singled_out(candidates: list[str], *lists: Sequence[str]) -> str | None:
        picks = ([c for c in candidates if matching(c, names)] for names in lists)
        return next((picked[0] for picked in picks if len(picked) == 1), None)

    candidates = []
    if test:
        # A target may be named like an id, as `class_id` is, but an id is not the first guess.
        absent = [c for c in train.header if c not in taken and not matching(c, test.header)]
        absent = [c for c in absent if c in columns] or [c for c in absent if folded(c) != "id"]
        absent = [c for c in absent if c != UNNAMED]
        if target := singled_out(absent, asked, usual):
            return target
        if len(absent) == 1 and not singled_out(columns, asked, usual):
            return absent[0]
        blank = _empty_columns(test)
        empty = [c for c in columns if matching(c, blank)]
        if target := singled_out(empty, asked, usual):
            return target
        # A sample with nothing but the test file's columns shows that the target is among them.
        if not asked or not all(matching(name, test.header) for name in asked):
            candidates = absent or empty
        if len(candidates) == 1:
            return candidates[0]
    if not candidates and (target := singled_out(columns, asked[-1:], usual)):
        return target
    raise UserError(
        "Cannot tell which column is the target: it could be "
        f"{listed(reversed(candidates or columns or train.header))}. Set target=NAME."
    )


def _empty_columns(raw: Raw) -> list[str]:
    blank = pl.all().str.to_lowercase().is_in(list(NO_NUMBER)).all()
    return [
        column.name for column in raw.texts().scan("table").select(blank).collect() if column[0]
    ]


def _find_id(
    known: Competition, columns: list[str], train: Raw, test: Raw | None, sample: Raw | None
) -> list[str]:
    """The columns that the sample file shares with `columns`, or else one named like an id."""
    asked = sample.header if sample else []
    if shared := [c for name in asked if name != UNNAMED and (c := matching(name, columns))]:
        return shared
    named = [c for c in columns if ID_NAME.search(c) and not matching(c, [known.cv.group or ""])]
    if plainly := [c for c in named if folded(c) == "id"]:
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


def _holding_ids(columns: list[str], named: list[str], test: Raw, sample: Raw) -> list[str]:
    """The test column that holds the sample file's ids under another name."""
    wanted = columns_of(sample.texts(), sample.header[:1]).to_series().sort()
    present = columns_of(test.texts(), [*named, *columns[:1]])
    return [column.name for column in present if column.sort().equals(wanted)][:1]


def _distinct_shares(
    known: Competition, names: list[str], train: Raw, test: Raw | None
) -> dict[str, float]:
    """Distinct values for each distinct row, so that copied rows do not hide an id."""
    own = {name: found for name in names if (found := matching(name, train.header))}
    shares = {}
    for name in names:
        # With one candidate, as is usual, this is the very table that the run goes on to use.
        table = training_table(train, known, list(own.values()))
        table = test.texts() if test and name not in own else table
        values = columns_of(table, [own.get(name, name)]).to_series()
        distinct, rows = values.drop_nulls().n_unique(), len(values)
        if distinct < NEARLY_UNIQUE * rows and distinct * 3 > rows:
            rows = table["table"].hash_rows().n_unique()
        shares[name] = distinct / max(rows, 1)
    return shares

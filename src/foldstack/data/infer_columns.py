"""Inferring which column is the target and which is the id, where the YAML does not say."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import Competition, Validation
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.file_roles import TARGET_NAMES
from foldstack.data.files import RawFile
from foldstack.data.long_submission import widen_sample
from foldstack.data.patterns import matches_column
from foldstack.data.tables.names import UNNAMED, normalise_name
from foldstack.data.tables.numbers import NO_NUMBER
from foldstack.errors import UserError, format_names

ID_NAME = re.compile(r"(?i:(^|[ _.])id($|[ _.])|^unnamed: 0$|^index$)|[a-z](ID|Id)$|编号$")
# A column named like an id is taken for one if at least this share of its values is distinct.
NEARLY_UNIQUE = 0.9
# The target whose classes the training file gives as one column of 0 and 1 for each.
ONE_HOT = "(class)"


@dataclass(frozen=True)
class Roles:
    """The keys of a competition that name columns, spelt as the training file spells them."""

    target: str
    id: tuple[str, ...]
    weight: str | None
    cutoff: str | None
    cv: Validation
    types: dict[str, str]
    exclude: tuple[str, ...]
    targets: tuple[str, ...] = ()


def infer_roles(
    given: Competition, train: RawFile, test: RawFile | None, sample: RawFile | None
) -> Roles:
    """Check the columns that the YAML names, and infer the target and the id if it names none.

    Of several `targets`, the first is the `target` unless the YAML names another.
    """

    def require(name: str | None, key: str) -> str | None:
        return name and require_column(name, key, train.header, train.name)

    def respell(name: str) -> str:
        return find_column(name, train.header) or name

    splitting = {k: require(getattr(given.cv, k), f"cv.{k}") for k in ("group", "time", "column")}
    weight, cutoff = require(given.weight, "weight"), require(given.cutoff, "cutoff")
    taken = {*(given.id or ()), weight, cutoff, *splitting.values()}
    targets = tuple(require_column(n, "target", train.header, train.name) for n in given.targets)
    if (target := given.target) and not find_column(target, train.header):
        target = re.sub(r"^\[(.+)\]$", r"\1", target)  # A typed list of one arrives as text.
    target = ONE_HOT if targets and target == ONE_HOT else require(target, "target")
    _, wide = widen_sample(train, test, sample)
    if sample and len(asked := list_sample_targets(train, test, wide)) > 1:
        named = [target] if target and target != ONE_HOT else (targets := targets or tuple(asked))
        _check_all_named(asked, named, sample.name)
    target = target or next(iter(targets), None) or _infer_target(taken, train, test, sample)
    if twice := {target, *targets} & {weight, *splitting.values()}:
        raise UserError(
            f"{twice.pop()} is the target, so it cannot be the weight or split the folds."
        )
    types = {respell(name): kind for name, kind in given.types.items()}
    cv = given.cv.model_copy(update=splitting)
    roles = Roles(target, (), weight, cutoff, cv, types, given.exclude, targets)

    # Real training files sometimes have no id; the rows to predict must.
    with_ids = test or train
    columns = [name for name in with_ids.header if not find_column(name, [target, *targets])]
    if given.id is None:
        ids = _infer_id(roles, columns, train, test, sample)
    else:
        ids = [require_column(name, "id", columns, with_ids.name) for name in given.id]
    roles = replace(roles, id=tuple(dict.fromkeys(map(respell, ids))))

    # Unnamed whole numbers beside another id are the row numbers that pandas and R add.
    mentioned = (target, *roles.id, *given.allow, *given.exclude)
    is_spare = UNNAMED in train.header and not matches_column(mentioned, UNNAMED)
    if is_spare and read_training_table(train, roles).schema[UNNAMED]["type"] == "integer":
        return replace(roles, exclude=(*given.exclude, UNNAMED))
    return roles


def list_sample_targets(train: RawFile, test: RawFile | None, sample: RawFile | None) -> list[str]:
    """List the sample file's columns that the training file fills, and the test file does not."""
    if not (test and sample):
        return []
    first, *others = [name for name in sample.header if name != UNNAMED] or [UNNAMED]
    # After the id, a column may be named like one and yet be a target, as `class_id` is.
    is_id_first = ID_NAME.search(first) or find_column(first, test.header)
    asked = [
        name
        for name in (first, *others)
        if not ID_NAME.search(name)
        or (is_id_first and name != first and not find_column(name, ["id", *test.header]))
    ]
    names = [column for name in asked if (column := find_column(name, train.header))]
    in_test = [name for name in names if find_column(name, test.header)]
    # The first column is the id as a rule, and to look for empty ones the test file is read again.
    if len(names) < 2 or all(find_column(name, [first]) for name in in_test):
        return [name for name in names if name not in in_test]
    empty = _find_empty_columns(test)
    if in_test == names:
        empty += _find_placeholders(test, names)
    return [name for name in names if name not in in_test or find_column(name, empty)]


def _find_placeholders(test: RawFile, names: Sequence[str]) -> list[str]:
    """Find the columns that have one value throughout, such as 0, which the last also has."""
    columns = test.read_as_text().select(str(find_column(name, test.header)) for name in names)
    filler = columns.to_series(-1).unique()
    return [c.name for c in columns if len(filler) == 1 and c.unique().equals(filler)]


def _check_all_named(asked: Sequence[str], named: Sequence[str], sample: str) -> None:
    if not set(asked) <= set(named):
        raise UserError(
            f"{sample} asks for several targets ({format_names(asked)}), but target names "
            f"{format_names(named)}. Leave out target to predict all that it asks for, or add "
            "sample=false to predict only what target names."
        )


def read_training_table(train: RawFile, roles: Roles) -> Table:
    ids = [name for name in roles.id if name in train.header]
    usable = [name for name in ids if not matches_column(roles.exclude, name)]
    types = roles.types | dict.fromkeys(ids, "id")
    table = train.table(types, None, usable, len(roles.id) > 1, [roles.target, *roles.targets])
    return _add_class_column(table, roles.targets, train) if roles.target == ONE_HOT else table


def is_one_hot(columns: pl.DataFrame) -> bool:
    """Return whether each row has a 1 in one of the columns, and a 0 in all the others."""
    if not all(c.dtype.is_numeric() and set(c.unique()) == {0, 1} for c in columns):
        return False
    return bool((columns.sum_horizontal() == 1).all())


def _add_class_column(table: Table, classes: Sequence[str], train: RawFile) -> Table:
    def build() -> Artifacts:
        if not is_one_hot(columns := table.select(classes)):
            raise UserError(
                f"Some rows of {train.name} have no 1, or several, in {format_names(classes)}, so "
                "those are not classes. Set target to the list of them."
            )
        names = pl.Series(ONE_HOT, classes).gather(columns.to_numpy().argmax(axis=1))
        schema: Schema = {**table.schema, ONE_HOT: {"type": "text"}}
        return Table.to_artifacts(table.read().with_columns(names), schema, table.dropped)

    inputs = (table.key, classes, code_key(__name__))
    return Table(train.store.entry("tables", *inputs, build=build))


def _infer_target(
    taken: Collection[str | None], train: RawFile, test: RawFile | None, sample: RawFile | None
) -> str:
    """Find the column that the test file lacks or leaves empty, or that is named like a target."""
    columns = [c for c in train.header if c not in taken and not ID_NAME.search(c)]
    in_sample = sample.header if sample else []
    # A column named y is not taken for the target if there is also an x: it is a coordinate.
    usual = [name for name in TARGET_NAMES if name != "y" or not find_column("x", columns)]

    def single_out(candidates: list[str], *lists: Sequence[str]) -> str | None:
        picks = ([c for c in candidates if find_column(c, names)] for names in lists)
        return next((picked[0] for picked in picks if len(picked) == 1), None)

    candidates = []
    if test:
        # A target may be named like an id, as `class_id` is, but an id is not the first guess.
        absent = [c for c in train.header if c not in taken and not find_column(c, test.header)]
        absent = [c for c in absent if c in columns] or [
            c for c in absent if normalise_name(c) != "id"
        ]
        absent = [c for c in absent if c != UNNAMED]
        if target := single_out(absent, in_sample, usual):
            return target
        if len(absent) == 1 and not single_out(columns, in_sample, usual):
            return absent[0]
        blank = _find_empty_columns(test)
        empty = [c for c in columns if find_column(c, blank)]
        if target := single_out(empty, in_sample, usual):
            return target
        # A sample with nothing but the test file's columns shows that the target is among them.
        if not in_sample or not all(find_column(name, test.header) for name in in_sample):
            candidates = absent or empty
        if len(candidates) == 1:
            return candidates[0]
    if not candidates and (target := single_out(columns, in_sample[-1:], usual)):
        return target
    raise UserError(
        "Cannot tell which column is the target: it could be "
        f"{format_names(reversed(candidates or columns or train.header))}. Set target=NAME, "
        "or target=[A,B] for several."
    )


def _find_empty_columns(raw: RawFile) -> list[str]:
    blank = pl.all().str.to_lowercase().is_in(list(NO_NUMBER)).all()
    is_blank = raw.read_as_text().scan().select(blank).collect()
    return [column.name for column in is_blank if column[0]]


def _infer_id(
    roles: Roles, columns: list[str], train: RawFile, test: RawFile | None, sample: RawFile | None
) -> list[str]:
    """Find the columns that the sample file shares with `columns`, or one named like an id."""
    in_sample = sample.header if sample else []
    if shared := [c for name in in_sample if name != UNNAMED and (c := find_column(name, columns))]:
        return shared
    # A column that repeats as the group is no id, but one that holds the group as a part may be.
    group = None if roles.cv.group_pattern else roles.cv.group
    named = [c for c in columns if ID_NAME.search(c) and not find_column(c, [group or ""])]
    if exact := [c for c in named if normalise_name(c) == "id"]:
        return exact[:1]
    if test and sample and len(in_sample) > 1:
        # The test file may hold the sample file's ids under another name.
        wanted = sample.read_as_text().select(in_sample[:1]).to_series().sort()
        for column in test.read_as_text().select([*named, *columns[:1]]):
            if column.sort().equals(wanted):
                return [column.name]
    shares = _measure_uniqueness(roles, named, train, test)
    likely = [c for c in named if shares[c] >= NEARLY_UNIQUE]
    likely = [c for c in likely if c != UNNAMED and c.lower() != "index"] or likely
    first = next((c for c in columns if c != UNNAMED), None)
    likely = [first] if first in likely else [c for c in likely if shares[c] == 1] or likely
    if len(likely) > 1:
        raise UserError(f"Cannot tell which column is the id: {format_names(likely)}. Set id=NAME.")
    return likely


def _measure_uniqueness(
    roles: Roles, names: list[str], train: RawFile, test: RawFile | None
) -> dict[str, float]:
    """Divide each column's distinct values by the distinct rows, since rows may be repeated."""
    in_train = {name: column for name in names if (column := find_column(name, train.header))}
    shares = {}
    for name in names:
        # With one candidate, as is usual, this is the very table that the run goes on to use.
        table = read_training_table(train, replace(roles, id=tuple(in_train.values())))
        table = test.read_as_text() if test and name not in in_train else table
        values = table.select([in_train.get(name, name)]).to_series()
        distinct, rows = values.drop_nulls().n_unique(), len(values)
        if distinct < NEARLY_UNIQUE * rows and distinct * 3 > rows:
            rows = table.read().hash_rows().n_unique()
        shares[name] = distinct / max(rows, 1)
    return shares

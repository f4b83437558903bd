"""Reading the columns that split the rows: groups, times and the user's own fold numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import Competition, Validation
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import require_column
from foldstack.data.files import RawFile
from foldstack.data.tables.names import WORD
from foldstack.data.tables.reading import type_frame
from foldstack.errors import UserError
from foldstack.forecasting.time_parts import compose_days
from foldstack.validation.time_folds import count_gaps

MAX_GIVEN_FOLDS = 1_000
MAX_BLANK_SHARE = 0.5
COLUMNS_AT_ONCE = 8
MICROSECONDS_PER_DAY = 86_400 * 10**6

Codes = np.ndarray | None


@dataclass(frozen=True)
class FoldColumns:
    """Each row's codes, in sorted order. A blank time or given fold is -1.

    `min_gaps` has, for each time, how many of those before it still wait for their labels.
    """

    group: Codes
    time: Codes
    given: Codes
    min_gaps: Codes = None


def read_fold_columns(competition: Competition, table: Table, train: RawFile) -> FoldColumns:
    cv = competition.cv
    group = time = given = min_gaps = None
    if cv.group_copies:
        group = _read_copies(competition, table, train)
    if cv.group:
        values = extract_groups(read_groups(cv.group, table.scan()), cv.group_pattern)
        _check_filled(values, "group", 0 if competition.task == "ranking" else MAX_BLANK_SHARE)
        group = to_codes(values)
        # A row with no group is a group of its own.
        group = np.where(group < 0, group.max() + np.cumsum(group < 0), group)
    if cv.time:
        values = _read_times(cv, table, train)
        time = to_codes(values)
        # The logs' own times are in microseconds; a block's column has no known unit.
        if competition.logs and not cv.gap and "block" not in table.schema[cv.time]:
            delay = competition.logs.label_days * MICROSECONDS_PER_DAY
            min_gaps = count_gaps(values.drop_nulls().unique().sort().to_numpy(), delay)
    if cv.column:
        given = to_codes(_read_fold_numbers(cv.column, table))
    return FoldColumns(group, time, given, min_gaps)


def keep_lists_whole(columns: FoldColumns, y: np.ndarray, cv: Validation) -> FoldColumns:
    """Check that the lists can be ranked, and give each row its list's latest time.

    With one time for all its rows, no fold can cut a list in two.
    """
    group, time, given = columns.group, columns.time, columns.given
    assert group is not None

    def max_by_list(values: np.ndarray) -> np.ndarray:
        by_list = np.full(group.max() + 1, values.min())
        np.maximum.at(by_list, group, values)
        return by_list[group]

    if (max_by_list(y) == y).all():
        raise UserError(
            f"All the rows of each {cv.group} have the same target, so there is no order to "
            "learn. Set cv.group to the column that names each list."
        )
    if given is not None and (max_by_list(given) != given).any():
        raise UserError(
            f"{cv.column} puts one {cv.group}'s rows in several folds. Keep each whole."
        )
    return replace(columns, time=None if time is None else max_by_list(time))


def extract_groups(values: pl.Series, pattern: str | None) -> pl.Series:
    """Return the part of each value in the pattern's first brackets, or else its whole match."""
    if pattern is None:
        return values
    try:
        text = values.cast(pl.String)
        has_brackets = bool(text.clear().str.extract_groups(pattern).struct.fields)
        return text.str.extract(pattern, int(has_brackets))
    except pl.exceptions.PolarsError:
        raise UserError(f"cv.group_pattern={pattern} is no regular expression. Mend it.") from None


def list_record_columns(competition: Competition, table: Table) -> list[str]:
    """List the columns in which the copies of a row are equal."""
    roles = (*(competition.id or ()), *competition.label_columns, competition.weight)
    start = table.scan().head(1_000).collect()

    def is_serial_number(name: str) -> bool:
        if table.schema[name]["type"] not in ("integer", "id") or start[name].is_duplicated().any():
            return False
        return table.select([name]).n_unique() == table.height

    return [name for name in table.schema if name not in roles and not is_serial_number(name)]


def number_copies(table: Table, names: Sequence[str], is_shuffled: bool = False) -> np.ndarray:
    """Return the number of each row's first copy, reading no more columns once all rows differ.

    With each column shuffled, the rows that are equal are so by chance.
    """
    random = np.random.default_rng(0)
    hashed = pl.Series(np.zeros(table.height, dtype=np.uint64))
    for start in range(0, len(names), COLUMNS_AT_ONCE):
        columns = table.select(names[start : start + COLUMNS_AT_ONCE]).get_columns()
        if is_shuffled:
            columns = [column.gather(random.permutation(table.height)) for column in columns]
        hashed = pl.DataFrame({str(i): c for i, c in enumerate([hashed, *columns])}).hash_rows()
        if hashed.n_unique() == table.height:
            return np.arange(table.height)
    _, first, copy = np.unique(hashed.to_numpy(), return_index=True, return_inverse=True)
    return first[copy]


def read_groups(name: str, rows: pl.LazyFrame) -> pl.Series:
    """Read the groups' names, putting back any words that stood among the numbers."""
    columns = rows.select(pl.selectors.by_name(name, name + WORD, require_all=False)).collect()
    if columns.width == 1:
        return columns[name]
    numbers, words = columns[name], columns[name + WORD]
    return words.fill_null(numbers.cast(pl.String)).alias(name)


def _read_copies(competition: Competition, table: Table, train: RawFile) -> np.ndarray:
    def build() -> Artifacts:
        first = number_copies(table, list_record_columns(competition, table))
        return {"codes": to_codes(pl.Series(first))}

    roles = (competition.id, competition.label_columns, competition.weight)
    entry = train.store.entry("copies", table.key, roles, code_key(__name__), build=build)
    return np.array(entry["codes"])


def type_times(columns: pl.DataFrame, schema: Schema, file: RawFile) -> pl.Series:
    """Return the time that these columns give: one column, or a year and its parts."""
    if ids := [name for name in columns.columns if schema[name]["type"] == "id"]:
        typed, _ = type_frame(columns[ids], file.name, file.options)
        columns = columns.with_columns(typed[ids])
    if columns.width == 1:
        return columns.to_series()
    numbers = {c.name: c.cast(pl.Float64, strict=False).to_numpy() for c in columns}
    return pl.Series(columns.columns[0], compose_days(numbers), nan_to_null=True)


def _read_times(cv: Validation, table: Table, train: RawFile) -> pl.Series:
    name = cv.time
    parts = [
        require_column(n, "cv.time_parts", list(table.schema), train.name) for n in cv.time_columns
    ]
    values = type_times(table.select(parts), table.schema, train)
    _check_filled(values, "time", MAX_BLANK_SHARE)
    if values.dtype == pl.String:
        raise UserError(
            f"cv.time={name} holds text such as {values.drop_nulls()[0]}, whose order in time is "
            "unknown. Set competition.read.date_format, or use a column of dates or numbers."
        )
    return values


def _read_fold_numbers(name: str, table: Table) -> pl.Series:
    values = table.select([name]).to_series()
    if values.dtype.is_integer():
        values = values.set(values < 0, None)
    if (count := values.n_unique()) > min(MAX_GIVEN_FOLDS, len(values) / 2):
        raise UserError(
            f"cv.column={name} has {count:,} different values, too many for fold numbers. "
            f"To keep the rows that share a value together, set cv.group={name} instead."
        )
    return values


def _check_filled(values: pl.Series, key: str, max_blank_share: float) -> None:
    if (blank := values.null_count()) > max_blank_share * len(values):
        raise UserError(f"cv.{key}={values.name} is empty in {blank:,} rows. Fill them.")


def to_codes(values: pl.Series) -> np.ndarray:
    return (values.rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy()

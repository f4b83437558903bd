"""Inferring which rows a split of the files kept together: those of a group, or a row's copies.

A random split leaves a test row as likely as a training row to share its value with another
training row. A value that repeats in training, but does not reach the test file, marks a group.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.column_pairs import ColumnPair, FilePair
from foldstack.data.fold_columns import (
    MAX_BLANK_SHARE,
    extract_groups,
    list_record_columns,
    number_copies,
)

SAMPLE_ROWS, SCREENING_ROWS = 2_000, 10_000
MIN_REPEATED_SHARE, MIN_COPIED_SHARE = 0.05, 0.02
# Below half of what a random split would carry over, group folds are the closer imitation.
MAX_CARRIED, NONE_CARRIED = 0.5, 0.1
# This is minus the log of the chance that a random split would carry over as few values.
MIN_EVIDENCE = 15
# No test row is taken to be surer than this to have a known value, so a few new ones prove nothing.
MAX_EXPECTED = 0.9
# With fewer levels than this, as many new ones in the test file are the old ones respelt.
FEW_LEVELS = 60
MIN_TEST_ROWS = 20
SEPARATORS, MAX_ID_PARTS = "_-/:|. ", 4
# This pattern takes the whole value, and so leaves its column a feature.
WHOLE_VALUE = ".+"
PLAIN_CODE = r"^[^\W_]+([\W_][^\W_]+)?$"


@dataclass(frozen=True)
class Overlap:
    """The shares of training rows and of test rows whose value is in another training row."""

    in_train: float
    in_test: float
    rows: int

    @property
    def carried(self) -> float:
        return self.in_test / self.in_train if self.in_train else 1

    def shows_groups(self, min_share: float) -> bool:
        """Test the shortfall by Chernoff's bound on a binomial count."""
        if self.in_train < min_share or self.carried >= MAX_CARRIED:
            return False
        seen, expected = self.in_test, min(self.in_train, MAX_EXPECTED)
        divergence = (1 - seen) * math.log((1 - seen) / (1 - expected))
        divergence += seen * math.log(seen / expected) if seen else 0
        return self.rows * divergence >= MIN_EVIDENCE


@dataclass(frozen=True)
class NewGroups:
    """The column, or the part of it in `pattern`, whose values are new in the test file."""

    name: str
    pattern: str | None
    count: int
    overlap: Overlap


def find_new_groups(files: FilePair, is_late: np.ndarray | None = None) -> NewGroups | None:
    """Find the coarsest groups that the test file shares none of, or else few of.

    If the test rows are later, they are compared with the training rows that `is_late` marks.
    """
    found = []
    for column in files:
        for pattern in [None, *(_list_id_patterns(column.train) if column.is_id else ())]:
            train, test = (extract_groups(each, pattern) for each in (column.train, column.test))
            pair = replace(column, train=train, test=test)
            overlap = _measure_overlap(train, test, is_late)
            if overlap.shows_groups(MIN_REPEATED_SHARE) and _can_be_groups(pair, files.competition):
                count, is_code = train.drop_nulls().n_unique() + train.null_count(), _is_code(pair)
                groups = NewGroups(
                    pair.name, pattern or (None if is_code else WHOLE_VALUE), count, overlap
                )
                found.append(
                    ((overlap.carried > NONE_CARRIED, not is_code, count, not pair.is_key), groups)
                )
    return min(found, key=lambda entry: entry[0])[1] if found else None


def find_copies(competition: Competition, train: Table, files: FilePair | None) -> NewGroups | None:
    """Find whether training rows have copies, of a kind that the test rows do not have.

    With too few test rows to tell, they count unless chance would make as many rows equal.
    """
    names = list_record_columns(competition, train)
    first = number_copies(train, names)
    copied, count = _measure_repeats(first), len(np.unique(first))
    if copied < MIN_COPIED_SHARE or count < MIN_TEST_ROWS:
        return None
    overlap = Overlap(copied, _measure_shared_rows(files, names) if files else 0, 0)
    if files and files.test.height >= MIN_TEST_ROWS:
        overlap = replace(overlap, rows=min(files.test.height, train.height // 2))
        is_found = overlap.shows_groups(MIN_COPIED_SHARE)
    else:
        by_chance = _measure_repeats(number_copies(train, names, is_shuffled=True))
        is_found = max(by_chance, overlap.in_test) < NONE_CARRIED * copied
    return NewGroups("", None, count, overlap) if is_found else None


def _measure_repeats(codes: np.ndarray) -> float:
    return float(np.mean(np.bincount(codes)[codes] > 1))


def _measure_shared_rows(files: FilePair, names: list[str]) -> float:
    """Return the share of test rows that equal a training row in the columns that both have."""
    rows = files.train.height
    hashed = pl.Series(np.zeros(rows + files.test.height, dtype=np.uint64))
    for pair in (pair for pair in files if pair.name in names):
        hashed = pl.DataFrame(
            {"so far": hashed, "next": pl.concat([pair.train, pair.test])}
        ).hash_rows()
    return float(hashed[rows:].is_in(hashed[:rows].implode()).to_numpy().mean())


def _list_id_patterns(ids: pl.Series) -> Iterator[str]:
    """List a pattern for each part of ids such as 0013_01 or P13V2, and for their leading parts."""
    ids = ids.head(SAMPLE_ROWS).drop_nulls()
    for separator in SEPARATORS:
        marks = int(ids.str.count_matches(separator, literal=True).to_numpy().min())
        mark, part = f"[{separator}]" if separator in "|." else separator, f"[^{separator}]*"
        for place in range(min(marks + 1, MAX_ID_PARTS) if marks else 0):
            yield f"^{(part + mark) * place}({part})"
            if 0 < place < marks:
                yield f"^({(part + mark) * place}{part})"
    if ids.str.contains(r"^[A-Za-z]*[0-9]+[A-Za-z]").all():
        yield "^([A-Za-z]*[0-9]+)"


def _measure_overlap(train: pl.Series, test: pl.Series, is_late: np.ndarray | None) -> Overlap:
    """Measure on samples of the rows, so that a column costs one pass over the training file."""
    asked = train if is_late is None else train.filter(is_late)
    known = train if is_late is None else train.filter(~is_late)
    asked, test = (_sample(values.drop_nulls()) for values in (asked, test))
    rows = min(len(test), len(asked), len(train) // 2)
    if not rows or _measure_known(test, known.head(SCREENING_ROWS)) >= MAX_CARRIED:
        return Overlap(1, 1, rows)
    met = known.filter(known.is_in(pl.concat([asked, test]).implode()))
    in_train = _measure_known(asked, met.filter(met.is_duplicated()) if is_late is None else met)
    overlap = Overlap(in_train, _measure_known(test, met), rows)
    if overlap.carried < MAX_CARRIED:
        # A value that is only spelt another way is not new.
        in_test = _measure_known(_respell(test), _respell(train.unique()))
        return replace(overlap, in_test=in_test)
    return overlap


def _sample(values: pl.Series) -> pl.Series:
    if len(values) <= SAMPLE_ROWS:
        return values
    return values.gather(np.random.default_rng(0).choice(len(values), SAMPLE_ROWS, replace=False))


def _measure_known(values: pl.Series, known: pl.Series) -> float:
    return float(values.is_in(known.implode()).to_numpy().mean())


def _respell(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    return values.str.to_lowercase().str.strip_chars().str.replace(r"^0+|\.0$", "")


def _can_be_groups(pair: ColumnPair, competition: Competition) -> bool:
    """Check that the values can fill the folds, and are not the old ones in another form."""
    train, test = pair.train.drop_nulls(), pair.test.drop_nulls()
    levels, new_levels, rows = train.n_unique(), test.n_unique(), len(pair.train)
    largest = int(train.unique_counts().to_numpy().max())
    if levels < competition.cv.folds or max(largest, rows - len(train)) > MAX_BLANK_SHARE * rows:
        return False
    if pair.is_key:
        return True
    if levels < FEW_LEVELS and abs(new_levels - levels) <= levels // 10:
        return False
    # An amount that repeats only in training was rounded there.
    return _is_code(pair) or test.dtype == pl.String or new_levels < len(test)


def _is_code(pair: ColumnPair) -> bool:
    """Return whether the values only name their groups, and so are of no use as a feature."""
    if pair.is_key:
        return True
    values = pl.concat([pair.train, pair.test]).drop_nulls().unique()
    if values.dtype == pl.String:
        return bool(values.str.contains(PLAIN_CODE).all())
    return values.dtype.is_integer() and 2 * len(values) > np.ptp(values.to_numpy().astype(float))

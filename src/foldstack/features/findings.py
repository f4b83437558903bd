"""Notes on constant, id-like, duplicated and drifting data. Nothing here changes a run."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from foldstack.core.column_statistics import drop_missing, find_quantile_edges
from foldstack.errors import format_names
from foldstack.features.encoding import is_constant
from foldstack.features.numbers import as_number, to_array
from foldstack.features.spellings import respell
from foldstack.validation.metrics import psi

ID_LIKE_SHARE = 0.99
# These are the conventional limits of the population stability index (PSI).
SOME_SHIFT, LARGE_SHIFT = 0.1, 0.25
MIN_ROWS_TO_COMPARE = 200
SAMPLE_ROWS = 20_000
BINS = 10


def list_notes(
    batches: Iterable[tuple[pl.DataFrame, pl.DataFrame | None]], fold: np.ndarray | None
) -> list[str]:
    """Describe what looks wrong in the training and test rows, which come some columns at a time.

    Given each row's `fold`, count duplicates across folds too.
    """
    constant, id_like, respelt, shifts = list[str](), list[str](), list[str](), dict[str, float]()
    hashes = None
    for train, test in batches:
        constant += [column.name for column in train if is_constant(column)]
        id_like += [column.name for column in train if is_id_like(column)]
        respelt += [text for column in train if (text := find_respelling(column, test))]
        if fold is not None and train.columns:
            own = train.hash_rows()
            hashes = own if hashes is None else hashes.hash() ^ own
        if test is not None and min(train.height, test.height) >= MIN_ROWS_TO_COMPARE:
            here, there = (_sample_rows(frame.height) for frame in (train, test))
            for name in (name for name in train.columns if name in test):
                shifts[name] = measure_psi(train[name].gather(here), test[name].gather(there))

    notes = []
    if constant:
        notes.append(f"Constant in training, so not used: {format_names(constant)}.")
    if id_like:
        notes.append(f"Like an id, with a new value in nearly every row: {format_names(id_like)}.")
    if respelt:
        notes.append(f"Levels that are spelt alike but count as two: {format_names(respelt)}.")
    if hashes is not None and (duplicates := _count_split_duplicates(hashes, fold)):
        notes.append(
            f"{duplicates:,} training rows have a duplicate in another fold. If they are copies "
            "of one record, they flatter the OOF score; cv.group keeps such rows together."
        )
    if large := sorted((n for n in shifts if shifts[n] > LARGE_SHIFT), key=lambda n: -shifts[n]):
        named = format_names(f"{name} (PSI {shifts[name]:.2f})" for name in large)
        notes.append(f"Drift between train and test: {named}.")
    return notes


def _sample_rows(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True).sample(min(count, SAMPLE_ROWS), seed=0)


def is_id_like(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Int64) or len(column) < MIN_ROWS_TO_COMPARE:
        return False
    return all(s.n_unique() >= ID_LIKE_SHARE * len(s) for s in (column.head(SAMPLE_ROWS), column))


def find_respelling(column: pl.Series, test: pl.DataFrame | None) -> str | None:
    """Name two levels that are spelt alike. They stay apart, as `a` and `A` may be two codes."""
    if column.dtype != pl.String:
        return None
    levels = column.drop_nulls().unique()
    if len(levels) > SAMPLE_ROWS:
        return None
    if test is not None and column.name in test:
        new = respell(test[column.name].cast(pl.String).drop_nulls().unique(), levels)
        levels = pl.concat([levels, new]).unique()
    plain = levels.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    alike = plain.filter(plain.is_duplicated())
    if alike.is_empty():
        return None
    return f"{column.name} ({' and '.join(levels.filter(plain == alike.min()).sort().head(2))})"


def _count_split_duplicates(hashes: pl.Series, fold: np.ndarray | None) -> int:
    rows = pl.DataFrame({"row": hashes, "fold": fold})
    apart = pl.col("fold").min().over("row") != pl.col("fold").max().over("row")
    return int(rows.select(apart.sum()).item())


def measure_psi(train: pl.Series, test: pl.Series) -> float:
    """Compute PSI on the training deciles or commonest levels, with a bin for missing values."""
    if train.dtype == pl.String:
        counts = train.drop_nulls().alias("level").value_counts(name="count")
        common = counts.sort("count", "level", descending=True)["level"].head(BINS)
        texts = train, respell(test.cast(pl.String), counts["level"])
        levels = [text.cast(pl.Enum(common), strict=False) for text in texts]
        codes = (level.to_physical().fill_null(BINS).to_numpy() for level in levels)
        sizes = [
            np.bincount(np.where(series.is_null().to_numpy(), 2 * BINS, code), None, 2 * BINS + 1)
            for series, code in zip((train, test), codes, strict=True)
        ]
    else:
        numbers = [np.sort(drop_missing(to_array(as_number(series)))) for series in (train, test)]
        edges = find_quantile_edges(numbers[0], BINS)
        # A value that is two edges gets another just above it, and so a bin to itself.
        repeated = edges[np.diff(edges, prepend=np.nan) == 0]
        edges = np.unique(np.append(edges, np.nextafter(repeated, np.inf)))
        sizes = [
            np.diff([0, *ordered.searchsorted(edges), series.count(), len(series)])
            for series, ordered in zip((train, test), numbers, strict=True)
        ]
    # This floor is higher than a scorecard's, since a small file often lacks a rare level.
    return psi(sizes[0], sizes[1], min_share=1e-3)

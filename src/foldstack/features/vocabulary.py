"""Turning a feature that lists each row's terms into sparse counts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldstack.core.term_counts import TermCounts

TERMS_PER_CHUNK = 4_000_000
MAX_COUNT = np.iinfo(np.uint8).max


def list_vocabulary(lists: pl.Series) -> pl.Series:
    """Return the terms that occur twice or more, in order. Each fold chooses its own among them."""
    chunks = (_flatten(chunk).value_counts(name="count") for chunk in _split_in_chunks(lists))
    totals = pl.concat(chunks).group_by("term").agg(pl.sum("count"))
    return totals.filter(pl.col("count") > 1)["term"].drop_nulls().sort()


def count_terms(lists: pl.Series, vocabulary: pl.Series) -> TermCounts:
    """Count the vocabulary's terms in each row, and ignore all others."""
    codes = vocabulary.to_frame("term").with_row_index("code")
    sizes, terms, counts = [np.zeros(1, np.int64)], [], []
    for chunk in _split_in_chunks(lists):
        row = np.repeat(np.arange(len(chunk)), chunk.list.len().fill_null(0).to_numpy())
        listed = pl.DataFrame({"term": _flatten(chunk).cast(vocabulary.dtype), "row": row})
        cells = listed.join(codes, on="term").select(pl.col("row") * 2**32 + pl.col("code"))
        found, count = np.unique(cells.to_series().to_numpy(), return_counts=True)
        sizes.append(np.bincount(found >> 32, minlength=len(chunk)))
        terms.append(found.astype(np.int32))
        counts.append(np.minimum(count, MAX_COUNT).astype(np.uint8))
    starts = np.concatenate(sizes).cumsum()
    # SciPy gives both index arrays the wider one's type, by copying the other.
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return TermCounts(starts, np.concatenate(terms), np.concatenate(counts), len(vocabulary))


def _split_in_chunks(lists: pl.Series) -> Iterator[pl.Series]:
    size = len(lists) // (int(lists.list.len().cast(pl.Int64).sum()) // TERMS_PER_CHUNK + 1) + 1
    return (lists.slice(start, size) for start in range(0, len(lists) + 1, size))


def _flatten(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False).alias("term")

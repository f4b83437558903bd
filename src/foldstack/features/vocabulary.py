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

    def count(chunk: pl.Series) -> TermCounts:
        row = np.repeat(np.arange(len(chunk)), chunk.list.len().fill_null(0).to_numpy())
        listed = pl.DataFrame({"term": _flatten(chunk), "row": row}).join(codes, on="term")
        cells = listed["row"].to_numpy() << 32 | listed["code"].to_numpy()
        cells, repeats = np.unique(cells, return_counts=True)
        starts = np.searchsorted(cells, np.arange(len(chunk) + 1) << 32)
        counts = np.minimum(repeats, MAX_COUNT).astype(np.uint8)
        return TermCounts(starts, cells.astype(np.int32), counts, len(vocabulary))

    return TermCounts.join([count(chunk) for chunk in _split_in_chunks(lists)])


def _split_in_chunks(lists: pl.Series) -> Iterator[pl.Series]:
    size = len(lists) // (int(lists.list.len().cast(pl.Int64).sum()) // TERMS_PER_CHUNK + 1) + 1
    return (lists.slice(start, size) for start in range(0, len(lists) + 1, size))


def _flatten(lists: pl.Series) -> pl.Series:
    return lists.filter(lists.list.len() > 0).explode().alias("term")

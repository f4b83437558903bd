"""Writing a stand-in that is one table, cut into a training file and test files."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.stand_in_draws import Draws

CHUNK_ROWS = 100_000

# From random draws and the rows' numbers, which run on from file to file, to labelled rows.
Rows = Callable[[Draws, np.ndarray], pl.DataFrame]


def write_files(
    folder: Path,
    official_sizes: Mapping[str, int],
    scale: float,
    seed: int,
    rows: Rows,
    target: str,
    separator: str = ",",
) -> list[range]:
    """Only the first file keeps the target. Gives the row numbers that went into each."""
    rng, spans = np.random.default_rng(seed), list[range]()
    for name, size in official_sizes.items():
        first = spans[-1].stop if spans else 0
        span = range(first, first + math.ceil(scale * size))
        with (folder / name).open("wb") as file:
            for start in span[::CHUNK_ROWS]:
                numbers = np.arange(start, min(start + CHUNK_ROWS, span.stop))
                chunk = rows(Draws(rng, len(numbers)), numbers).drop([target] if spans else [])
                chunk.write_csv(
                    file, include_header=start == first, separator=separator, quote_style="never"
                )
        spans.append(span)
    return spans


def as_r_writes(values: np.ndarray) -> pl.Series:
    """Whole numbers as text, with 100000 as 1e+05."""
    return (
        pl.Series(values.astype(np.int64)).cast(pl.String).str.replace(r"^(\d)00000$", "${1}e+05")
    )

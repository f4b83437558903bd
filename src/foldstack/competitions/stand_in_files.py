"""Writing a stand-in that is one table, cut into a training file and test files."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.stand_in_draws import Draws

CHUNK_ROWS = 100_000

# It makes labelled rows from random draws and row numbers, which run on from file to file.
DrawRows = Callable[[Draws, np.ndarray], pl.DataFrame]


def write_files(
    folder: Path,
    official_sizes: Mapping[str, int],
    scale: float,
    seed: int,
    draw_rows: DrawRows,
    target: str,
    separator: str = ",",
) -> list[range]:
    """Write the files and return each one's row numbers. Only the first has the target."""
    rng, spans = np.random.default_rng(seed), list[range]()
    for name, size in official_sizes.items():
        first = spans[-1].stop if spans else 0
        span = range(first, first + math.ceil(scale * size))
        with (folder / name).open("wb") as file:
            for start in span[::CHUNK_ROWS]:
                numbers = np.arange(start, min(start + CHUNK_ROWS, span.stop))
                chunk = draw_rows(Draws(rng, len(numbers)), numbers).drop([target] if spans else [])
                chunk.write_csv(
                    file, include_header=start == first, separator=separator, quote_style="never"
                )
        spans.append(span)
    return spans


def format_like_r(values: np.ndarray) -> pl.Series:
    """Write whole numbers as R does, with 100000 as 1e+05."""
    texts = pl.Series(values.astype(np.int64)).cast(pl.String)
    return texts.str.replace(r"^(\d)00000$", "${1}e+05")

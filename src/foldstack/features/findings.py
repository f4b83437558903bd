"""What a careful reader would notice in the main table. Nothing here changes a run."""

import numpy as np
import polars as pl

from foldstack.errors import listed
from foldstack.features.encoding import as_number, is_constant
from foldstack.validation.metrics import psi

ID_LIKE_SHARE = 0.99
# By convention, of the population stability index.
SOME_SHIFT, LARGE_SHIFT = 0.1, 0.25
FEWEST_ROWS_TO_COMPARE = 200
SAMPLE_ROWS = 20_000
BINS = 10


def findings(train: pl.DataFrame, test: pl.DataFrame | None, fold: np.ndarray | None) -> list[str]:
    """`fold` is each training row's fold number, where duplicates across folds matter."""
    notes = []
    if constant := [column.name for column in train if is_constant(column)]:
        notes.append(f"Constant in training, so not used: {listed(constant)}.")
    if id_like := [column.name for column in train if is_id_like(column)]:
        notes.append(f"Like an id, with a new value in nearly every row: {listed(id_like)}.")
    if respelt := [text for column in train if (text := two_spellings(column, test))]:
        notes.append(f"Levels that are spelt alike but count as two: {listed(respelt)}.")
    if fold is not None and (twins := _twins_across_folds(train, fold)):
        notes.append(
            f"{twins:,} training rows have a duplicate in another fold. If they are copies of one "
            "record, they flatter the OOF score; cv.group keeps such rows together."
        )
    if test is not None and min(train.height, test.height) >= FEWEST_ROWS_TO_COMPARE:
        train, test = (f.sample(min(f.height, SAMPLE_ROWS), seed=0) for f in (train, test))
        shifts = {c.name: stability_index(c, test[c.name]) for c in train if c.name in test}
        large = sorted((n for n in shifts if shifts[n] > LARGE_SHIFT), key=lambda n: -shifts[n])
        if large:
            named = listed(f"{name} (PSI {shifts[name]:.2f})" for name in large)
            notes.append(f"Drift between train and test: {named}.")
    return notes


def is_id_like(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Int64) or len(column) < FEWEST_ROWS_TO_COMPARE:
        return False
    parts = (column.head(SAMPLE_ROWS), column)
    return all(part.n_unique() >= ID_LIKE_SHARE * len(part) for part in parts)


def two_spellings(column: pl.Series, test: pl.DataFrame | None) -> str | None:
    """They are not merged, since some data sets have both `a` and `A` as codes."""
    if column.dtype != pl.String:
        return None
    parts = [column, *([test[column.name]] if test is not None and column.name in test else [])]
    levels = pl.concat([part.cast(pl.String).unique() for part in parts]).drop_nulls().unique()
    if len(levels) > SAMPLE_ROWS:
        return None
    plain = levels.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    alike = plain.filter(plain.is_duplicated())
    if alike.is_empty():
        return None
    return f"{column.name} ({' and '.join(levels.filter(plain == alike.min()).sort().head(2))})"


def _twins_across_folds(train: pl.DataFrame, fold: np.ndarray) -> int:
    if not train.columns:
        return 0
    rows = pl.DataFrame({"row": train.hash_rows(), "fold": fold})
    apart = pl.col("fold").min().over("row") != pl.col("fold").max().over("row")
    return int(rows.select(apart.sum()).item())


def stability_index(train: pl.Series, test: pl.Series) -> float:
    """PSI on the training deciles or commonest levels, with a bin for missing values."""
    if train.dtype == pl.String:
        counts = train.drop_nulls().alias("level").value_counts(name="count")
        common = counts.sort("count", "level", descending=True)["level"].head(BINS)
        codes = [
            s.cast(pl.String).cast(pl.Enum(common), strict=False).to_physical().fill_null(BINS)
            for s in (train, test)
        ]
        bins = [code.to_numpy() for code in codes]
    else:
        numbers = [as_number(series).to_numpy() for series in (train, test)]
        known = np.sort(numbers[0][~np.isnan(numbers[0])])
        edges = known[len(known) * np.arange(1, BINS) // BINS] if len(known) else known
        # Both sides of each edge, so that a much repeated value has a bin to itself.
        edges = np.unique(
            np.append(edges, np.nextafter(edges, np.inf)[np.diff(edges, prepend=np.nan) == 0])
        )
        bins = [np.searchsorted(edges, values, side="right") for values in numbers]
    sizes = [
        np.bincount(np.where(series.is_null().to_numpy(), 2 * BINS, code), minlength=2 * BINS + 1)
        for series, code in zip((train, test), bins, strict=True)
    ]
    # Higher than a card's floor: with few rows, a rare level is often absent by chance.
    return psi(sizes[0], sizes[1], least_share=1e-3)

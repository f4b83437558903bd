"""Telling the parts of a compound id that describe a row from those that only number it."""

import polars as pl

from foldstack.blocks.codes import Code, find_code, split_code
from foldstack.core.labels import Labels
from foldstack.core.sampling import sample_rows
from foldstack.features.leaks import find_leaks

SAMPLE_ROWS = 50_000
MAX_LEVELS, MIN_ROWS_PER_LEVEL = 1_000, 20
MIN_KNOWN_SHARE = 0.9
# This is the share of the variance of the rows' positions that a part explains beyond chance.
MAX_ORDER_EXPLAINED = 0.05


def find_id_parts(ids: pl.Series, test_ids: pl.Series | None, labels: Labels) -> Code | None:
    """Keep the parts that repeat, reach the test file, and tell neither the order nor the label."""
    rows = sample_rows(len(ids), SAMPLE_ROWS)
    ids, labels = ids.gather(rows), labels.take(rows)
    if not (code := find_code(ids)):
        return None
    parts, test = split_code(ids, code), split_code(ids if test_ids is None else test_ids, code)
    # The first number orders the ids, even if the file is shuffled.
    serial = next((index for index, part in parts.items() if part.dtype.is_numeric()), None)
    kept = [
        index
        for index, part in parts.items()
        if index != serial and part.n_unique() <= min(MAX_LEVELS, len(ids) / MIN_ROWS_PER_LEVEL)
        if test[index].is_in(part.drop_nulls().implode()).sum()
        >= MIN_KNOWN_SHARE * len(test[index])
        if not _follows_order(part) and not find_leaks([part], labels)
    ]
    code["parts"] = [kind if index in kept else "skip" for index, kind in enumerate(code["parts"])]
    return code if kept else None


def _follows_order(part: pl.Series) -> bool:
    position = pl.col("position").cast(pl.Float64)
    explained = position.mean().over("part").var() / position.var()
    share = part.to_frame("part").with_row_index("position").select(explained).item()
    return bool(share > MAX_ORDER_EXPLAINED + 2 * part.n_unique() / len(part))

"""Submissions with a row for each id and target, named as in `1001_age`, and one column to fill."""

from dataclasses import dataclass, replace

import polars as pl

from foldstack.data.column_lookup import find_column
from foldstack.data.files import RawFile

# The longer come first, since `1001__age` also ends in `_age`.
SEPARATORS = (" X ", " x ", "_X_", "__", "_", "-", " ")


@dataclass(frozen=True)
class LongFormat:
    """The submission's two columns, and what stands between an id and a target in the first."""

    id: str
    value: str
    separator: str

    def unpivot(self, wide: pl.DataFrame, order: RawFile | None = None) -> pl.DataFrame:
        """Turn a column for each target into rows: those of the sample file, or else id by id."""
        ids, *targets = wide
        parts = (
            pl.DataFrame({self.id: ids + self.separator + column.name, self.value: column})
            for column in targets
        )
        long = pl.concat(parts, how="vertical_relaxed")
        if order is None:
            return long.sort(pl.int_range(pl.len()) % len(ids), maintain_order=True)
        return order.read_as_text().select([self.id]).join(long, self.id, maintain_order="left")


def widen_sample(
    train: RawFile, test: RawFile | None, sample: RawFile | None
) -> tuple[LongFormat | None, RawFile | None]:
    """Return a long sample's format, and the sample with a column for each target that it names.

    Any other sample is returned as it is.
    """
    if not (test and sample) or find_column(sample.header[-1], train.header):
        return None, sample
    targets = [name for name in train.header if not find_column(name, test.header)]
    if len(sample.header) != 2 or len(targets) < 2:
        return None, sample
    names, values = sample.read_as_text().select(sample.header)
    for separator in SEPARATORS:
        endings = "|".join(map(pl.escape_regex, targets))
        pattern = f"^(?<id>.+?){pl.escape_regex(separator)}(?<target>{endings})$"
        if not names.head(1).str.contains(pattern).any():
            continue
        cells = names.str.extract_groups(pattern).struct.unnest().with_columns(value=values)
        if cells["id"].has_nulls() or cells["target"].n_unique() < 2:
            continue
        wide = cells.select(pl.col("id").unique(maintain_order=True).alias(names.name))
        examples = cells.unique("target", keep="first", maintain_order=True)
        wide = wide.with_columns(
            pl.lit(value, pl.String).alias(target) for _, target, value in examples.rows()
        )
        return LongFormat(names.name, values.name, separator), replace(sample, content=wide)
    return None, sample

"""Running a competition's blocks on one set of rows, through the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from foldstack.cache.source_code import blame_user_code, code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import ROWS, Block
from foldstack.errors import UserError, listed
from foldstack.features.encoding import as_number
from foldstack.features.linking import LinkedTables

OWNER = "_owner"


@dataclass(frozen=True)
class Blocks:
    """`hidden` names, for each block, the features that read as null to the blocks after it."""

    tables: LinkedTables
    hidden: Mapping[str, Sequence[str]]
    store: Store

    def block(self, name: str) -> Entry:
        """An entry with `features`, one row for each main row, their `names`, and the names of
        the main table's columns that it passed on `unchanged`.
        """
        return self._entry(name, self.tables.competition.blocks[name], many=False)

    def details(self, name: str) -> Entry:
        """The same with any number of rows for each main row, which the column OWNER gives."""
        return self._entry(name, self.tables.competition.details[name], many=True)

    def _entry(self, name: str, block: Block, many: bool) -> Entry:
        upstream = [(self.block(other).key, self.hidden.get(other)) for other in block.blocks]
        tables = [self.tables.key(table) for table in block.tables]
        inputs = (block.recipe.key, block.key, block.zeros, many, tables, upstream)
        build = partial(self._build, name, block, many)
        return self.store.entry(f"block_{name}", *inputs, code_key(__name__), build=build)

    def _build(self, name: str, block: Block, many: bool) -> Artifacts:
        frames = [*self.tables.frames(block.tables), *map(self._visible, block.blocks)]
        given = dict(zip(block.tables, frames, strict=False)).get(ROWS, pl.DataFrame())
        made = _call(name, block, frames)
        del frames
        roles = self.tables.competition.not_features | {block.key, OWNER}
        features = pl.DataFrame([normalise_feature(name, c) for c in made if c.name not in roles])
        if many and block.key is None and OWNER in made:
            return {"features": features.hstack([made[OWNER]]), "names": features.columns}
        if block.key is None:
            self._check_row_for_row(name, made, given, many)
        else:
            pairs = self._pairs(name, block, made, many)
            rows = pairs["row"].rechunk()
            features = features.rechunk().select(pl.all().gather(rows))
            if many:
                return {"features": features.hstack([pairs[OWNER]]), "names": features.columns}
        if unknown := [zero for zero in block.zeros if zero not in features.columns]:
            raise UserError(f"The block {name} gives no {unknown[0]}. Remove it from its zeros.")
        features = features.with_columns(pl.selectors.by_name(block.zeros).fill_null(0))
        passed_on = [c.name for c in given if c.name in features.columns]
        # A recoding that changes no training row may still change a new one.
        passed_on = [] if block.target.startswith("foldstack.blocks.") else passed_on
        unchanged = [c for c in passed_on if features[c].equals(normalise_feature(name, given[c]))]
        return {"features": features, "names": features.columns, "unchanged": unchanged}

    def _check_row_for_row(
        self, name: str, made: pl.DataFrame, given: pl.DataFrame, many: bool
    ) -> None:
        rows, remedy = self.tables.entries[ROWS].height, "the column that says whose row each is"
        if many or made.height != rows:
            raise UserError(
                f"The block {name} gave {made.height:,} rows for {rows:,}. Return one row for each "
                f"row, in order, or set its key to {remedy}."
            )
        ids = [c for c in self.tables.competition.id or () if c in made and c in given]
        if any(made[c].dtype == given[c].dtype and not made[c].equals(given[c]) for c in ids):
            raise UserError(
                f"The block {name} changed the order of the rows. Keep it, as "
                f'join(..., maintain_order="left") does, or set its key to {remedy}.'
            )

    def _pairs(self, name: str, block: Block, made: pl.DataFrame, many: bool) -> pl.DataFrame:
        """Each main row, as OWNER and in order, with the `row` of `made` that is its own."""
        if block.key not in made.columns:
            raise UserError(f"The block {name} must return its key {block.key}. Add it.")
        keys = made[block.key]
        if not many and keys.drop_nulls().is_duplicated().any():
            raise UserError(f"The block {name} gave several rows for one {block.key}. Group by it.")
        owners = self.tables.owner_keys(block.key, block.tables, keys.dtype)
        numbered = owners.to_frame("key").with_row_index(OWNER)
        return numbered.join(
            keys.to_frame("key").with_row_index("row"),
            on="key",
            how="inner" if many else "left",
            maintain_order="left_right",
        )

    def _visible(self, name: str) -> pl.DataFrame:
        frame = self.block(name)["features"]
        return frame.with_columns(frame[c].clear(frame.height) for c in self.hidden.get(name, ()))


def _call(name: str, block: Block, frames: list[pl.DataFrame]) -> pl.DataFrame:
    inputs = listed([*block.tables, *block.blocks])
    remedy = f"Its inputs are {inputs}, as polars frames without the target."
    with blame_user_code(f"The block {name}", block.target.rpartition(".")[0], remedy):
        made = block.recipe(*frames)
        made = made.collect() if isinstance(made, pl.LazyFrame) else made
    if not isinstance(made, pl.DataFrame):
        raise UserError(f"The block {name} returned {type(made)}. Return a polars frame.")
    return made


def normalise_feature(block: str, values: pl.Series) -> pl.Series:
    """Numbers as float32, which also hides the last bits that a float64 sum leaves to chance."""
    dtype = values.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise UserError(f"The block {block} gave {values.name} as {dtype}. Give numbers or text.")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    if dtype in (pl.Date, pl.Datetime):
        return values
    if dtype == pl.Duration:
        values = values.dt.total_seconds(fractional=True) / 86_400
    return as_number(values.cast(pl.Float32))

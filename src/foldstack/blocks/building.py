"""Running a competition's blocks on one set of rows, through the store."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from foldstack.blocks.encoding import as_number
from foldstack.blocks.linking import Linked
from foldstack.competition import ROWS, Block
from foldstack.errors import UserError, listed
from foldstack.source_code import code_key, load
from foldstack.store import Entry, Parts, Store

OWNER = "_owner"


@dataclass(frozen=True)
class Blocks:
    """`hidden` names, for each block, the features that read as null to the blocks after it."""

    tables: Linked
    hidden: Mapping[str, Sequence[str]]
    store: Store

    def block(self, name: str) -> Entry:
        """An entry with `features`, one row for each main row, and their `names`."""
        return self._entry(name, self.tables.competition.blocks[name], many=False)

    def details(self, name: str) -> Entry:
        """The same with any number of rows for each main row, which the column OWNER gives."""
        return self._entry(name, self.tables.competition.details[name], many=True)

    def _entry(self, name: str, block: Block, many: bool) -> Entry:
        upstream = [(self.block(other).key, self.hidden.get(other)) for other in block.blocks]
        tables = [self.tables.key(table) for table in block.tables]
        inputs = (block.recipe.key, block.key, many, tables, upstream, code_key(__name__))
        return self.store.entry(
            f"block_{name}", *inputs, build=lambda: self._build(name, block, many)
        )

    def _build(self, name: str, block: Block, many: bool) -> Parts:
        frames = [*self.tables.frames(block.tables), *map(self._visible, block.blocks)]
        made = _call(name, block, frames)
        del frames
        roles = self.tables.competition.not_features | {block.key}
        features = pl.DataFrame([_settled(name, c) for c in made if c.name not in roles])
        rows = self.tables.entries[ROWS]["rows"]
        if block.key is None and (many or made.height != rows):
            raise UserError(
                f"The block {name} gave {made.height:,} rows for {rows:,}. Return one row for each "
                "row, in order, or set its key to the column that says whose row each is."
            )
        if block.key is not None:
            if block.key not in made.columns:
                raise UserError(f"The block {name} must return its key {block.key}. Add it.")
            keys = made[block.key]
            if not many and keys.drop_nulls().is_duplicated().any():
                raise UserError(
                    f"The block {name} gave several rows for one {block.key}. Group by it."
                )
            owners = self.tables.owner_keys(block.key, block.tables, keys.dtype)
            pairs = (
                owners.to_frame("key")
                .with_row_index(OWNER)
                .join(
                    keys.to_frame("key").with_row_index("row"),
                    on="key",
                    how="inner" if many else "left",
                    maintain_order="left_right",
                )
            )
            features = pl.DataFrame([column.gather(pairs["row"]) for column in features])
            if many:
                return {"features": features.hstack([pairs[OWNER]]), "names": features.columns}
        return {"features": features, "names": features.columns}

    def _visible(self, name: str) -> pl.DataFrame:
        frame = self.block(name)["features"]
        return frame.with_columns(frame[c].clear(frame.height) for c in self.hidden.get(name, ()))


def _call(name: str, block: Block, frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        made = block.recipe(*frames)
        made = made.collect() if isinstance(made, pl.LazyFrame) else made
    except (UserError, OSError, MemoryError):
        raise
    except Exception as error:  # A block is the user's code, so its failure is theirs to mend.
        file = getattr(getattr(load(block.target), "__code__", None), "co_filename", None)
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f" at {file}, line {lines[-1]}" if lines else ""
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The block {name} failed{where}: {type(error).__name__}: {reason[:400]}. Its inputs "
            f"are {listed([*block.tables, *block.blocks])}, as polars frames without the target."
        ) from error
    if not isinstance(made, pl.DataFrame):
        raise UserError(f"The block {name} returned {type(made).__name__}. Return a polars frame.")
    return made


def _settled(block: str, values: pl.Series) -> pl.Series:
    """Numbers as float32, which also hides the last bits that a float64 sum leaves to chance."""
    dtype = values.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise UserError(f"The block {block} gave {values.name} as {dtype}. Give numbers or text.")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    if dtype in (pl.Date, pl.Datetime):
        return values
    if dtype == pl.Duration:
        values = values.dt.total_seconds() / 86_400
    return as_number(values.cast(pl.Float32))

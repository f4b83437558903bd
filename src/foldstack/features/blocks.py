"""Running feature blocks, checking what they return, and caching it."""

import inspect
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import blame_user_code, code_key, load
from foldstack.cache.spill import spill
from foldstack.cache.store import Artifacts, Entry, Store, digest, frame_digest
from foldstack.cache.user_code import get_user_code
from foldstack.config.competition import ROWS, Block
from foldstack.config.spec import TargetSpec
from foldstack.core.pandas_frames import is_pandas, to_pandas, to_polars
from foldstack.errors import UserError, format_names
from foldstack.features.batches import Batches, take_rows
from foldstack.features.exclusion import hide_columns
from foldstack.features.linking import LinkedTables
from foldstack.features.numbers import drop_rounding_noise, to_float32
from foldstack.features.reference_rows import (
    choose_reference_rows,
    cover_features,
    cover_table,
    find_changed_features,
    select_rows,
)
from foldstack.features.shared_history import can_share_history, read_history
from foldstack.system.heartbeat import doing
from foldstack.system.terminal import Terminal

# A user's block that is quicker on the test rows is run on all of them by every command.
MIN_SLOW_SECONDS = 1
FRAME_LIBRARIES = {"pd": "pandas", "pandas": "pandas", "pl": "polars", "polars": "polars"}
ScanBlock = Callable[[str], pl.LazyFrame]


@dataclass(frozen=True)
class BlockOutput:
    """A block's stored features. The block runs when they are first read, unless it is cached.

    `seconds` is set if this command has run it already.
    """

    name: str
    entry: Entry
    seconds: float | None = None

    @staticmethod
    def to_artifacts(features: pl.DataFrame, unchanged: Sequence[str] = ()) -> Artifacts:
        names = [name for name in features.columns if name != OWNER]
        return {"features": features, "names": names, "unchanged": list(unchanged)}

    @property
    def names(self) -> list[str]:
        return list(self.entry["names"])

    @property
    def unchanged(self) -> list[str]:
        """The main table's columns that the block returned as it got them."""
        return list(self.entry["unchanged"])

    @property
    def new_names(self) -> list[str]:
        return [name for name in self.names if name not in self.unchanged]

    def read(self) -> pl.DataFrame:
        return self.entry.scan("features").collect()

    def announce(self, terminal: Terminal, unused: Collection[str] = ()) -> None:
        """Run the block if it is not cached, and say how many features it gives."""
        start = time.perf_counter() - (self.seconds or 0)
        is_cached = self.seconds is None and self.entry.exists()
        count = sum(name not in unused for name in self.new_names)
        how = "cached" if is_cached else f"built in {time.perf_counter() - start:.1f} s"
        terminal.say("Block", f"{self.name}: {count} features, {how}")


@dataclass(frozen=True)
class Blocks:
    """A competition's blocks on one set of rows.

    `hidden` names, for each block, the features that read as null to the blocks after it.
    """

    tables: LinkedTables
    hidden: Mapping[str, Sequence[str]]
    store: Store
    is_test: bool = False

    def get_output(self, name: str, is_details: bool = False) -> BlockOutput:
        """Return a block's output, which has one row for each main row.

        A `details` block has any number of rows for each, and its column OWNER says for which.
        """
        block = self._get_block(name, is_details)
        upstream = [(self.get_output(b).entry.key, self.hidden.get(b)) for b in block.blocks]
        tables = [self.tables.compute_key(table) for table in block.tables]
        inputs = (
            block.recipe.key,
            block.key,
            block.zeros,
            block.pandas,
            is_details,
            tables,
            upstream,
        )
        key = digest(name, *inputs, code_key(__name__))
        if block.recipe.is_shipped:
            build = partial(self._build, name, is_details, self._scan)
            return BlockOutput(name, self.store.entry(f"block_{name}", key, build=build))
        checked = get_user_code().memo
        if (self.store.root, key) not in checked:
            checked[self.store.root, key] = self._get_user_output(name, is_details, key)
        output: BlockOutput = checked[self.store.root, key]
        return output

    def compute_afresh(self, name: str, is_details: bool, rows: np.ndarray | None) -> pl.DataFrame:
        """Run a block and those that feed it, on these main rows or on all, with no cache."""
        blocks = self
        if rows is not None:
            blocks = replace(self, tables=select_rows(self.tables, rows, self.store))
        computed: dict[str, pl.DataFrame] = {}

        def scan(other: str) -> pl.LazyFrame:
            if other not in computed:
                computed[other] = blocks._build(other, False, scan)["features"]
            return computed[other].lazy()

        features: pl.DataFrame = blocks._build(name, is_details, scan)["features"]
        return features

    def cover_output(self, name: str, is_details: bool) -> np.ndarray:
        """List the main rows that cover the values that a block gives."""
        output = self.get_output(name, is_details)
        if "cover" in output.entry:
            return np.asarray(output.entry["cover"])
        return cover_features(output.read())

    def cover_inputs(self, name: str, is_details: bool) -> Iterator[np.ndarray]:
        """Yield the main rows that cover the values that a block is given."""
        block = self._get_block(name, is_details)
        yield from (cover_table(self.tables, table, self.store) for table in block.tables)
        yield from (self.cover_output(other, False) for other in block.blocks)

    def _get_block(self, name: str, is_details: bool) -> Block:
        competition = self.tables.competition
        return (competition.details if is_details else competition.blocks)[name]

    def _scan(self, name: str) -> pl.LazyFrame:
        return self.get_output(name).entry.scan("features")

    def _get_user_output(self, name: str, is_details: bool, key: str) -> BlockOutput:
        """Reuse a user's block only if it still gives its reference rows the same values.

        It may read what no key covers. Each other result is kept under a key of its own.
        """
        build = partial(self._build_with_reference, name, is_details)
        while (entry := self.store.entry(f"block_{name}", key, build=build)).exists():
            stored = entry["features" if entry["rows"] is None else "reference"]
            fresh = self.compute_afresh(name, is_details, entry["rows"])
            if not find_changed_features(stored, fresh, stored.columns) and (
                set(fresh.columns) <= set(stored.columns)
            ):
                break
            key = digest(key, digest_features(fresh))
        seconds = None if entry.exists() else entry["seconds"]
        # What is made from the block is keyed by its values, which outlast this entry's key.
        return BlockOutput(name, entry.under_key(digest(entry.key, entry["digest"])), seconds)

    def _build_with_reference(self, name: str, is_details: bool) -> Artifacts:
        start = time.perf_counter()
        built = self._build(name, is_details, self._scan)
        features, seconds = built["features"], time.perf_counter() - start
        built = {**built, "digest": digest_features(features), "seconds": seconds, "rows": None}
        if get_user_code().is_saved or (self.is_test and seconds < MIN_SLOW_SECONDS):
            return built
        built["cover"] = cover_features(features)
        candidates = [built["cover"], *self.cover_inputs(name, is_details)]
        rows = choose_reference_rows(self.tables.entries[ROWS].height, candidates)
        return {**built, "rows": rows, "reference": self.compute_afresh(name, is_details, rows)}

    def _build(self, name: str, is_details: bool, scan: ScanBlock) -> Artifacts:
        def run_on(rows: np.ndarray) -> Artifacts:
            some = replace(self, tables=take_rows(self.tables, rows))
            with doing(f"building {name}, from row {rows[0] + 1:,}"):
                built = some._run(
                    name, is_details, lambda b: scan(b).slice(int(rows[0]), len(rows))
                )
            return {**built, "features": spill(built["features"])}

        block = self._get_block(name, is_details)
        width = sum(len(scan(other).collect_schema()) for other in block.blocks)
        with doing(f"building {name}"):
            if not (batches := Batches.plan(self.tables, block, width, is_details, self.store)):
                return self._run(name, is_details, scan)
            parts = list(map(run_on, batches.rows))
        unchanged = [n for n in parts[0]["unchanged"] if all(n in p["unchanged"] for p in parts)]
        return BlockOutput.to_artifacts(batches.join([p["features"] for p in parts]), unchanged)

    def _run(self, name: str, is_details: bool, scan: ScanBlock) -> Artifacts:
        block = self._get_block(name, is_details)
        frames: list[Any] = []
        if can_share_history(self.tables, block):
            frames += read_history(self.tables, block.recipe.arguments["plan"])
        else:
            frames += self.tables.read_frames(block.tables)
        main = frames[block.tables.index(ROWS)] if ROWS in block.tables else pl.DataFrame()
        for other in block.blocks:
            # What a later block computes must not depend on the type that other rows called for.
            earlier = pl.DataFrame(list(map(to_float32, scan(other).collect())))
            frames.append(hide_columns(earlier, self.hidden.get(other, ())))
        inputs = format_names([*block.tables, *block.blocks])
        library = "pandas" if _takes_pandas(block) else "polars"
        remedy = f"Its inputs are {inputs}, as {library} frames without the target."
        result = run_block(
            name, block, list(map(to_pandas, frames)) if library == "pandas" else frames, remedy
        )
        del frames
        roles = self.tables.competition.not_features | {block.key, OWNER}
        lists_terms = is_details and block.recipe.is_shipped
        features = pl.DataFrame(
            [
                c if lists_terms and c.dtype == pl.List else normalise_feature(name, c)
                for c in result
                if c.name not in roles
            ]
        )
        if block.key is not None:
            pairs = self._match_rows(name, block, result, is_details)
            features = features.rechunk().select(pl.all().gather(pairs["row"].rechunk()))
            if is_details:
                return BlockOutput.to_artifacts(features.hstack([pairs[OWNER]]))
        elif is_details and OWNER in result:
            return BlockOutput.to_artifacts(features.hstack([result[OWNER]]))
        else:
            self._check_row_for_row(name, result, main, is_details)
        if unknown := [zero for zero in block.zeros if zero not in features.columns]:
            raise UserError(f"The block {name} gives no {unknown[0]}. Remove it from its zeros.")
        features = features.with_columns(pl.selectors.by_name(block.zeros).fill_null(0))
        # A shipped recoding that changes no training row may still change a new one.
        is_shipped = block.target.startswith("foldstack.blocks.")
        returned = [] if is_shipped else [c for c in main if c.name in features.columns]
        same = [c.name for c in returned if features[c.name].equals(normalise_feature(name, c))]
        return BlockOutput.to_artifacts(features, same)

    def _check_row_for_row(
        self, name: str, result: pl.DataFrame, main: pl.DataFrame, is_details: bool
    ) -> None:
        rows, remedy = self.tables.entries[ROWS].height, "the column that says whose row each is"
        if is_details or result.height != rows:
            raise UserError(
                f"The block {name} gave {result.height:,} rows for {rows:,}. Return one row for "
                f"each row, in order, or set its key to {remedy}."
            )
        ids = [c for c in self.tables.competition.id or () if c in result and c in main]
        if any(result[c].dtype == main[c].dtype and not result[c].equals(main[c]) for c in ids):
            raise UserError(
                f"The block {name} changed the order of the rows. Keep it, as "
                f'join(..., maintain_order="left") does, or set its key to {remedy}.'
            )

    def _match_rows(
        self, name: str, block: Block, result: pl.DataFrame, is_details: bool
    ) -> pl.DataFrame:
        """Pair each main row, as OWNER and in order, with the `row` of `result` for its key."""
        if block.key not in result.columns:
            raise UserError(f"The block {name} must return its key {block.key}. Add it.")
        keys = result[block.key]
        if not is_details and keys.drop_nulls().is_duplicated().any():
            raise UserError(f"The block {name} gave several rows for one {block.key}. Group by it.")
        main_keys = self.tables.read_main_keys(block.key, block.tables, keys.dtype)
        owners = main_keys.to_frame("key").with_row_index(OWNER)
        rows = keys.to_frame("key").with_row_index("row")
        how: Literal["inner", "left"] = "inner" if is_details else "left"
        return owners.join(rows, on="key", how=how, maintain_order="left_right")


def digest_features(features: pl.DataFrame) -> str:
    return frame_digest(features) if features.width else ""


def run_block(name: str, block: TargetSpec, inputs: Sequence[object], remedy: str) -> pl.DataFrame:
    """Call a block and return its frame. `remedy` ends the message if the block's code fails."""
    with blame_user_code(f"The block {name}", block.target.rpartition(".")[0], remedy):
        result = block.recipe(*inputs)
        result = result.collect() if isinstance(result, pl.LazyFrame) else result
    if is_pandas(result):
        return to_polars(f"The block {name}", _restore_order(result))
    if not isinstance(result, pl.DataFrame):
        raise UserError(
            f"The block {name} returned {type(result)}. Return a polars or pandas frame."
        )
    return result


def _restore_order(frame: Any) -> Any:
    """An index of row numbers says which row is which, even if the block sorted its rows."""
    is_numbered = not any(frame.index.names) and frame.index.dtype.kind == "i"
    is_numbered = is_numbered and np.array_equal(np.sort(frame.index), np.arange(len(frame)))
    return frame.sort_index() if is_numbered else frame


def find_frame_library(function: Callable[..., object]) -> str | None:
    """Return pandas or polars, if the function's first argument is annotated with its frame."""
    first = next(iter(inspect.signature(function).parameters.values()), None)
    annotation = first.annotation if first else ""
    text = annotation if isinstance(annotation, str) else getattr(annotation, "__module__", "")
    return FRAME_LIBRARIES.get(text.partition(".")[0])


def _takes_pandas(block: Block) -> bool:
    if block.pandas is not None or block.recipe.is_shipped:
        return bool(block.pandas)
    return find_frame_library(load(block.target)) == "pandas"


def normalise_feature(block: str, values: pl.Series) -> pl.Series:
    """Convert a feature to text, a date or a number, which is float32 wherever that can hold it."""
    dtype = values.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise UserError(f"The block {block} gave {values.name} as {dtype}. Give numbers or text.")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    if dtype in (pl.Date, pl.Datetime):
        return values
    if dtype == pl.Duration:
        values = values.dt.total_seconds(fractional=True) / 86_400
    return drop_rounding_noise(values)

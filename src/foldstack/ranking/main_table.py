"""Build the main table from the logs, caching each block's features."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import polars as pl

from foldstack.cache.source_code import blame_user_code, code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import Competition
from foldstack.config.spec import TargetSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.patterns import matches_column, matches_table
from foldstack.errors import UserError
from foldstack.features.blocks import normalise_feature
from foldstack.ranking.attributes import PREFIXES
from foldstack.ranking.lists import Lists, select_test_lists, select_training_lists
from foldstack.ranking.logs import Logs
from foldstack.system.terminal import Terminal

SEARCH, CAR, TIME, UTILITY = "search_id", "car_id", "search_time", "utility"
BASE_TYPES = {SEARCH: "id", CAR: "id", TIME: "integer", UTILITY: "number"}


@dataclass(frozen=True)
class MainFile(RawFile):
    """A file of searches that reads as the main table built from it."""

    main_table: Table = field(kw_only=True)
    logs_key: str = field(kw_only=True)

    @classmethod
    def wrap(cls, searches: RawFile, table: Table, logs_key: str) -> "MainFile":
        fields = searches.name, searches.content, searches.options, searches.store
        return cls(*fields, main_table=table, logs_key=logs_key)

    @cached_property
    def key(self) -> str:
        """The key of the log files. As for any other file, the blocks' code is no part of it."""
        return self.logs_key

    @cached_property
    def header(self) -> list[str]:
        return list(self.main_table.schema)

    def table(
        self,
        types: Mapping[str, str],
        like: Schema | None = None,
        valued: Sequence[str] = (),
        compound: bool = False,
    ) -> Table:
        return self.main_table


def hide_excluded(logs: Logs, exclude: Sequence[str]) -> Logs:
    """Make excluded columns read as null to every block, so that they feed no other feature."""
    hidden = {}
    for table, block in PREFIXES.items() if exclude else ():
        columns = logs.entry.scan(table).collect_schema().names()
        columns = [c for c in columns if c not in (f"{block}_id", SEARCH, "time") and c[0] != "_"]
        if named := [c for c in columns if matches_column(exclude, f"{block}_{c}", block)]:
            hidden[table] = named
    if matches_column(exclude, "position", "position"):
        hidden["position"] = []
    return replace(logs, hidden=hidden)


def build_main_table(
    logs: Logs,
    competition: Competition,
    is_test: bool,
    absent: Collection[str] = (),
    terminal: Terminal | None = None,
) -> Table:
    """Return a row for each search and car shown, with a schema that names each feature's block.

    `absent` are the columns of the training searches that these searches lack.
    """
    lists = cache(partial(select_test_lists if is_test else select_training_lists, logs))
    options = logs.options.model_dump(mode="json", exclude={"studies"})
    inputs = (logs.entry.key, options, logs.hidden, is_test, code_key(__name__))
    blocks = {
        name: logs.store.entry(
            f"block_{name}",
            *inputs,
            block.recipe.key,
            build=partial(_built, name, block, lists),
        )
        for name, block in competition.log_blocks.items()
        if not matches_table(competition.exclude, name)
    }

    def build() -> Artifacts:
        chosen = lists()
        searches = logs.searches.select(SEARCH, pl.col("time").alias(TIME))
        table = searches[chosen.searches[chosen.owner]].with_columns(
            logs.cars[CAR].gather(chosen.car)
        )
        table = table if is_test else table.with_columns(pl.Series(UTILITY, chosen.utilities()))
        schema: Schema = {name: {"type": BASE_TYPES[name]} for name in table.columns}
        for name, entry in blocks.items() if table.height else ():
            start, cached = time.perf_counter(), entry.exists()
            features = entry["features"].drop([f"query_{c}" for c in absent], strict=False)
            if terminal:
                how = "cached" if cached else f"built in {time.perf_counter() - start:.1f} s"
                terminal.say("Block", f"{name}: {features.width} features, {how}")
            for column in features:
                if column.name in schema:
                    raise UserError(f"The block {name} makes {column.name} again. Rename one.")
                kind = "text" if column.dtype == pl.String else "number"
                schema[column.name] = {"type": kind, "block": name}
            table = table.hstack(features)
        return Table.to_artifacts(table, schema)

    keys = {name: entry.key for name, entry in blocks.items()}
    return Table(logs.store.entry("tables", *inputs, keys, sorted(absent), build=build))


def _built(name: str, block: TargetSpec, chosen: Callable[[], Lists]) -> Artifacts:
    lists, remedy = chosen(), "It is given a foldstack.ranking.lists.Lists."
    with blame_user_code(f"The block {name}", block.target.rpartition(".")[0], remedy):
        made = block.recipe(lists)
    if not isinstance(made, pl.DataFrame) or (made.width and made.height != len(lists.car)):
        raise UserError(
            f"The block {name} must return a polars frame with a row for each car shown."
        )
    return {"features": pl.DataFrame([normalise_feature(name, column) for column in made])}

"""Build the main table from the logs, caching each block's features."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, digest
from foldstack.cache.user_code import get_user_code
from foldstack.config.competition import Competition
from foldstack.config.spec import TargetSpec
from foldstack.core.sampling import sample_rows
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.patterns import matches_table
from foldstack.errors import UserError
from foldstack.features.blocks import BlockOutput, digest_features, normalise_feature, run_block
from foldstack.features.exclusion import find_excluded_features
from foldstack.features.numbers import to_float32
from foldstack.ranking.attributes import PREFIXES
from foldstack.ranking.lists import Lists, select_test_lists, select_training_lists
from foldstack.ranking.logs import Logs
from foldstack.system.terminal import Terminal

SEARCH, CAR, TIME, UTILITY = "search_id", "car_id", "search_time", "utility"
BASE_TYPES = {SEARCH: "id", CAR: "id", TIME: "integer", UTILITY: "number"}
MAX_CHECKED_SEARCHES = 256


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

    def table(self, *args: Any, **kwargs: Any) -> Table:
        """Return the main table, whose types are fixed whatever the caller asks for."""
        return self.main_table


def hide_excluded(logs: Logs, exclude: Sequence[str]) -> Logs:
    """Make excluded columns read as null to every block, so that they feed no other feature."""
    hidden = {}
    for table, block in PREFIXES.items() if exclude else ():
        columns = logs.entry.scan_empty(table).collect_schema().names()
        columns = [c for c in columns if c not in (f"{block}_id", SEARCH, "time") and c[0] != "_"]
        if named := find_excluded_features(exclude, columns, block, prefix=f"{block}_"):
            hidden[table] = named
    if find_excluded_features(exclude, ["position"], "position"):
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
    get_lists = cache(partial(select_test_lists if is_test else select_training_lists, logs))
    options = logs.options.model_dump(mode="json", exclude={"studies"})
    inputs = (logs.entry.key, options, logs.hidden, is_test, code_key(__name__))
    unused = [f"query_{column}" for column in absent]
    outputs = []
    for name, block in competition.log_blocks.items():
        if not matches_table(competition.exclude, name):
            run = partial(_run_on_lists, name, block, get_lists)
            key = digest(*inputs, block.recipe.key)
            fresh = None if block.recipe.is_shipped else _digest_afresh(name, block, get_lists, key)
            entry = logs.store.entry(f"block_{name}", key, fresh, build=run)
            outputs.append(BlockOutput(name, entry))

    def build() -> Artifacts:
        lists = get_lists()
        searches = logs.searches.select(SEARCH, pl.col("time").alias(TIME))
        table = searches[lists.searches[lists.owner]].with_columns(logs.cars[CAR].gather(lists.car))
        table = table if is_test else table.with_columns(pl.Series(UTILITY, lists.utilities()))
        schema: Schema = {name: {"type": BASE_TYPES[name]} for name in table.columns}
        for output in outputs if table.height else ():
            if terminal:
                output.announce(terminal, unused)
            features = output.read().drop(unused, strict=False)
            for column in features:
                if column.name in schema:
                    raise UserError(f"The block {output.name} repeats {column.name}. Rename one.")
                kind = "text" if column.dtype == pl.String else "number"
                schema[column.name] = {"type": kind, "block": output.name}
            table = table.hstack(features)
        return Table.to_artifacts(table, schema)

    keys = {output.name: output.entry.key for output in outputs}
    return Table(logs.store.entry("tables", *inputs, keys, sorted(absent), build=build))


def _digest_afresh(name: str, block: TargetSpec, get_lists: Callable[[], Lists], key: str) -> str:
    """Digest a user's block on some of the searches, since it may read what no key covers."""
    code = get_user_code()
    if not code.is_saved and (name, key) not in code.memo and len((lists := get_lists()).searches):
        chosen = lists.searches[sample_rows(len(lists.searches), MAX_CHECKED_SEARCHES)]
        output = _run_on_lists(name, block, lambda: Lists(lists.logs, chosen))
        code.memo[name, key] = digest_features(output["features"])
    return str(code.memo.get((name, key)))


def _run_on_lists(name: str, block: TargetSpec, get_lists: Callable[[], Lists]) -> Artifacts:
    lists = get_lists()
    result = run_block(name, block, [lists], "It is given a foldstack.ranking.lists.Lists.")
    if result.width and result.height != len(lists.car):
        raise UserError(f"The block {name} must return a row for each car shown.")
    features = [to_float32(normalise_feature(name, column)) for column in result]
    return BlockOutput.to_artifacts(pl.DataFrame(features))

"""Counting how well each side table joins, and holding new rows to what training showed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict, cast

import numpy as np
import polars as pl

from foldstack.blocks.column_names import CUTOFF, OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS, TableSpec
from foldstack.errors import UserError
from foldstack.features.linking import LinkedTables
from foldstack.system.terminal import Terminal

# New rows may join this much less often than the training rows, since later customers are newer.
MIN_RELATIVE_RATE = 0.75
# Below that rate, they are refused if chance would give so few joins less often than this.
MAX_P_VALUE = 1e-4
_COUNT, _TIME, _JOINED = "_count", "_time", "_joined"


class JoinCount(TypedDict):
    """How one table joins one set of main rows. Runs store these keys."""

    rows: int  # The main rows.
    joined: int  # Those that have a row of the table, before their cut-off if there is one.
    keys: int  # The main rows' distinct keys. Each missing key counts as one.
    joined_keys: float  # The sum, over those keys, of the share of their rows that joined.
    dated: int  # The table's rows that belong to the main rows, if a cut-off applies to it.
    dropped: int  # Those that the cut-off hides from at least one of their main rows.


JoinCounts = dict[str, JoinCount]


def count_joins(tables: LinkedTables, store: Store) -> JoinCounts:
    """Count the joins of each table that is not excluded."""

    def count(name: str) -> JoinCount:
        def build() -> Artifacts:
            counts = {**_count_main_rows(tables, name, store), "dated": 0, "dropped": 0}
            if tables.competition.cutoff and tables.competition.tables[name].time:
                dated = count_linked_rows(name, [tables], store)
                kept = scan_kept(tables, name).select(pl.len()).collect().item()
                counts |= {"dated": dated, "dropped": dated - kept}
            return counts

        entry = store.entry("joins", tables.compute_key(name), code_key(__name__), build=build)
        return cast(JoinCount, dict(entry))

    return {name: count(name) for name in tables.competition.tables if name not in tables.emptied}


def count_linked_rows(name: str, batches: Sequence[LinkedTables], store: Store) -> int:
    """Count the table's rows that belong to a main row of any batch, ignoring the cut-off."""

    def build() -> Artifacts:
        keys = scan_distinct_keys(batches[0], name, store).collect()
        is_linked = (_find_linked(tables, name, keys) for tables in batches)
        return {"rows": keys.filter(pl.any_horizontal(is_linked))[_COUNT].sum()}

    inputs = ([tables.compute_key(name) for tables in batches], code_key(__name__))
    return int(store.entry("joins", *inputs, build=build)["rows"])


def count_rows_below(tables: LinkedTables, name: str, store: Store) -> np.ndarray:
    """Count the table's rows that belong to each main row, ignoring the cut-off."""
    rows = tables.respell(name, scan_distinct_keys(tables, name, store))
    for step in trace_path(tables.competition.tables, name):
        rows = roll_up(tables, step, rows, pl.sum(_COUNT))
    return rows.select(pl.col(_COUNT).fill_null(0)).collect().to_series().to_numpy()


def _find_linked(tables: LinkedTables, name: str, rows: pl.DataFrame) -> pl.Series:
    wanted = tables.scan_keys(name).collect().to_series()
    return tables.respell(name, rows.lazy()).collect()[wanted.name].is_in(wanted.implode())


def scan_distinct_keys(tables: LinkedTables, name: str, store: Store) -> pl.LazyFrame:
    """Scan each of the table's keys as spelt in its file, with its rows' count and first time.

    A long table is thus read once, however many sets of main rows it is counted against.
    """
    table, entry = tables.competition.tables[name], tables.entries[name]
    is_cut = bool(tables.competition.cutoff and table.time)

    def build() -> Artifacts:
        first = {_TIME: tables.find_latest_time(name).min()} if is_cut else {}
        by_key = tables.scan_keyed(name).group_by(table.key)
        keys = by_key.agg(pl.len().cast(pl.Int64).alias(_COUNT), **first)
        return {"keys": keys.collect(engine="streaming")}

    clock = is_cut and (tables.cutoff.schema, tables.is_strict)
    inputs = (entry.key, table.link, clock, code_key(__name__))
    return store.entry("joins", *inputs, build=build).scan("keys")


def roll_up(tables: LinkedTables, name: str, rows: pl.LazyFrame, *reduced: pl.Expr) -> pl.LazyFrame:
    """Reduce rows of the table `name` by key, and join the result to all its parent's rows."""
    table = tables.competition.tables[name]
    by_key = rows.group_by(pl.col(table.key).alias(OWNER)).agg(reduced)
    parent = tables.scan_joined(table.parent)
    keyed = parent.with_columns(tables.match_key(parent, name).alias(OWNER))
    return keyed.join(by_key, on=OWNER, how="left", maintain_order="left").drop(OWNER)


def trace_path(tables: Mapping[str, TableSpec], name: str) -> Iterator[str]:
    """Yield the table, then each of its ancestors short of the main table."""
    while name != ROWS:
        yield name
        name = tables[name].parent


def _count_main_rows(tables: LinkedTables, name: str, store: Store) -> Artifacts:
    specs, cutoff = tables.competition.tables, tables.competition.cutoff
    rows = tables.respell(name, scan_distinct_keys(tables, name, store))
    has_time, path = bool(cutoff and specs[name].time), list(trace_path(specs, name))
    for step in path:
        if step != name and cutoff and specs[step].time:
            # A row counts once both it and the row above it precede the cut-off.
            own = tables.find_latest_time(step)
            latest = pl.max_horizontal(_TIME, own) if has_time else own
            rows, has_time = rows.filter(own.is_not_null()).with_columns(latest.alias(_TIME)), True
        found = [_COUNT, _TIME] if has_time else [_COUNT]
        rows = roll_up(tables, step, rows.drop_nulls(found), pl.col(found).min())
    is_joined = pl.col(_COUNT).is_not_null()
    if has_time:
        rows = rows.with_columns(pl.col(str(cutoff)).alias(CUTOFF))
        is_joined = tables.precedes_cutoff(pl.col(_TIME)).fill_null(False)
    key = tables.select_parent_key(rows, path[-1]).alias(OWNER)
    by_key = rows.group_by(key).agg(pl.len(), is_joined.sum().alias(_JOINED))
    counts = by_key.select(
        rows=pl.sum("len"),
        joined=pl.sum(_JOINED),
        keys=pl.when(pl.col(OWNER).is_null()).then("len").otherwise(1).sum(),
        joined_keys=(pl.col(_JOINED) / pl.col("len")).sum().round(3),
    )
    return counts.collect().row(0, named=True)


def scan_kept(tables: LinkedTables, name: str) -> pl.LazyFrame:
    """Scan the rows that precede the earliest cut-off of their key, so that a busy key is cheap."""
    rows, table = tables.scan_joined(name), tables.competition.tables.get(name)
    if table is None:
        return rows.with_columns(pl.col(tables.cutoff.name).alias(CUTOFF))
    parent = scan_kept(tables, table.parent)
    earliest = parent.group_by(tables.match_key(parent, name)).agg(pl.min(CUTOFF))
    rows = rows.join(earliest, on=table.key)
    return (
        rows.filter(tables.precedes_cutoff(tables.find_latest_time(name))) if table.time else rows
    )


def print_joins(tables: LinkedTables, counts: Mapping[str, JoinCounts], terminal: Terminal) -> None:
    """Print each table's joins, for each kind of main rows that `counts` names."""
    for name in next(iter(counts.values())):
        each = [(kind, by_table[name]) for kind, by_table in counts.items()]
        joined = [f"{c['joined']:,} of {c['rows']:,} {kind} rows" for kind, c in each]
        terminal.say("Table", f"{name}: {' and '.join(joined)} joined")
        if tables.competition.cutoff and tables.competition.tables[name].time:
            hidden = [
                f"{c['dropped']:,} of {c['dated']:,} rows from at least one {k} row"
                for k, c in each
            ]
            terminal.say("Cut-off", f"{name}: hides {' and '.join(hidden)}")


def check_joins(tables: LinkedTables, trained: JoinCounts, new: JoinCounts, file: str) -> None:
    """Refuse a file whose rows join far less often than the training rows did."""
    for name in (name for name in new if name in trained):
        table, before, now = tables.competition.tables[name], trained[name], new[name]
        if is_too_rare(table, before, now):
            other = table.files[-1]
            when = " before their cutoff" if now["dropped"] else ""
            raise UserError(
                f"Only {now['joined']:,} of {now['rows']:,} rows of {file} join {other} on "
                f"{table.key}{when}, against {before['joined']:,} of {before['rows']:,} training "
                f"rows. Add their rows to {other}, or spell their keys as it does. If they "
                "truly have none, as new customers would, set allow_unjoined=true."
            )


def is_too_rare(table: TableSpec, before: JoinCount, now: JoinCount) -> bool:
    # Rows that share a key join or fail together, so a key is one trial. But a look-up table that
    # had every training row is meant to be complete, however few its keys.
    rate, trials, joined = before["joined_keys"] / before["keys"], now["keys"], now["joined_keys"]
    if table.lookup and before["joined"] == before["rows"] and trials > 1:
        trials, joined = now["rows"], now["joined"]
    return is_far_rarer(joined, trials, rate)


def is_far_rarer(successes: float, trials: int, rate: float) -> bool:
    """Return whether neither chance nor some drift from the training `rate` gives so few."""
    if successes >= MIN_RELATIVE_RATE * rate * trials:
        return False
    from scipy.special import bdtr  # It is slow to import, and seldom needed.

    return bool(bdtr(round(successes), trials, MIN_RELATIVE_RATE * rate) < MAX_P_VALUE)

"""An excerpt of the logs that a run keeps, to check that the user's blocks give the same values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import Competition
from foldstack.core.matrix import Column
from foldstack.core.table import Table
from foldstack.features.reference_rows import check_same_features
from foldstack.ranking.lists import Lists, select_training_lists
from foldstack.ranking.log_options import Snapshots, parse_log_options
from foldstack.ranking.logs import NONE, Logs
from foldstack.ranking.main_table import build_main_table, hide_excluded

# The dot keeps these apart from the names of the user's tables.
EXCERPT, EXPECTED = "logs.excerpt", "logs.expected"
MAX_SEARCHES, MAX_EVENTS = 32, 300
# These relative and absolute tolerances allow for skip-gram's rounding on another processor.
TOLERANCE = (1e-3, 1e-4)


def list_user_blocks(competition: Competition) -> list[str]:
    return [name for name, block in competition.log_blocks.items() if not block.recipe.is_shipped]


def select_reference_tables(logs: Logs, competition: Competition) -> dict[str, Table]:
    inputs = (logs.entry.key, logs.options.to_plain(), code_key(__name__))
    excerpt = logs.store.entry("reference_rows", *inputs, build=lambda: _take_excerpt(logs))
    expected = _build_features(excerpt, competition, logs.store).ensure()
    return {EXCERPT: Table(excerpt), EXPECTED: expected}


def check_unchanged(
    tables: Mapping[str, Table], competition: Competition, run: str, store: Store
) -> None:
    if not (users := list_user_blocks(competition)):
        return
    expected, now = tables[EXPECTED], _build_features(tables[EXCERPT].entry, competition, store)
    table, schema = now.read(), expected.schema
    stored = [column for column in expected.read() if schema[column.name].get("block") in users]
    columns = [Column(column.name, schema[column.name]["block"]) for column in stored]
    current = [table.get_column(c.name, default=None) for c in stored]
    check_same_features(run, columns, stored, current, TOLERANCE)


def _build_features(excerpt: Entry, competition: Competition, store: Store) -> Table:
    """Build the excerpt's table, with early snapshots so that embedding features have values."""
    options = parse_log_options(competition)
    early = Snapshots(first=max(excerpt["events"].height // 4, 1), growth=1)
    embedding = options.embedding.model_copy(update={"passes": 1})
    options = options.model_copy(update={"snapshots": early, "embedding": embedding})
    logs = hide_excluded(Logs(excerpt, options, store), competition.exclude)
    return build_main_table(logs, competition, is_test=True)


def _take_excerpt(logs: Logs) -> Artifacts:
    """Return small, renumbered logs whose test searches are the latest training searches."""
    logs = replace(logs, hidden={})
    latest = Lists(logs, select_training_lists(logs).searches[-MAX_SEARCHES:])
    earlier = logs.events.with_row_index().filter(pl.col("time") < latest.time[-1])
    concerned = pl.col("renter").is_in(latest.renter), pl.col("car").is_in(latest.car)
    events = pl.concat(earlier.filter(condition).tail(MAX_EVENTS) for condition in concerned)
    events = events.unique("index").sort("index").drop("index")
    row, car = (events[name].to_numpy() for name in ("row", "car"))
    lists = Lists(logs, np.union1d(latest.searches, logs.search_of(row[row != NONE])))
    cars = np.union1d(lists.car, car[car != NONE])
    renters = np.union1d(lists.renter, events["renter"].to_numpy())

    def renumber(kept: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers == NONE, NONE, np.searchsorted(kept, numbers)).astype(np.int32)

    return {
        "cars": logs.cars[cars],
        "renters": logs.renters[renters],
        "searches": logs.searches[lists.searches].with_columns(
            _renter=renumber(renters, lists.renter), _test=np.isin(lists.searches, latest.searches)
        ),
        "events": events.with_columns(
            renter=renumber(renters, events["renter"].to_numpy()),
            car=renumber(cars, car),
            row=renumber(lists.rows, row),
        ),
        "shown": renumber(cars, lists.car),
        "bounds": lists.bounds,
        **({"prices": logs.entry["prices"][lists.rows]} if "prices" in logs.entry else {}),
    }

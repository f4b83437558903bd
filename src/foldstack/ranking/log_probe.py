"""A little of the logs kept with a run, to tell whether their blocks still give what they gave."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.errors import UserError, listed
from foldstack.ranking.lists import Lists, training_lists
from foldstack.ranking.log_options import Snapshots, log_options
from foldstack.ranking.logs import NONE, Logs
from foldstack.ranking.main_table import main_table, without_excluded

# With a dot, which no table's name is likely to have.
EXCERPT, EXPECTED = "logs.excerpt", "logs.expected"
SEARCHES, EVENTS = 32, 300
# Skip-gram rounds otherwise on another processor.
TOLERANCE = 1e-3


def probe_entries(logs: Logs, competition: Competition) -> dict[str, Entry]:
    inputs = (logs.entry.key, logs.options.to_plain(), code_key(__name__))
    excerpt = logs.store.entry("probes", *inputs, build=lambda: _excerpt(logs))
    return {EXCERPT: excerpt, EXPECTED: _features(excerpt, competition, logs.store).ensure().entry}


def check_unchanged(
    probe: Mapping[str, Entry], competition: Competition, run: str, store: Store
) -> None:
    expected, now = Table(probe[EXPECTED]), _features(probe[EXCERPT], competition, store)
    if now.key == expected.key:
        return
    table, schema = now.read(), expected.schema
    changed = [
        c.name for c in expected.read() if not _same(c, table.get_column(c.name, default=None))
    ]
    if changed:
        raise UserError(
            f"The code of {schema[changed[0]].get('block', 'the logs')} has changed since the run "
            f"{run} was trained: {listed(changed)} would not mean what its models learned. "
            "Restore the code, or train again."
        )


def _same(before: pl.Series, now: pl.Series | None) -> bool:
    if now is None or now.dtype != before.dtype or len(now) != len(before):
        return False
    if not before.dtype.is_float():
        return before.equals(now)
    return np.allclose(before, now, rtol=TOLERANCE, atol=TOLERANCE / 10, equal_nan=True)


def _features(excerpt: Entry, competition: Competition, store: Store) -> Table:
    """With early snapshots, so that the embedding features have values."""
    options = log_options(competition)
    early = Snapshots(first=max(excerpt["events"].height // 4, 1), growth=1)
    embedding = options.embedding.model_copy(update={"passes": 1})
    options = options.model_copy(update={"snapshots": early, "embedding": embedding})
    logs = without_excluded(Logs(excerpt, options, store), competition.exclude)
    return main_table(logs, competition, is_test=True)


def _excerpt(logs: Logs) -> Artifacts:
    """The latest training searches as the test, with the latest events of their renters and of
    their cars, all numbered afresh.
    """
    logs = replace(logs, hidden={})
    asked = Lists(logs, training_lists(logs).searches[-SEARCHES:])
    earlier = logs.events.with_row_index().filter(pl.col("time") < asked.time[-1])
    concerned = pl.col("renter").is_in(asked.renter), pl.col("car").is_in(asked.car)
    events = pl.concat(earlier.filter(one).tail(EVENTS) for one in concerned)
    events = events.unique("index").sort("index").drop("index")
    row, car = (events[name].to_numpy() for name in ("row", "car"))
    lists = Lists(logs, np.union1d(asked.searches, logs.search_of(row[row != NONE])))
    cars = np.union1d(lists.car, car[car != NONE])
    renters = np.union1d(lists.renter, events["renter"].to_numpy())

    def among(kept: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers == NONE, NONE, np.searchsorted(kept, numbers)).astype(np.int32)

    return {
        "cars": logs.cars[cars],
        "renters": logs.renters[renters],
        "searches": logs.searches[lists.searches].with_columns(
            _renter=among(renters, lists.renter), _test=np.isin(lists.searches, asked.searches)
        ),
        "events": events.with_columns(
            renter=among(renters, events["renter"].to_numpy()),
            car=among(cars, car),
            row=among(lists.rows, row),
        ),
        "shown": among(cars, lists.car),
        "bounds": lists.bounds,
        **({"prices": logs.entry["prices"][lists.rows]} if "prices" in logs.entry else {}),
    }

"""Inferring the cut-off, and the time of each child table, where the files make them evident."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS, Competition
from foldstack.core.names import split_words
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.years import BIRTH
from foldstack.errors import UserError
from foldstack.features.cutoffs import count_later
from foldstack.features.discovery.links import TIME_NAME
from foldstack.features.linking import LinkedTables
from foldstack.features.times import TimeColumn

CUTOFF_NAME = re.compile(
    r"(?i)cut.?off|(^|[ _])as.?of|^(target|predict\w*|reference)[ _]?(date|time)"
)
# A row is predicted long after such a date, so children that follow it are no sign of a leak.
ORIGIN_NAME = re.compile(
    r"(?i)first.?(active|seen)|sign.?up|regist|since|join|enrol|account.?(creat|open)"
)

# The test rows are cut off from a child if most wait longer for it than this share of training's.
USUAL_SHARE = 0.95


class LaterRowsError(UserError):
    """A child has rows after those of the main table, and the files show no cut-off."""


def infer_cutoff(batches: Sequence[LinkedTables], found: Collection[str]) -> Competition:
    """Return the competition with the times of the `found` children, and a cutoff if it has none.

    `batches` link the tables to the training rows, and then to any test rows.
    """
    tables, competition = batches[0], batches[0].competition
    specs = {n: t for n, t in competition.tables.items() if n in found and not t.lookup}
    times = {n: _list_times(tables, n) for n, t in specs.items() if not t.is_timeless}
    cutoff, is_sure = competition.cutoff, False
    if cutoff is None and any(times.values()):
        cutoff, is_sure = _choose_cutoff(batches, {n: t[0] for n, t in times.items() if t})
    updates = dict[str, Any]()
    for name, columns in times.items():
        time: str | None = None
        if not columns and _is_calendar(tables, name):
            time = ""
        elif cutoff and not columns:
            # The user who names a cutoff is asked about each table that it cannot cut.
            time = None if competition.cutoff else ""
        elif cutoff:
            same = find_column(cutoff, [column.name for column in columns])
            time = same or (columns[0].name if is_sure or len(columns) == 1 else None)
        elif cutoff == "" and columns and columns[0].is_date:
            time = columns[0].name
        update = {"time": time, "date_gaps": len(columns) > 2 and columns[0].is_date}
        given = specs[name].model_fields_set
        updates[name] = specs[name].model_copy(update={k: update[k] for k in update.keys() - given})
    return competition.model_copy(update={"cutoff": cutoff, "tables": competition.tables | updates})


def has_later_rows(batches: Sequence[LinkedTables], name: str) -> bool:
    """Return whether the child has rows dated after a time of their training row."""
    theirs = [time for time in _list_times(batches[0], name) if time.is_date][:1]
    own = _list_main_times(batches, ()) if theirs else []
    return any(any(count_later(batches[0], name, [time], theirs).values()) for time in own)


def find_later_date(batches: Sequence[LinkedTables], name: str) -> tuple[str, str] | None:
    """Return a date of the look-up and one of the training rows that it follows, if any does."""
    tables, key = batches[0], batches[0].competition.tables[name].key_columns
    theirs = [
        time
        for time in tables.describe_times(name).values()
        if time.is_date and time.name not in key and not ORIGIN_NAME.search(time.name)
    ]
    own = _list_main_times(batches, ()) if theirs and not _is_calendar(tables, name) else []
    pairs = ((time, main) for time in theirs for main in own)
    later = (p for p in pairs if any(count_later(tables, name, [p[1]], [p[0]]).values()))
    return next(((time.name, main.name) for time, main in later), None)


def can_be_cut(batches: Sequence[LinkedTables], name: str) -> bool:
    """Return whether the table is a child whose times can be compared with the main rows'."""
    times = [] if batches[0].competition.tables[name].lookup else _list_times(batches[0], name)
    return bool(times) and (not times[0].is_date or bool(_list_main_times(batches, ())))


def ends_with_training(batches: Sequence[LinkedTables], name: str) -> bool:
    """Return whether the child keeps up with the training rows, but not with later test rows."""
    competition = batches[0].competition
    if len(batches) == 1 or not (competition.cutoff and competition.tables[name].time):
        return False

    def list_times(rows: pl.LazyFrame, time: pl.Expr) -> np.ndarray:
        return rows.select(time.to_physical().drop_nulls().sort()).collect().to_series().to_numpy()

    cutoffs = [list_times(b.scan_joined(ROWS), pl.col(b.cutoff.name)) for b in batches]
    events = [list_times(b.scan_joined(name), b.find_latest_time(name).unique()) for b in batches]
    if not all(map(len, (*cutoffs, *events))):
        return False
    trained, tested = (times[len(times) // 2] for times in cutoffs)
    end, waits = events[1][-1], []
    for times, earlier in zip(cutoffs, events, strict=True):
        last = np.searchsorted(earlier, times) - 1
        waits.append((times - earlier[last])[last >= 0])
    if not (trained <= end < tested and all(map(len, waits))):
        return False
    return bool(np.median(waits[1]) > np.quantile(waits[0], USUAL_SHARE))


def _list_main_times(batches: Sequence[LinkedTables], numbers: Sequence[str]) -> list[TimeColumn]:
    """List the dates, and those of the `numbers`, at which a main row may be predicted."""
    return [
        time
        for time in batches[0].describe_times(ROWS).values()
        if time.name in batches[0].entries[ROWS].schema and not BIRTH.search(time.name)
        if time.is_date or find_column(time.name, numbers)
        # Only test rows can show that the children after an origin are given for predicting too.
        if len(batches) == 1 or not ORIGIN_NAME.search(time.name)
    ]


def _is_calendar(tables: LinkedTables, name: str) -> bool:
    schema, key = tables.entries[name].schema, tables.competition.tables[name].key_columns
    return any(schema[column]["type"] == "date" for column in key)


def _list_times(tables: LinkedTables, name: str) -> list[TimeColumn]:
    """List the columns that may say when a child's row happened, the likeliest first."""
    table, entry = tables.competition.tables[name], tables.entries[name]
    main, described = tables.entries[ROWS].schema, tables.describe_times(name)
    given, cutoff = find_column(table.time or "", described), tables.competition.cutoff
    own = [
        t for t in described.values() if t.name in entry.schema and t.name not in table.key_columns
    ]
    dates = [time for time in own if time.is_date and not BIRTH.search(time.name)]
    if given:
        return [described[given], *(time for time in dates if time.name != given)]
    numbers = [
        time
        for time in own
        if time.schema["type"] in ("integer", "number")
        if _match_number(tables, name, time.name)
        or (find_column(time.name, main) and time.name == find_column(cutoff or "", described))
    ]
    numbers = [time for time in numbers if find_column(time.name, main)] or numbers
    if cutoff:
        is_by_date = tables.cutoff.is_date
    else:
        is_by_date = not numbers or bool(dates and _list_main_times([tables, tables], ()))
    if not is_by_date or len(dates) < 2:
        return dates if is_by_date else numbers
    values = entry.select([*table.key_columns, *(time.name for time in dates)])
    keys = values.n_unique(table.key_columns)
    # A date that never varies within a key is its owner's, as the day of signing up is.
    varying = [time for time in dates if values.n_unique([*table.key_columns, time.name]) > keys]

    def rank(time: TimeColumn) -> tuple[bool, int, float]:
        column = values[time.name].to_physical()
        median = column.to_frame().median().item() or 0
        return not find_column(time.name, main), column.null_count(), median

    return sorted(varying or dates, key=rank)


def _match_number(tables: LinkedTables, name: str, column: str) -> str | None:
    """Return the main table's time that a child's number counts too, as `log_day` does `day`."""
    main = tables.entries[ROWS]
    if TIME_NAME.fullmatch(column) and (same := find_column(column, main.schema)):
        return same
    *words, unit = re.split(r"[\W_]+", split_words(column))
    own = find_column(unit, main.schema) if TIME_NAME.fullmatch(unit) else None
    if not own or main.schema[own]["type"] not in ("integer", "number"):
        return None
    if {"of", "per"} & set(words) or BIRTH.search(column):
        return None
    # A duration, such as wait_time, lies outside the main table's period.
    middle = tables.entries[name].select([column]).median().item()
    low, high = main.select([own]).select(low=pl.all().min(), high=pl.all().max()).row(0)
    return own if None not in (middle, low) and low <= middle <= high else None


def _choose_cutoff(
    batches: Sequence[LinkedTables], times: dict[str, TimeColumn]
) -> tuple[str | None, bool]:
    """Return the cutoff, which is "" if none is needed, and whether it is sure to drop no row."""
    train, test = batches[0], batches[-1]
    numbers = [_match_number(train, n, t.name) or t.name for n, t in times.items() if not t.is_date]
    own = _list_main_times(batches, numbers)
    of_ids = [name_id_copy(name) for name in train.competition.id or ()]
    filled = [name for name, entry in test.entries[ROWS].schema.items() if not entry.get("empty")]
    usable = [time.name for time in own if time.name in filled and time.name not in of_ids]

    def find_later(rows: LinkedTables, column: TimeColumn) -> dict[str, int]:
        comparable = {n: time for n, time in times.items() if time.is_date == column.is_date}
        counts = {n: count_later(rows, n, [column], [time]) for n, time in comparable.items()}
        return {name: count[column.name] for name, count in counts.items() if count}

    later = {time.name: counts for time in own if (counts := find_later(train, time))}
    if named := [name for name in usable if CUTOFF_NAME.search(name) and name in later]:
        return named[0], not any(later[named[0]].values())
    if not any(count for counts in later.values() for count in counts.values()):
        # Every date of the main table follows all its children, so any of them serves.
        shared = [*numbers, *(time.name for time in times.values())]
        serving = [name for name in usable if len(later.get(name, ())) == len(times)]
        return min(serving, key=lambda name: not find_column(name, shared), default=""), True
    column = min((c for c in later if any(later[c].values())), key=lambda c: max(later[c].values()))
    if len(later) == 1 and test is not train and column in usable:
        # The test rows' children stop at their time, so the training rows' must too.
        in_test = find_later(test, train.describe_times(ROWS)[column])
        if in_test and not any(in_test.values()):
            return column, False
    name = max(later[column], key=later[column].__getitem__)
    remedy = f"Set cutoff={column}, or whichever column says when a row is predicted."
    if column not in usable:
        remedy = "Set cutoff to a column with each row's time that is no id, and is in both files."
    raise LaterRowsError(
        f"{train.competition.tables[name].file}, found beside the training file, has rows dated "
        f"after the {column} of {later[column][name]:,} training rows, so their features would "
        f"come from the future. {remedy} If those later rows are known when you predict, set "
        f"cutoff=false. To do without the table, set exclude={name}."
    )

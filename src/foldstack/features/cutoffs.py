"""Stopping a run whose child tables could show a training row its own future."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.errors import UserError, format_names
from foldstack.features.exclusion import find_excluded_tables
from foldstack.features.joins import roll_up, trace_path
from foldstack.features.linking import LinkedTables
from foldstack.features.times import TimeColumn

# A date that lies this long before a row's children is one of birth, not the row's own.
MIN_YEARS_FROM_BIRTH = 10
# A date is one of birth, or of signing up, if it looks so in this share of the rows.
USUAL_SHARE = 0.95
_FIRST, _LAST = "_first", "_last"


def check_cutoff(tables: LinkedTables, store: Store) -> None:
    """Refuse a cut-off that cannot be applied, and later child rows if none is set or declined."""
    competition = tables.competition
    excluded = set(find_excluded_tables(competition))

    def check(name: str) -> None:
        def build() -> Artifacts:
            if competition.cutoff:
                _check_dated(tables, name)
            elif competition.cutoff is None and competition.tables[name].time is None:
                _check_none_later(tables, name)
            return {}

        inputs = (tables.compute_key(name), competition.cv.time, code_key(__name__))
        store.entry("guards", *inputs, build=build).ensure()

    for name, table in competition.tables.items():
        is_used = excluded.isdisjoint(trace_path(competition.tables, name))
        if is_used and not table.lookup and not table.is_timeless and tables.entries[name].height:
            check(name)
        elif is_used and table.lookup and not table.is_timeless and competition.cutoff:
            _check_read_through_parent(tables, name)


def _check_read_through_parent(tables: LinkedTables, name: str) -> None:
    """Refuse a block that takes a look-up table itself, where no cut-off can blank its dates."""
    competition, table = tables.competition, tables.competition.tables[name]
    blocks = competition.blocks | competition.details
    readers = [block for block, spec in blocks.items() if name in spec.tables]
    dates = [
        time.name for time in _list_own_dates(tables, name) if time.name not in table.key_columns
    ]
    if readers and dates and tables.cutoff.is_date:
        raise UserError(
            f"The block {readers[0]} reads {name}, whose {format_names(dates)} may lie after a "
            f"row's cutoff. Have it read {table.parent}, which has those columns, or set "
            f"competition.tables.{name}.time=false if they were known before any cutoff."
        )


def _list_own_dates(tables: LinkedTables, name: str) -> list[TimeColumn]:
    own, times = tables.entries[name].schema, tables.describe_times(name).values()
    return [time for time in times if time.is_date and time.name in own]


def _check_dated(tables: LinkedTables, name: str) -> None:
    table, key, cutoff = (
        tables.competition.tables[name],
        f"competition.tables.{name}",
        tables.cutoff,
    )
    if not table.time:
        dates = format_names(time.name for time in _list_own_dates(tables, name))
        raise UserError(
            f"{table.file} has no time, so the cutoff cannot drop its later rows. Set {key}.time "
            f"to the column that dates each row{f' (it has {dates})' if dates else ''}, or set "
            f"{key}.time=false if all of it was known before any cutoff."
        )
    time = tables.describe_times(name)[table.time]
    if time.is_date and time.is_zoned != cutoff.is_zoned:
        bare, owner = (cutoff, ROWS) if time.is_zoned else (time, name)
        # A date with no time of day belongs to no zone.
        if not tables.entries[owner].scan().select(bare.is_whole_day.all()).collect().item():
            names = [f"{time.name} in {table.file}", f"the cutoff {cutoff.name}"]
            with_zone, without = names if time.is_zoned else reversed(names)
            raise UserError(
                f"The times of {with_zone} have a zone, but those of {without} have none, so it is "
                "unknown which came first. Set competition.read.zone to the zone of the times "
                "that have none, such as Asia/Shanghai."
            )


def _check_none_later(tables: LinkedTables, name: str) -> None:
    own, theirs = (_list_own_dates(tables, table) for table in (ROWS, name))
    if not own or not theirs:
        # A number is known to be a time only if the folds go by it.
        column = tables.competition.cv.time or ""
        shared = [tables.describe_times(table).get(column) for table in (ROWS, name)]
        numbers = [t for t in shared if t and t.schema["type"] in ("integer", "number")]
        if len(numbers) < len(shared):
            return
        own, theirs = numbers[:1], numbers[1:]
    later = {
        column: count for column, count in count_later(tables, name, own, theirs).items() if count
    }
    if later:
        column, table = min(later, key=later.__getitem__), tables.competition.tables[name]
        raise UserError(
            f"{table.file} has rows dated after the {column} of {later[column]:,} training rows, "
            f"so their features would come from the future. Set cutoff={column} and "
            f"competition.tables.{name}.time={theirs[0].name}, or whichever columns say when a row "
            "is predicted and when its children happened. If those later rows are known when you "
            "predict, set cutoff=false."
        )


def count_later(
    tables: LinkedTables, name: str, own: Sequence[TimeColumn], theirs: Sequence[TimeColumn]
) -> dict[str, int]:
    """Count the main rows with a later child, for each column that may be their own time."""
    # A child's other dates, such as a due date, may well lie ahead.
    happened = pl.min_horizontal(pl.col(time.name) for time in theirs)
    rows = tables.scan_joined(name).with_columns(**dict.fromkeys((_FIRST, _LAST), happened))
    for step in trace_path(tables.competition.tables, name):
        rows = roll_up(tables, step, rows, pl.min(_FIRST), pl.max(_LAST))
    spans = rows.collect()
    later, origins = dict[str, int](), dict[str, int]()
    for time in own:
        gap = pl.col(_FIRST) - time.convert(theirs[0])
        is_birth = (
            gap > timedelta(days=365 * MIN_YEARS_FROM_BIRTH) if time.is_date else pl.lit(False)
        )
        is_origin = gap > timedelta(days=-1) if time.is_date else gap >= 0
        births, firsts, count = spans.select(
            births=is_birth.mean() >= USUAL_SHARE,
            firsts=is_origin.mean() >= USUAL_SHARE,
            count=(time.find_latest(theirs[0]) < pl.col(_LAST)).sum(),
        ).row(0)
        if births is False:
            (origins if firsts else later)[time.name] = count
    # A date that precedes all the children, as of signing up, matters only if there is no other.
    return later or origins

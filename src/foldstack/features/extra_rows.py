"""From the `extra_train` files to rows in the training matrix's layout, without any copies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, digest, frame_digest
from foldstack.config.competition import ROWS
from foldstack.core.labels import Labels
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.extra_files import ExtraFile, read_extra_file
from foldstack.data.files import RawFile
from foldstack.data.fold_columns import (
    extract_groups,
    list_record_columns,
    read_groups,
    to_codes,
    type_times,
)
from foldstack.data.loading import CompetitionData
from foldstack.data.patterns import matches_column
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.names import strip_companion
from foldstack.errors import UserError, format_names
from foldstack.features.building import Features
from foldstack.features.column_values import learn_values, load_values
from foldstack.features.exclusion import format_override
from foldstack.features.joins import check_joins, count_joins
from foldstack.features.ruined import MANY_LEVELS, find_ruined
from foldstack.features.spellings import respell
from foldstack.system.terminal import Terminal
from foldstack.validation.extra_rows import ExtraRows, join_labels

# Levels that training lacks are named if they fill this share of a column that has few.
MIN_NOTED_SHARE = 0.05
MAX_TEST_SHARE = 0.9


def build_extra_rows(features: Features, terminal: Terminal) -> ExtraRows | None:
    """Read and check the files, and say what was made of them."""
    data, plan, store = features.data, features.plan, features.data.folder.store
    competition, labels = data.competition, data.labels
    if not (files := data.folder.find_extra_files()):
        return None
    if labels.task.is_ranking or competition.logs:
        raise UserError("extra_train is not supported in ranking. Add the lists to train instead.")
    keys = [(file.key, file.name, dict(file.options)) for file in files]
    keys += [(data.test.table.key, "test", {})] if data.test else []
    inputs = (keys, data.train.key, labels.key, competition.to_plain(), plan.hidden_columns[ROWS])
    entry = store.entry(
        "extra_rows", *inputs, code_key(__name__), build=lambda: _collect(files, features)
    )
    table = Table(
        store.entry(
            "tables",
            entry["key"],
            build=lambda: Table.to_artifacts(entry["table"], data.train.schema),
        )
    )
    tables = {**features.blocks.tables.entries, ROWS: table}
    if not competition.allow_unjoined:
        linked, names = plan.link(tables), format_names(file.name for file in files)
        check_joins(linked, plan.joins, count_joins(linked, store), names)
    joined = replace(labels, **{name: entry[name] for name in ("y", "weight", "group", "time")})
    use = competition.extra.use
    matrix, is_forecast = plan.build_matrix(tables, store), plan.competition.has_forecast
    extra = ExtraRows(matrix, joined, table.height, use != "priors", is_forecast)
    for line in entry["lines"]:
        terminal.say("Extra", line)
    if (fewest := min(len(extra.select(split)) for split in data.folds.scored)) < extra.count:
        terminal.say(
            "Extra",
            f"a fold has as few as {fewest:,} of them: none of its validated groups, and none "
            "later than its training rows",
        )
    return extra


def _collect(raws: Sequence[RawFile], features: Features) -> Artifacts:
    """Return the files' usable rows as one table, with the labels of all rows and what to say."""
    data, competition = features.data, features.data.competition
    needed = {
        competition.cv.group,
        *competition.cv.time_columns,
        competition.weight,
        *_list_links(data),
    }
    hidden = {*features.plan.hidden_columns[ROWS], *(competition.id or ()), competition.cv.column}
    dated = [name for name in competition.id or () if name_id_copy(name) in data.train.schema]
    unread = [name for name in hidden - needed if name and name not in dated]
    frames, lines, labels = [data.train.scan_empty().collect()], [], data.labels
    for raw in raws:
        file = read_extra_file(raw, data, unread)
        frame, notes = _check_columns(file, features)
        is_labelled = ~np.isnan(file.y)
        is_copy = _find_copies(frame, data.train, features) & is_labelled
        is_kept = is_labelled & ~is_copy
        _check_some_kept(file, is_kept, is_copy)
        _check_not_test_rows(file, frame, is_kept, features)
        frames.append(frame.filter(is_kept))
        labels = join_labels(labels, _make_labels(frames[-1], file.y[is_kept], data))
        counts = {
            "copy a training row": is_copy.sum(),
            "have no usable label": (~is_labelled).sum(),
        }
        left_out = " and ".join(f"{count:,} that {why}" for why, count in counts.items() if count)
        lines += [
            f"{is_kept.sum():,} rows of {raw.name}" + f", without {left_out}" * bool(left_out)
        ]
        lines += [f"{raw.name} {note}" for note in notes]
    frame = pl.concat(frames, how="diagonal_relaxed")
    # A block may match its output to the rows by their ids.
    numbers = pl.format("extra {}", pl.row_index())
    frame = frame.with_columns(
        numbers.alias(name) for name in competition.id or () if name in unread and name in frame
    )
    group, time = _number_groups(frame, data), _number_times(frame, data, raws[0])
    rows = {"y": labels.y, "weight": labels.weight, "group": group, "time": time, "lines": lines}
    # The table goes by its content, so that another metric or test file retrains nothing.
    return {"table": frame, "key": digest(frame_digest(frame), data.train.key), **rows}


def _list_links(data: CompetitionData) -> list[str]:
    """List the columns by which other tables join the main one."""
    competition = data.competition
    keys = [c for t in competition.tables.values() if t.parent == ROWS for c in t.parent_columns]
    return [name for name in (competition.cutoff, *keys) if name and name in data.train.schema]


def _check_columns(file: ExtraFile, features: Features) -> tuple[pl.DataFrame, list[str]]:
    """Hold the columns to the training file's, and return them respelt, with what differs."""
    data, competition, schema = features.data, features.data.competition, file.table.schema
    target, values = str(competition.target), features.plan.layout["values"]
    for name in (*competition.cv.time_columns, *_list_links(data)):
        if name not in schema or schema[name].get("empty"):
            raise UserError(
                f"{file.name} lacks {name}, which "
                + (
                    "says which folds may train on a row"
                    if name in competition.cv.time_columns
                    else "links other tables to it"
                )
                + f". Add it, or name it with 'extra.columns={{NAME:{name}}}'."
                + (
                    ""
                    if name in competition.cv.time_columns
                    else " Or set exclude to those tables."
                )
            )
    skipped = competition.not_features | {*features.plan.hidden_columns[ROWS]}
    wanted = [n for n in data.train.schema if n not in skipped and strip_companion(n) == n]
    absent = [name for name in wanted if name not in schema]
    if len(absent) == len(wanted) and not _list_links(data):
        raise UserError(
            f"{file.name} has none of the features {format_names(wanted)}. Say which is which, "
            f"as in 'extra.columns={{{(file.unused or ['NAME'])[0]}:{wanted[0]}}}'."
        )
    frame, notes = file.table.read().drop(target), []
    for column in (each for each in load_values(values) if each.levels and each.name in frame):
        levels = pl.Series(column.levels)
        frame = frame.with_columns(spelt := respell(frame[column.name], levels))
        new = spelt.filter(~spelt.is_in(levels.implode()))
        if len(levels) <= MANY_LEVELS and len(new) >= MIN_NOTED_SHARE * len(spelt):
            notes.append(
                f"has {column.name} levels that training lacks: "
                f"{format_names(new.unique().sort())}. To map one, set "
                f"'extra.values.{column.name}={{{new.mode().min()!s}:LEVEL}}'"
            )
    allowed = [name for name in schema if matches_column(competition.allow, name)]
    for stored in [values] if data.labels.task.classes else [values, _learn_target(data)]:
        # The file may well be of one segment, or leave a column blank.
        for ruin in find_ruined(
            stored, file.table, competition.model_copy(update={"blocks": {}}), allowed
        ):
            if not ruin.is_empty and not ruin.may_be_segment:
                raise UserError(
                    f"In {file.name}, {ruin.name} {ruin.problem}. Correct the file, map its values "
                    f"with 'extra.values.{ruin.name}={{OLD:NEW}}', or set "
                    + f"extra.drop={ruin.name} to do without them, or " * (ruin.name != target)
                    + f"{format_override('allow', ruin.name)} to use them as they are."
                )
    notes += [f"lacks {format_names(absent)}, so its rows are blank there"] if absent else []
    notes += [f"also has {format_names(file.unused)}, left unused"] if file.unused else []
    if (group := competition.cv.group) and group not in schema:
        notes.append(f"lacks {group}, so each of its rows is a group of its own")
    return frame, notes


def _learn_target(data: CompetitionData) -> pl.DataFrame:
    """Describe a numeric target as a feature is described, to tell if a file has another unit."""
    name = data.target.name
    schema: Schema = {name: data.train.schema[name]}
    entry = data.folder.store.entry(
        "tables",
        data.train.key,
        name,
        build=lambda: Table.to_artifacts(data.target.to_frame(), schema),
    )
    return learn_values(Table(entry), type(data.competition)())


def _find_copies(frame: pl.DataFrame, table: Table, features: Features) -> np.ndarray:
    """Flag the rows that equal one of the table's in every feature that they have.

    Each fold either validates a training row or has it already. Labels are not compared: keeping
    the copies that disagree would also give a validated label away.
    """
    data, competition = features.data, features.data.competition
    skipped = competition.not_features | {*features.plan.hidden_columns[ROWS]}
    names = [name for name in list_record_columns(competition, data.train) if name not in skipped]
    names += [*_list_links(data), *competition.cv.time_columns]
    names = [
        n for n in dict.fromkeys(names) if n in table.schema and n in frame and frame[n].count()
    ]
    if competition.extra.keep_copies or not names:
        return np.zeros(frame.height, dtype=bool)
    both = pl.concat([table.select(names), frame.select(names)], how="vertical_relaxed")
    # Models see float32, and a trip through another program can change a float64's last bits.
    hashes = both.cast({pl.Float64: pl.Float32}).hash_rows()
    return hashes.tail(frame.height).is_in(hashes.head(table.height).implode()).to_numpy()


def _check_some_kept(file: ExtraFile, is_kept: np.ndarray, is_copy: np.ndarray) -> None:
    if is_kept.any():
        return
    raise UserError(
        f"Every row of {file.name} copies a training row, so it would give the validated labels "
        "away. Name another file, or if the rows are equal by chance, set extra.keep_copies=true."
        if is_copy.any()
        else f"No row of {file.name} has a label. To train on the test rows, set pseudo_labels=RUN."
    )


def _check_not_test_rows(
    file: ExtraFile, frame: pl.DataFrame, is_kept: np.ndarray, features: Features
) -> None:
    test = features.data.test
    if test and (is_kept & _find_copies(frame, test.table, features)).mean() > MAX_TEST_SHARE:
        raise UserError(
            f"{file.name} holds the test rows. If a model labelled them, they would leak what it "
            "learned from the validation rows: set pseudo_labels=RUN instead. If the labels are "
            "true ones, set extra.keep_copies=true."
        )


def _make_labels(frame: pl.DataFrame, y: np.ndarray, data: CompetitionData) -> Labels:
    """Label the rows. One with no weight of its own has the training rows' mean."""
    labels, factor = data.labels, data.competition.extra.weight
    weight = None if factor == 1 else np.full(len(y), factor)
    if labels.weight is not None:
        given = frame.get_column(str(data.competition.weight), default=pl.Series([None] * len(y)))
        known = given.cast(pl.Float64, strict=False).fill_null(labels.weight.mean())
        weight = factor * known.clip(0).to_numpy()
    return Labels(labels.task, y.astype(labels.y.dtype), weight)


def _number_groups(frame: pl.DataFrame, data: CompetitionData) -> np.ndarray | None:
    """Give each extra row the code of its group among the training rows, or else a new code."""
    cv, known = data.competition.cv, data.labels.group
    if known is None:
        return None
    if not cv.group:
        return np.concatenate([known, known.max() + 1 + np.arange(frame.height)])
    ours, theirs = (
        extract_groups(read_groups(cv.group, rows.lazy()), cv.group_pattern).to_frame()
        for rows in (data.train.scan(), frame)
    )
    names = pl.concat([ours, theirs], how="vertical_relaxed").to_series()
    if names.dtype == pl.String:
        names = respell(names, ours.to_series().drop_nulls().unique())
    codes = to_codes(names)
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _number_times(frame: pl.DataFrame, data: CompetitionData, raw: RawFile) -> np.ndarray | None:
    if not (names := data.competition.cv.time_columns):
        return None
    times = pl.concat([data.train.select(names), frame.select(names)], how="vertical_relaxed")
    return to_codes(type_times(times, data.train.schema, raw))

"""Reading an `extra_train` file as it was downloaded, into the training file's columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.classes import find_class_by_figure
from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.files import RawFile
from foldstack.data.loading import CompetitionData
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.names import normalise_name, strip_companion
from foldstack.data.tables.numbers import NO_VALUE
from foldstack.data.tables.yes_no import find_yes_no, respell_yes_no
from foldstack.errors import UserError, format_names


@dataclass(frozen=True)
class ExtraFile:
    """A file's `table`, with those of the training file's columns that it has, and its labels.

    `y` is NaN for a row that cannot be trained on. The `unused` columns are the file's others.
    """

    name: str
    table: Table
    y: np.ndarray
    unused: list[str]


def read_extra_file(raw: RawFile, data: CompetitionData, hidden: Collection[str]) -> ExtraFile:
    """Type the file as a test file is typed. The `hidden` columns are not read."""
    competition, target = data.competition, str(data.competition.target)
    schema: Schema = {
        name: column for name, column in data.train.schema.items() if name not in hidden
    }
    # Labels are matched to the classes as text, since either file may spell them as numbers.
    schema[target] = {"type": "id"} if data.labels.task.classes else data.train.schema[target]
    names = _match_names(raw, data, schema)
    unused = [name for name in raw.header if name not in names]
    if target not in names.values():
        raise UserError(
            f"{raw.name} lacks the target {target}. Name the column that holds it, as in "
            f"'extra.columns={{{(unused or ['NAME'])[-1]}:{target}}}'."
        )
    if competition.extra.values or any(not find_column(a, [b]) for a, b in names.items()):
        raw = replace(raw, content=_respell(raw, names, data))
    others = [name for name in raw.header if name not in names and name not in names.values()]
    ids = [name for name in competition.id or () if name_id_copy(name) in schema]
    ids = [name for name in ids if name in names.values()]
    try:
        table = raw.table(dict.fromkeys(others, "id"), schema, ids, strict=[target])
    except UserError as error:
        raise UserError(
            f"{error} Or map its values with 'extra.values.COLUMN={{OLD:NEW}}', or set "
            "extra.drop=COLUMN."
        ) from None
    kept = [n for n in table.schema if n in schema and strip_companion(n) not in others]
    frame, kept_schema = table.select(kept), {name: table.schema[name] for name in kept}
    entry = raw.store.entry(
        "tables", table.key, kept, build=lambda: Table.to_artifacts(frame, kept_schema)
    )
    return ExtraFile(raw.name, Table(entry), _encode_labels(frame[target], data, raw.name), unused)


def _match_names(raw: RawFile, data: CompetitionData, wanted: Collection[str]) -> dict[str, str]:
    """Map the file's columns to the `wanted` ones that they mean, whatever their punctuation."""
    options, header, train = data.competition.extra, raw.header, str(data.competition.train)
    names = {
        found: require_column(ours, "extra.columns", data.train.schema, train)
        for theirs, ours in options.columns.items()
        if (found := find_column(theirs, header))
    }
    for fold in (str, normalise_name, lambda name: re.sub(r"[\W_]", "", name.casefold())):
        free = {fold(name): name for name in data.train.schema if name not in names.values()}
        for name in header:
            if name not in names and fold(name) in free:
                names[name] = free.pop(fold(name))
    known = [*data.train.schema, *header]
    dropped = [require_column(name, "extra.drop", known, raw.name) for name in options.drop]
    return {a: b for a, b in names.items() if b in wanted and not {a, b} & {*dropped}}


def _respell(raw: RawFile, names: dict[str, str], data: CompetitionData) -> pl.DataFrame:
    """Read the columns as text, under their training names and with `extra.values` replaced."""
    frame = raw.read_as_text().select(names).rename(names)
    for given, spellings in data.competition.extra.values.items():
        name = names.get(given) or require_column(
            given, "extra.values", data.train.schema, raw.name
        )
        if name in frame:
            texts = frame[name].drop_nulls().unique()
            found = {text: find_class_by_figure(text, list(spellings)) for text in texts}
            new = {text: spellings[old] for text, old in found.items() if old is not None}
            frame = frame.with_columns(frame[name].replace(new))
    return frame


def _encode_labels(target: pl.Series, data: CompetitionData, file: str) -> np.ndarray:
    """Return each row's class code or value.

    A file that has all the classes may have more, which the competition left out.
    """
    task = data.labels.task
    if not task.classes:
        y = target.cast(pl.Float64).to_numpy()
        is_undefined = ((task.loss == "mape") & (y == 0)) | ((task.scale == "log") & (y < 0))
        is_undefined |= task.predicts_probabilities & ((y < 0) | (y > 1))
        return np.where(np.isfinite(y) & ~is_undefined, y, np.nan)
    texts = target.drop_nulls().unique().sort()
    answers = respell_yes_no(texts, find_yes_no(pl.Series(task.classes)))
    spellings = [(texts, task.classes), (answers, task.classes)]
    spellings += [(texts, data.submission_format.labels)]
    codes: dict[str, int] = {}
    for words, classes in spellings:
        for text, word in zip(texts, words, strict=True):
            if (name := find_class_by_figure(word, classes)) is not None:
                codes.setdefault(text, classes.index(name))
    unknown = [text for text in texts if text not in codes and text not in NO_VALUE]
    if unknown and len(set(codes.values())) < len(task.classes):
        example = ",".join(f"{text}:CLASS" for text in unknown[:3])
        raise UserError(
            f"{file} has the labels {format_names(texts)} where the training file has "
            f"{format_names(task.classes)}. Say which is which, as in "
            f"'extra.values.{target.name}={{{example}}}'."
        )
    return target.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()

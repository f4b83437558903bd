"""The exported tables: one with the features as they are, and one for linear models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.core.matrix import View
from foldstack.data.loading import CompetitionData
from foldstack.data.spreadsheets import write_for_spreadsheet
from foldstack.features.building import Features
from foldstack.learners.scaled_view import Scaling
from foldstack.training.feature_table import list_levels, tabulate_features

FOR_TREES, FOR_LINEAR_MODELS = "data_for_tree", "data_for_lr"


def export_features(
    features: Features, views: Sequence[View], fitted: np.ndarray, folder: Path, suffix: str
) -> None:
    """Write both tables, whose scaling is learned from the `fitted` training rows."""
    keys = _identify_rows(features.data)

    def write(name: str, columns: Iterable[pl.Series]) -> None:
        table, file = _join_columns([*keys, *columns]), folder / f"{name}.{suffix}"
        write_for_spreadsheet(table, file) if suffix == "csv" else table.write_parquet(file)

    ids = features.data.competition.id or ()
    write(FOR_TREES, _stack_rows(tabulate_features(features, views)).drop(ids, strict=False))
    write(FOR_LINEAR_MODELS, _scale_features(features, views, fitted))


def _identify_rows(data: CompetitionData) -> pl.DataFrame:
    """Return the ids, `is_test`, `fold`, the targets and the weight of every row."""
    competition, ids = data.competition, list(data.competition.id or ())
    tables = [data.train, *([data.test.table] if data.test else [])]
    keys = _stack_rows(
        [
            table.select(ids)
            if ids and set(ids) <= table.schema.keys()
            else pl.DataFrame(
                {name: pl.int_range(table.height, eager=True) for name in ids or ["row"]}
            )
            for table in tables
        ]
    )
    is_test = pl.Series("is_test", np.arange(keys.height) >= data.train.height)
    targets = data.train.select(competition.targets) if competition.targets else [data.target]
    labelled = [data.tabulate_oof({})["fold"], *targets]
    if data.labels.weight is not None:
        labelled.append(pl.Series(competition.weight, data.labels.weight))
    padded = (column.extend_constant(None, int(is_test.sum())) for column in labelled)
    return _join_columns([*keys, is_test, *padded])


def _scale_features(
    features: Features, views: Sequence[View], fitted: np.ndarray
) -> list[pl.Series]:
    # Without the mean, flags stay 0 or 1.
    scaling = replace(Scaling.fit(views[0].take(fitted)), mean=np.zeros(1))
    columns, levels = views[0].columns, list_levels(features, views[0].columns)
    names = [columns[index].name for index in scaling.numbers]
    for index, code in zip(scaling.flag_column, scaling.flag_value, strict=True):
        name = columns[index].name
        names.append(f"{name}_{'missing' if np.isnan(code) else levels[name][int(code)]}")
    values = np.concatenate([scaling.apply(view) for view in views])
    scaled = pl.from_numpy(values, orient="row") if names else pl.DataFrame()
    return [
        column.alias(name).cast(pl.Float32 if index < len(scaling.numbers) else pl.Int8)
        for index, (name, column) in enumerate(zip(names, scaled, strict=True))
    ]


def _stack_rows(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables, how="vertical_relaxed")


def _join_columns(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Put columns side by side, adding underscores to a name that is taken."""
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in named:
            name += "_"
        named[name] = column
    return pl.DataFrame(named)

"""The features as a table that people can read, with those of fold steps that are fitted once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.core.matrix import Column, Matrix, View, make_step_matrix
from foldstack.errors import UserError
from foldstack.features.blocks import Blocks
from foldstack.features.building import Features
from foldstack.features.plan import gather_features
from foldstack.features.side_tables import link_tables
from foldstack.training.cross_validate import Training
from foldstack.training.models import Model, read_artifacts
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import limit_blas
from foldstack.training.step_work import apply_step
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Folds, Split


def choose_fitted_rows(folds: Folds, fold: int | None = None) -> np.ndarray:
    """Return a fold's training rows, or without a fold all the rows outside the holdout."""
    if fold is None:
        return folds.holdout.train if folds.holdout else np.arange(len(folds.number))
    # Later repeats have other names, and the `fold` column is that of the first.
    splits = {split.name: split for split in folds.scored}
    if f"fold {fold}" not in splits:
        numbers = ", ".join(map(str, np.unique(folds.number[folds.covered])))
        raise UserError(f"export_fold={fold} is no fold. Choose from: {numbers}.")
    return splits[f"fold {fold}"].train


def view_matrices(features: Features) -> list[View]:
    """Return the training rows and any test rows, before the fold steps."""
    return [View.of(matrix.loaded) for matrix in (features.train, features.test) if matrix]


def apply_fold_steps(
    model: Model, data: Dataset, fitted: np.ndarray, workspace: Workspace
) -> list[View]:
    """Return the training rows and any test rows, after steps that learn from the `fitted` rows.

    Those rows get cross-fitted features, and all the others are transformed as new rows.
    """
    others = np.setdiff1d(np.arange(len(data.labels)), fitted).astype(fitted.dtype)
    split = Split("the table", fitted, others)
    folds = replace(data.folds, scored=(split,), holdout=None, predicting=())
    inputs = Training(model, replace(data, folds=folds), workspace).inputs
    workspace.scheduler.run([inputs.fit_steps([split.key])])
    if inputs.errors:
        raise UserError(inputs.errors[0])
    train, test = list[Matrix](), list[Matrix]()
    steps = zip(
        model.steps.values(), inputs.steps[split.key], model.visible_step_counts, strict=True
    )
    for step, unit, visible in steps:
        stored = unit.entry
        values = np.empty((len(data.labels), len(stored["columns"])), dtype=np.float32)
        # Any extra rows follow the split's own.
        values[fitted], values[others] = (
            stored["_train"][: len(fitted)],
            stored["_valid"][: len(others)],
        )
        train.append(make_step_matrix(values, stored))
        if data.test:
            rows, threads = View.of(data.test.loaded, test[:visible]), workspace.scheduler.threads
            with limit_blas():
                new = apply_step(step(), read_artifacts(stored), rows, inputs.context, threads)
            test.append(make_step_matrix(new["values"], stored))
    pairs = (data.train, train), (data.test, test)
    return [View.of(matrix.loaded, outputs) for matrix, outputs in pairs if matrix]


def list_levels(features: Features, columns: Sequence[Column]) -> dict[str, pl.Series]:
    """Return each category's levels by code. A step's own category has only its codes."""
    known = features.plan.layout["levels"].partition_by("column", as_dict=True)
    levels = {}
    for column in (column for column in columns if column.levels):
        table = known.get((column.name,))
        is_known = table is not None and table.height == column.levels
        codes = pl.int_range(column.levels, eager=True).cast(pl.String)
        levels[column.name] = table["level"] if is_known else codes
    return levels


def tabulate_features(features: Features, views: Sequence[View]) -> list[pl.DataFrame]:
    """Return the views' columns with the values that they had before they were encoded."""
    plan, store = features.plan, features.data.folder.store
    test = link_tables(features.data)[1:]
    blocks = [Blocks(plan.link(rows.entries), plan.hidden_features, store, True) for rows in test]
    levels = list_levels(features, views[0].columns)
    return [
        pl.DataFrame(_restore_columns(view, source, levels))
        for view, source in zip(views, [features.blocks, *blocks], strict=True)
    ]


def _restore_columns(
    view: View, blocks: Blocks, levels: dict[str, pl.Series]
) -> Iterator[pl.Series]:
    origins = {c.name: c.source for c in set(view.columns) & set(view.matrix.columns)}
    originals = {column.name: column for column in gather_features(blocks, origins)}
    for name in view.position:
        values = originals.get(name)
        if name in levels:
            # The codes give a test file's levels the training file's spelling.
            codes = pl.Series(view[name], nan_to_null=True).cast(pl.UInt32)
            known = levels[name].extend_constant(None, 1).gather(codes)
            values = known if values is None else known.fill_null(values.cast(pl.String))
        values = pl.Series(view[name]) if values is None else values
        yield (values.fill_nan(None) if values.dtype.is_float() else values).alias(name)
        if name in originals and (source := view.get_column(name).source) != origins[name]:
            yield pl.Series(f"{name} ({source})", view[name], nan_to_null=True)

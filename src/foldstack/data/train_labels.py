"""Joining a file of labels to the training file, for a competition that publishes them apart."""

from collections.abc import Sequence

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.errors import UserError, format_names

REMEDY = "Correct it, or set train_labels to the right file, or to false."


def list_label_columns(labels: Sequence[str], train: Sequence[str]) -> list[str]:
    return [name for name in labels if not find_column(name, train)]


def join_labels(train: Table, labels: Table, name: str, file: str, store: Store) -> Table:
    """Join by the columns that the files share, or by the order of the rows if there are none."""
    keys = [column for column in train.schema if column in labels.schema]

    def build() -> Artifacts:
        rows, theirs = train.read(), labels.read()
        if keys:
            theirs = _match_rows(rows.select(keys), theirs, name, file).drop(keys)
        elif rows.height != theirs.height:
            raise UserError(
                f"{file} has {theirs.height:,} rows and {name} has {rows.height:,}, with no "
                f"column in common. {REMEDY}"
            )
        schema = train.schema | {column: labels.schema[column] for column in theirs.columns}
        return Table.to_artifacts(rows.hstack(theirs), schema, train.dropped)

    inputs = (train.key, labels.key, code_key(__name__))
    return Table(store.entry("tables", *inputs, build=build))


def _match_rows(keys: pl.DataFrame, labels: pl.DataFrame, name: str, file: str) -> pl.DataFrame:
    on = format_names(keys.columns)
    labels = labels.cast(keys.schema, strict=False)
    if labels.select(keys.columns).equals(keys):
        return labels
    labels = labels.unique(maintain_order=True)
    if labels.select(keys.columns).is_duplicated().any():
        raise UserError(f"{file} has several labels for one {on}. {REMEDY}")
    if keys.height > keys.n_unique():
        raise UserError(
            f"{name} has several rows for one {on}, which {file} labels once, so it is a child "
            f"table. Set train={file}, and test to a file with the {on} of each row to predict, or "
            "to false."
        )
    if absent := keys.join(labels, on=keys.columns, how="anti", nulls_equal=True).height:
        raise UserError(f"{file} lacks the {on} of {absent:,} rows of {name}. {REMEDY}")
    return keys.join(labels, on=keys.columns, maintain_order="left", nulls_equal=True)

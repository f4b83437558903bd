"""Refusing a block that looks across rows, as its features would mean another thing later."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.core.matrix import Column, StoredMatrix
from foldstack.core.sampling import sample_rows
from foldstack.errors import UserError, format_names
from foldstack.features import reference_rows
from foldstack.features.blocks import Blocks
from foldstack.features.plan import FeaturePlan
from foldstack.system.installation import DOCS

MAX_HALF_ROWS = 20_000


def cover_user_blocks(plan: FeaturePlan, blocks: Blocks) -> Iterator[np.ndarray]:
    """Yield the rows that cover the outputs and inputs of the user's blocks."""
    for name, is_details in plan.list_user_blocks():
        yield blocks.cover_output(name, is_details)
        yield from blocks.cover_inputs(name, is_details)


def check_rows_stand_alone(plan: FeaturePlan, blocks: Blocks, train: StoredMatrix) -> None:
    """Compute some training rows' features without the other rows, and compare them.

    For the user's blocks, the reference rows hold the rare values that twins would give, and a
    random half parts one twin from the other.
    """

    def build() -> Artifacts:
        count, users = len(train.loaded), plan.list_user_blocks()
        samples = [reference_rows.choose_reference_rows(count, cover_user_blocks(plan, blocks))]
        samples += [sample_rows(count, min(count // 2, MAX_HALF_ROWS))] if users else []
        for rows in samples:
            tables = reference_rows.select_rows(blocks.tables, rows, blocks.store).entries
            alone = plan.build_matrix(tables, blocks.store).loaded.values
            among_all = train.loaded.values[rows]
            _refuse(reference_rows.find_changed_columns(train.columns, among_all.T, alone.T))
            for name in (name for name, is_details in users if is_details):
                apart = Blocks(plan.link(tables), blocks.hidden, blocks.store, is_test=True)
                _check_details(name, plan, blocks, apart, rows)
        return {}

    blocks.store.entry("reference_rows", train.key, code_key(__name__), build=build).ensure()


def _check_details(
    name: str, plan: FeaturePlan, whole: Blocks, apart: Blocks, rows: np.ndarray
) -> None:
    among_all, alone = (blocks.get_output(name, True).read() for blocks in (whole, apart))
    among_all = among_all.filter(np.isin(among_all[OWNER].to_numpy(), rows))
    owners = pl.Series(OWNER, rows, among_all[OWNER].dtype).gather(alone[OWNER])
    used = [column["name"] for column in plan.details[name]["columns"]]
    changed = reference_rows.find_changed_features(among_all, alone.with_columns(owners), used)
    _refuse([Column(feature, name) for feature in changed])


def _refuse(changed: Sequence[Column]) -> None:
    if changed:
        raise UserError(
            f"The block {changed[0].source} gives a row other values when it is among other "
            f"rows ({format_names(column.name for column in changed)}). Counts and statistics "
            "across rows must be learned from the training rows: use a fold step, such as "
            f"GroupStatistics ({DOCS / 'features.md'})."
        )

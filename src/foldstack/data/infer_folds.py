"""Choosing the folds that imitate the test file, where no `cv` key says how to split the rows."""

from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import Competition, Validation
from foldstack.core.table import Table
from foldstack.data.column_pairs import FilePair
from foldstack.data.files import RawFile
from foldstack.data.fold_columns import MAX_BLANK_SHARE
from foldstack.data.infer_groups import (
    FEW_LEVELS,
    NONE_CARRIED,
    WHOLE_VALUE,
    NewGroups,
    find_copies,
    find_new_groups,
)
from foldstack.data.infer_time import LaterRows, find_later_rows

LATE_SHARE = 0.2
# Beyond this share, keeping groups apart would leave a forward fold too few rows to train on.
MAX_LASTING_SHARE = 0.5
# Groups that are nearly as many as the distinct rows are only the copies, seen in one column.
MAX_GROUPS_PER_RECORD = 0.8

Keys = dict[str, Any]


def infer_folds(
    competition: Competition, file: RawFile, train: Table, test: Table | None
) -> Validation:
    """Return the competition's `cv`, with the keys that the files call for and the `reason`."""
    cv = competition.cv
    if not cv.is_undecided:
        return cv

    def build() -> Artifacts:
        files = FilePair(competition, file, train, test) if test else None
        return {"keys": _choose_keys(competition, train, files)}

    roles = competition.model_dump(include={"id", "target", "targets", "weight", "cutoff"})
    joins = sorted(table.joins_on for table in competition.tables.values())
    inputs = (train.key, test and test.key, roles, joins, cv.folds, code_key(__name__))
    keys = dict(file.store.entry("inferred_folds", *inputs, build=build)["keys"])
    if "time" in keys:
        # Forward folds are the same each time. A horizon or a gap that the user set stays.
        keys |= {"repeats": 1, **cv.model_dump(include={"horizon", "gap"}, exclude_unset=True)}
        keys["time_parts"] = tuple(keys.get("time_parts", ()))
    return cv.model_copy(update=keys)


def _choose_keys(competition: Competition, train: Table, files: FilePair | None) -> Keys:
    if files is None and competition.cutoff and _can_order(train.select([competition.cutoff])):
        return {
            "time": competition.cutoff,
            "reason": "the rows have a cutoff, and there is no test file",
        }
    if files and (later := find_later_rows(files)):
        return _follow_later_rows(later, files)
    groups, copies = files and find_new_groups(files), find_copies(competition, train, files)
    if groups and not (copies and _are_only_copies(groups, copies)):
        return _follow_groups(groups)
    if copies is None:
        return {}
    reason = f"{copies.overlap.in_train:.0%} of training rows have a copy"
    reason += f" in training, but {copies.overlap.in_test:.0%} of test rows do" if files else ""
    return {"group_copies": True, "reason": reason}


def _can_order(column: pl.DataFrame) -> bool:
    values = column.to_series()
    is_filled = values.null_count() <= MAX_BLANK_SHARE * len(values)
    return values.dtype != pl.String and is_filled and values.drop_nulls().n_unique() > 1


def _are_only_copies(groups: NewGroups, copies: NewGroups) -> bool:
    is_feature = groups.pattern == WHOLE_VALUE
    return groups.count >= (MAX_GROUPS_PER_RECORD if is_feature else 1) * copies.count


def _follow_later_rows(later: LaterRows, files: FilePair) -> Keys:
    """Choose forward folds, and keep groups apart too if the test file ends those that last."""
    names = " and ".join((later.name, *later.parts))
    reason = f"the test rows are later by {names}, with a horizon of {later.horizon:,}"
    reason += f" after a gap of {later.gap:,}" if later.gap else ""
    keys = {"time": later.name, "horizon": later.horizon, "gap": later.gap, "reason": reason}
    keys |= {"time_parts": later.parts} if later.parts else {}
    rank = later.times.rank("min").fill_null(0).to_numpy()
    is_late = rank >= max(np.quantile(rank, 1 - LATE_SHARE, method="lower"), 2)
    groups = find_new_groups(files, is_late)
    if groups is None or groups.pattern == WHOLE_VALUE or groups.overlap.carried > NONE_CARRIED:
        return keys
    by_group = _follow_groups(groups)
    if groups.overlap.in_train > MAX_LASTING_SHARE:
        return by_group
    if groups.count < FEW_LEVELS:  # Such as a month's name, which only runs across the cut.
        return keys
    return keys | by_group | {"reason": f"{reason}, and {by_group['reason']}"}


def _follow_groups(groups: NewGroups) -> Keys:
    what = groups.name if groups.pattern in (None, WHOLE_VALUE) else f"a part of {groups.name}"
    reason = f"{what} repeats in {groups.overlap.in_train:.0%} of training rows, but is new in "
    reason += f"{1 - groups.overlap.in_test:.0%} of test rows"
    return {"group": groups.name, "group_pattern": groups.pattern, "reason": reason}

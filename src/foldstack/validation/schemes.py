"""The fold table of each validation scheme."""

import math
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.config.competition import MAX_FOLDS, Validation
from foldstack.core.labels import Labels
from foldstack.core.table import Table
from foldstack.errors import UserError
from foldstack.validation.folds import TrainValid
from foldstack.validation.splitters import run_splitter
from foldstack.validation.time_folds import split_forward

ROLES = pl.Enum(["train", "valid", "holdout"])
# Beyond this scikit-learn, which places groups one by one, takes seconds and then minutes.
MAX_GROUPS_FOR_SKLEARN = 2_000


def build_fold_table(
    cv: Validation,
    labels: Labels,
    given: np.ndarray | None = None,
    table: Table | None = None,
    min_gaps: np.ndarray | None = None,
) -> pl.DataFrame:
    """Build the table of (repeat, fold, row, role).

    `given` holds the codes of `cv.column`, with -1 for none. `table` is a splitter's `X`.
    `min_gaps` has, for each moment, how many of those before it still wait for their labels.
    """
    kept, pieces, gaps = np.arange(len(labels)), [], np.zeros(0)
    if labels.time is not None:
        # A row with no time may come after any fold, so only a refit learns from it.
        kept, gaps = kept[labels.time >= 0], np.full(int(labels.time.max()) + 1, cv.gap)
        gaps = gaps if min_gaps is None else np.maximum(gaps, min_gaps[: len(gaps)])
    if cv.holdout:
        kept, held = (kept[rows] for rows in _hold_out(labels.take(kept), cv.holdout, cv, gaps))
        kept = _drop_validated_groups(kept, held, labels)
        pieces += [_list_rows(0, -1, kept, "train"), _list_rows(0, -1, held, "holdout")]
    seeded = [cv.model_copy(update={"seed": cv.seed + repeat}) for repeat in range(cv.repeats)]
    kept_labels, given = labels.take(kept), None if given is None else given[kept]
    repeats: Iterable[Iterable[TrainValid]] = (
        _split(each, kept_labels, given, gaps) for each in seeded
    )
    if cv.splitter:
        assert table is not None
        repeats = _repeat_splitter(seeded, kept_labels, table.read()[kept])
    for repeat, pairs in enumerate(repeats):
        for fold, (train, valid) in enumerate(pairs):
            trained = _drop_validated_groups(kept[train], kept[valid], labels)
            pieces.append(_list_rows(repeat, fold, trained, "train"))
            pieces.append(_list_rows(repeat, fold, kept[valid], "valid"))
    if not pieces:
        raise UserError("No row is in a validation fold. Give cv.column values of 0 or more.")
    return pl.concat(pieces)


def _repeat_splitter(
    seeded: list[Validation], labels: Labels, frame: pl.DataFrame
) -> Iterator[list[TrainValid]]:
    """Yield a splitter's folds by repeat.

    A repeat also ends once it has validated each row exactly once, as in RepeatedKFold.
    """
    draws = [run_splitter(cv, labels, frame) for cv in seeded]
    if len(draws) > 1 and len({digest(*chain(*pairs)) for pairs in draws}) == 1:
        raise UserError(
            f"{seeded[0].splitter} gives the same folds each time. Set cv.repeats=1, or let it "
            "shuffle and leave out cv.random_state."
        )
    for pairs in draws:
        start, times_validated = 0, np.zeros(len(labels))
        for stop, (_, valid) in enumerate(pairs, start=1):
            times_validated[valid] += 1
            if stop == len(pairs) or (times_validated == 1).all():
                yield pairs[start:stop]
                start, times_validated = stop, np.zeros(len(labels))


def _drop_validated_groups(train: np.ndarray, valid: np.ndarray, labels: Labels) -> np.ndarray:
    """Drop the training rows whose group is also validated, as time folds and given folds allow."""
    if labels.group is None:
        return train
    apart = train[~np.isin(labels.group[train], labels.group[valid])]
    if len(train) and not len(apart):
        raise UserError(
            "Every group that a fold trains on is also among the rows that it validates, so "
            "keeping groups apart leaves nothing. If the test rows have these groups too, "
            "remove cv.group; otherwise use cv=group."
        )
    return apart


def _list_rows(repeat: int, fold: int, rows: np.ndarray, role: str) -> pl.DataFrame:
    return pl.DataFrame({"row": np.sort(rows).astype(np.int32)}).select(
        pl.lit(repeat, pl.Int16).alias("repeat"),
        pl.lit(fold, pl.Int16).alias("fold"),
        "row",
        pl.lit(role, ROLES).alias("role"),
    )


def _hold_out(labels: Labels, share: float, cv: Validation, gaps: np.ndarray) -> TrainValid:
    """Set a share of the rows aside: the latest if rows have a time, else whole groups if any."""
    rows = np.arange(len(labels))
    if labels.time is not None:
        late = labels.time > np.quantile(labels.time, 1 - share, method="lower")
        late = late if late.any() else labels.time == labels.time.max()
        start = int(labels.time[late].min())
        kept = labels.time < start - gaps[start]
    else:
        late = _draw_holdout(labels, share, cv)
        kept = ~late
    if not kept.any():
        raise UserError(
            f"Setting aside {share:.0%} of the rows leaves none to train on: there are too few "
            "rows, groups or moments. Lower cv.share, cv.holdout or cv.gap, or choose another cv."
        )
    return rows[kept], rows[late]


def _draw_holdout(labels: Labels, share: float, cv: Validation) -> np.ndarray:
    """Mark rows as `train_test_split` does, so that a seed reproduces a published split."""
    from sklearn.model_selection import train_test_split

    unit = _number_units(labels)
    units, aside = unit.max() + 1, math.ceil(share * (unit.max() + 1))
    if aside == units:
        return np.ones(len(unit), dtype=bool)
    strata = None
    if cv.stratify and labels.task.classes and labels.group is None:
        sizes = np.unique(labels.y, return_counts=True)[1]
        # It refuses classes that cannot be on both sides.
        strata = labels.y if sizes.min() > 1 and len(sizes) <= min(aside, units - aside) else None
    drawn = train_test_split(range(units), test_size=aside, random_state=cv.seed, stratify=strata)
    return np.isin(unit, drawn[1])


def _split(
    cv: Validation, labels: Labels, given: np.ndarray | None, gaps: np.ndarray
) -> Iterable[TrainValid]:
    rows = np.arange(len(labels))
    if given is not None:
        return [(rows[given != code], rows[given == code]) for code in np.unique(given[given >= 0])]
    match cv.scheme:
        case "holdout":
            return [_hold_out(labels, cv.share, cv, gaps)]
        case "time":
            return split_forward(cv, labels, gaps)
        case "bootstrap":
            return _bootstrap(cv, labels)
        case "leave_one_out":
            return _leave_one_out(labels)
    try:
        return _split_k_fold(cv, labels)
    except ValueError as error:
        raise UserError(
            f"Cannot make {cv.folds} {cv.scheme} folds of {len(rows):,} rows: {error} "
            "Lower cv.folds, or choose another cv."
        ) from error


def _split_k_fold(cv: Validation, labels: Labels) -> list[TrainValid]:
    rows = np.arange(len(labels))
    strata = labels.y
    if not labels.task.classes:
        strata = np.argsort(np.argsort(labels.y, kind="stable")) * 10 // max(len(rows), 100)
    if cv.scheme in ("kfold", "stratified"):
        fold = _assign_rows(strata if cv.scheme == "stratified" else None, len(rows), cv)
    elif cv.scheme == "stratified_group" and _number_units(labels).max() >= MAX_GROUPS_FOR_SKLEARN:
        fold = _assign_groups(_number_units(labels), strata.astype(np.int64), cv)
    else:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

        kind = GroupKFold if cv.scheme == "group" else StratifiedGroupKFold
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splitter = kind(cv.folds, shuffle=True, random_state=cv.seed)
            return list(splitter.split(rows, strata, labels.group))
    return [(rows[fold != k], rows[fold == k]) for k in range(cv.folds)]


def _assign_rows(strata: np.ndarray | None, count: int, cv: Validation) -> np.ndarray:
    """Return each row's fold under scikit-learn's KFold or StratifiedKFold, shuffled.

    Importing that library would take a third of a short run.
    """
    random, fold = np.random.RandomState(cv.seed), np.empty(count, np.int64)
    turns = np.arange(count) % cv.folds
    if cv.folds > (count if strata is None else np.unique(strata, return_counts=True)[1].max()):
        raise ValueError(
            f"there are more folds than rows{'' if strata is None else ' of any class'}."
        )
    if strata is None:
        fold[random.permutation(count)] = np.sort(turns)
        return fold
    for stratum in strata[np.sort(np.unique(strata, return_index=True)[1])]:
        rows = np.flatnonzero(strata == stratum)
        fold[rows], turns = random.permutation(np.sort(turns[: len(rows)])), turns[len(rows) :]
    return fold


def _assign_groups(unit: np.ndarray, strata: np.ndarray, cv: Validation) -> np.ndarray:
    """Return each row's fold, assigning groups in turn by how much they hold of rare strata."""
    rarity = np.bincount(unit, 1 / np.bincount(strata)[strata]).astype(np.float32)
    tie_break = np.random.default_rng(cv.seed).permutation(len(rarity))
    place = np.argsort(np.lexsort((tie_break, -rarity)))
    # The turns go there and back, or the first fold would always get the larger group.
    turn = place % (2 * cv.folds)
    return np.minimum(turn, 2 * cv.folds - 1 - turn)[unit]


def _number_units(labels: Labels) -> np.ndarray:
    """Number the units that are drawn or left out whole: the groups if any, else the rows."""
    if labels.group is None:
        return np.arange(len(labels))
    return np.unique(labels.group, return_inverse=True)[1]


def _bootstrap(cv: Validation, labels: Labels) -> Iterable[TrainValid]:
    """Yield draws that use each row once, as a second copy would leak its label in fold steps."""
    unit = _number_units(labels)
    random = np.random.default_rng(cv.seed)
    for _ in range(cv.folds):
        drawn = np.isin(unit, random.integers(unit.max() + 1, size=unit.max() + 1))
        yield np.flatnonzero(drawn), np.flatnonzero(~drawn)


def _leave_one_out(labels: Labels) -> Iterable[TrainValid]:
    unit = _number_units(labels)
    if (count := unit.max() + 1) > MAX_FOLDS:
        raise UserError(
            f"cv=leave_one_out would fit each model {count:,} times; the limit is "
            f"{MAX_FOLDS:,}. Use cv=repeated."
        )
    return [(np.flatnonzero(unit != k), np.flatnonzero(unit == k)) for k in range(count)]

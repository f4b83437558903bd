"""Validation schemes: from a plan and the labels to the fold table."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.config.competition import Scheme
from foldstack.core.labels import Labels
from foldstack.errors import UserError

Pair = tuple[np.ndarray, np.ndarray]

ROLES = pl.Enum(["train", "valid", "holdout"])
MOST_LEAVE_ONE_OUT_ROWS = 1_000
# Beyond this scikit-learn, which places groups one by one, takes seconds and then minutes.
MOST_GROUPS_PLACED_SINGLY = 2_000


@dataclass(frozen=True)
class FoldPlan:
    scheme: Scheme
    folds: int = 5
    repeats: int = 1
    seed: int = 0
    share: float = 0.2
    gap: int = 0
    holdout: float = 0
    stratify: bool = True


def fold_table(plan: FoldPlan, labels: Labels, given: np.ndarray | None = None) -> pl.DataFrame:
    """The table of (repeat, fold, row, role). `given` holds the user's fold codes, -1 for none."""
    kept, pieces = np.arange(len(labels)), []
    if plan.holdout:
        kept, held = _cut(labels, plan.holdout, plan)
        kept = _apart(kept, held, labels)
        pieces += [_piece(0, -1, kept, "train"), _piece(0, -1, held, "holdout")]
    for repeat in range(plan.repeats):
        seeded = replace(plan, seed=plan.seed + repeat)
        pairs = _pairs(seeded, labels.take(kept), None if given is None else given[kept])
        for fold, (train, valid) in enumerate(pairs):
            pieces += [
                _piece(repeat, fold, _apart(kept[train], kept[valid], labels), "train"),
                _piece(repeat, fold, kept[valid], "valid"),
            ]
    if not pieces:
        raise UserError("No row is in a validation fold. Give cv.column values of 0 or more.")
    return pl.concat(pieces)


def _apart(train: np.ndarray, valid: np.ndarray, labels: Labels) -> np.ndarray:
    """Without the rows whose group is also validated, as under time folds or the user's own."""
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


def _piece(repeat: int, fold: int, rows: np.ndarray, role: str) -> pl.DataFrame:
    return pl.DataFrame({"row": np.sort(rows).astype(np.int32)}).select(
        pl.lit(repeat, pl.Int16).alias("repeat"),
        pl.lit(fold, pl.Int16).alias("fold"),
        "row",
        pl.lit(role, ROLES).alias("role"),
    )


def _cut(labels: Labels, share: float, plan: FoldPlan) -> Pair:
    """Set a share of the rows aside: the latest if rows have a time, else whole groups if any."""
    rows = np.arange(len(labels))
    if labels.time is not None:
        late = labels.time > np.quantile(labels.time, 1 - share, method="lower")
        late = late if late.any() else labels.time == labels.time.max()
        kept = labels.time < labels.time[late].min() - plan.gap
    else:
        late = _drawn_aside(labels, share, plan)
        kept = ~late
    if not kept.any():
        raise UserError(
            f"Setting aside {share:.0%} of the rows leaves none to train on: there are too few "
            "rows, groups or moments. Lower cv.share, cv.holdout or cv.gap, or choose another cv."
        )
    return rows[kept], rows[late]


def _drawn_aside(labels: Labels, share: float, plan: FoldPlan) -> np.ndarray:
    """scikit-learn's draw, so that a published split can be had again from its seed."""
    from sklearn.model_selection import train_test_split

    unit = _units(labels)
    units, aside = unit.max() + 1, math.ceil(share * (unit.max() + 1))
    if aside == units:
        return np.ones(len(unit), dtype=bool)
    strata = None
    if plan.stratify and labels.task.classes and labels.group is None:
        sizes = np.unique(labels.y, return_counts=True)[1]
        # It refuses classes that cannot be on both sides.
        strata = labels.y if sizes.min() > 1 and len(sizes) <= min(aside, units - aside) else None
    drawn = train_test_split(range(units), test_size=aside, random_state=plan.seed, stratify=strata)
    return np.isin(unit, drawn[1])


def _pairs(plan: FoldPlan, labels: Labels, given: np.ndarray | None) -> Iterable[Pair]:
    rows = np.arange(len(labels))
    if given is not None:
        return [(rows[given != code], rows[given == code]) for code in np.unique(given[given >= 0])]
    match plan.scheme:
        case "holdout":
            return [_cut(labels, plan.share, plan)]
        case "bootstrap":
            return _bootstrap(plan, labels)
        case "leave_one_out":
            return _leave_one_out(labels)
    try:
        return _k_folds(plan, labels)
    except ValueError as error:
        raise UserError(
            f"Cannot make {plan.folds} {plan.scheme} folds of {len(rows):,} rows: {error} "
            "Lower cv.folds, or choose another cv."
        ) from error


def _k_folds(plan: FoldPlan, labels: Labels) -> list[Pair]:
    from sklearn import model_selection

    rows = np.arange(len(labels))
    if plan.scheme == "time" and labels.time is not None:
        # Moments are split rather than rows, so that no moment lies on both sides.
        moments, moment = np.unique(labels.time, return_inverse=True)
        forward = model_selection.TimeSeriesSplit(plan.folds, gap=plan.gap).split(moments)
        return [(rows[moment <= past[-1]], rows[np.isin(moment, now)]) for past, now in forward]
    strata = labels.y
    if not labels.task.classes:
        strata = np.argsort(np.argsort(labels.y, kind="stable")) * 10 // max(len(rows), 100)
    if plan.scheme == "stratified_group" and _units(labels).max() >= MOST_GROUPS_PLACED_SINGLY:
        fold = _dealt(_units(labels), strata.astype(np.int64), plan)
        return [(rows[fold != one], rows[fold == one]) for one in range(plan.folds)]
    splitter = {
        "stratified": model_selection.StratifiedKFold,
        "kfold": model_selection.KFold,
        "group": model_selection.GroupKFold,
        "stratified_group": model_selection.StratifiedGroupKFold,
    }[plan.scheme](plan.folds, shuffle=True, random_state=plan.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(rows, strata, labels.group))


def _dealt(unit: np.ndarray, strata: np.ndarray, plan: FoldPlan) -> np.ndarray:
    """Each row's fold: groups are dealt like cards, sorted by how much they hold of rare strata."""
    rarity = np.bincount(unit, 1 / np.bincount(strata)[strata]).astype(np.float32)
    luck = np.random.default_rng(plan.seed).permutation(len(rarity))
    place = np.argsort(np.lexsort((luck, -rarity)))
    # There and back, or the first fold would always get the larger group.
    turn = place % (2 * plan.folds)
    return np.minimum(turn, 2 * plan.folds - 1 - turn)[unit]


def _units(labels: Labels) -> np.ndarray:
    """What is drawn or left out as one: a group if there are groups, else a row."""
    if labels.group is None:
        return np.arange(len(labels))
    return np.unique(labels.group, return_inverse=True)[1]


def _bootstrap(plan: FoldPlan, labels: Labels) -> Iterable[Pair]:
    """Each draw's rows are used once: a second copy would leak its label in fold steps."""
    unit = _units(labels)
    random = np.random.default_rng(plan.seed)
    for _ in range(plan.folds):
        drawn = np.isin(unit, random.integers(unit.max() + 1, size=unit.max() + 1))
        yield np.flatnonzero(drawn), np.flatnonzero(~drawn)


def _leave_one_out(labels: Labels) -> Iterable[Pair]:
    unit = _units(labels)
    if (count := unit.max() + 1) > MOST_LEAVE_ONE_OUT_ROWS:
        raise UserError(
            f"cv=leave_one_out would fit each model {count:,} times; the limit is "
            f"{MOST_LEAVE_ONE_OUT_ROWS:,}. Use cv=repeated."
        )
    return [(np.flatnonzero(unit != one), np.flatnonzero(unit == one)) for one in range(count)]

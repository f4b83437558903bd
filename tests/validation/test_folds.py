"""Properties of the splits, on seeded random shapes."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.errors import UserError
from foldstack.validation.folds import read_folds
from foldstack.validation.schemes import build_fold_table

BINARY = Task("binary", ("0", "1"))
SEEDS = range(8)


def folds_of(labels, scheme, given=None, refit=False, **keys):
    return read_folds(
        build_fold_table(Validation(scheme=scheme, **keys), labels, given), labels, refit
    )


def random_labels(seed, grouped=False, timed=False):
    random = np.random.default_rng(seed)
    rows = int(random.integers(120, 400))
    group = random.integers(rows // 3, size=rows) if grouped else None
    time = random.integers(30, size=rows) if timed else None
    return Labels(BINARY, (random.random(rows) < 0.3) * 1, None, group, time)


def every_split(folds, labels):
    splits = [*folds.validating, *folds.split_for_stacking(labels).validating]
    return [*splits, *(inner for split in splits for inner in split.stopping_splits)]


@pytest.mark.parametrize("scheme", ["stratified", "kfold", "group", "stratified_group"])
def test_each_repeat_validates_each_row_once_and_the_seed_decides_how(scheme):
    for seed in SEEDS:
        labels, count = random_labels(seed, grouped="group" in scheme), 2 + seed % 4
        folds = folds_of(labels, scheme, folds=count, repeats=2, seed=seed)
        for split in folds.scored:
            assert sorted([*split.train, *split.valid]) == list(range(len(labels)))
        assert set(np.bincount(np.concatenate([s.valid for s in folds.scored]))) == {2}
        assert len({split.key for split in folds.scored}) == 2 * count
        again = folds_of(labels, scheme, folds=count, repeats=2, seed=seed)
        assert again.fingerprint == folds.fingerprint


@pytest.mark.parametrize(
    "scheme",
    ["group", "stratified_group", "holdout", "bootstrap", "leave_one_out", "time", "column"],
)
def test_no_group_crosses_a_fold(scheme):
    for seed in SEEDS[:4]:
        labels = random_labels(seed, grouped=True, timed=scheme == "time")
        given = np.arange(len(labels)) % 4 if scheme == "column" else None
        folds = folds_of(labels, scheme, given, seed=seed, holdout=0.2 * (seed % 2))
        splits = folds.validating if scheme in ("time", "column") else every_split(folds, labels)
        for split in splits:
            assert not set(labels.group[split.train]) & set(labels.group[split.valid])


@pytest.mark.parametrize("scheme", ["stratified", "time", "holdout", "bootstrap"])
def test_no_fold_stops_on_its_own_rows_and_none_sees_the_holdout(scheme):
    for seed in SEEDS:
        labels = random_labels(seed, timed=scheme == "time")
        folds = folds_of(labels, scheme, seed=seed, holdout=0.2, refit=True)
        for split in folds.validating:
            assert split.stopping_splits
            assert not any(set(inner.valid) & set(split.valid) for inner in split.stopping_splits)
        for split in every_split(folds, labels):
            assert not set(split.train) & set(folds.holdout.valid)
        assert [len(split.train) for split in folds.predicting] == [len(labels)]


@pytest.mark.parametrize("scheme", ["time", "holdout"])
def test_training_rows_come_before_validated_ones_by_more_than_the_gap(scheme):
    for seed in SEEDS:
        labels, gap = random_labels(seed, timed=True), seed % 3
        for split in folds_of(labels, scheme, folds=3, gap=gap, holdout=0.15).validating:
            assert labels.time[split.train].max() + gap < labels.time[split.valid].min()


def timed(sizes):
    time = np.repeat(np.arange(len(sizes)), sizes)
    return Labels(Task("regression", loss="l2"), np.arange(len(time), dtype=float), time=time)


def test_forward_folds_of_even_moments_are_scikit_learns():
    for moments, count in ((12, 3), (47, 5), (100, 5)):
        labels = timed([4] * moments)
        ours = folds_of(labels, "time", folds=count).scored
        theirs = TimeSeriesSplit(count).split(range(moments))
        for split, (past, now) in zip(ours, theirs, strict=True):
            assert (set(labels.time[split.train]), set(labels.time[split.valid])) == (
                set(past),
                set(now),
            )


@pytest.mark.parametrize("horizon", [None, 3])
def test_forward_folds_of_a_growing_business_all_have_rows_enough(horizon):
    labels = timed([*np.ceil(1.2 ** np.arange(40)).astype(int), 30, 5])
    folds = folds_of(labels, "time", refit=True, horizon=horizon)
    assert len(folds.scored) >= 3
    for split in folds.scored:
        assert len(split.train) > len(labels) / 12
        assert labels.time[split.train].max() < labels.time[split.valid].min()
    (refit,) = folds.predicting
    assert refit.stopping_splits[-1].key == folds.scored[-1].key
    assert min(len(split.train) for split in refit.stopping_splits) > len(labels) / 2


def test_each_fold_validates_the_horizon_after_the_gap():
    labels = timed([50] * 60)
    folds = folds_of(labels, "time", horizon=4, gap=2)
    assert len(folds.scored) == 5 and labels.time[folds.scored[-1].valid].max() == 59
    for split in folds.scored:
        end = labels.time[split.train].max()
        assert set(labels.time[split.valid]) == set(range(end + 3, end + 7))


@pytest.mark.parametrize("gap", [0, 2])
def test_a_forward_fold_takes_its_rounds_and_weights_from_its_training_rows(gap):
    for seed in SEEDS:
        labels = random_labels(seed, timed=True)
        folds = folds_of(labels, "time", gap=gap)
        stacked = folds.split_for_stacking(labels).scored
        for split, for_stack in zip(folds.scored, stacked, strict=True):
            used = [rows for inner in split.stopping_splits for rows in (inner.train, inner.valid)]
            assert set(np.concatenate([*used, for_stack.train])) <= set(split.train)
            assert set(for_stack.train) == set(split.train) & set(folds.covered)


def test_rows_with_no_time_reach_only_the_refit():
    labels = timed([10] * 20)
    labels.time[::7] = -1
    folds = folds_of(labels, "time", refit=True, holdout=0.1)
    assert all(labels.time[[*s.train, *s.valid]].min() >= 0 for s in folds.validating)
    assert len(folds.predicting[0].train) == len(labels)


def test_stratified_folds_and_holdouts_share_out_a_rare_class():
    labels = Labels(BINARY, (np.arange(500) % 25 == 0) * 1)
    for seed in SEEDS:
        for scheme in ("stratified", "holdout"):
            splits = folds_of(labels, scheme, seed=seed).scored
            assert {(len(s.valid), labels.y[s.valid].sum()) for s in splits} == {(100, 4)}


def test_many_groups_are_still_whole_stratified_and_shuffled():
    random = np.random.default_rng(0)
    labels = Labels(
        BINARY, (random.random(20_000) < 0.02) * 1, None, random.integers(6000, size=20_000)
    )
    folds, other = (folds_of(labels, "stratified_group", seed=seed) for seed in (0, 1))
    assert len(set(zip(labels.group, folds.number, strict=True))) == len(set(labels.group))
    assert np.ptp(np.bincount(folds.number, labels.y)) <= 3
    assert np.ptp(np.bincount(folds.number)) < 40
    assert (folds.number != other.number).mean() > 0.5


def test_rows_that_forward_folds_never_validate_have_no_fold():
    labels = Labels(BINARY, np.arange(12) % 2, time=np.arange(12))
    assert folds_of(labels, "time", folds=3).number.tolist() == np.repeat([-1, 0, 1, 2], 3).tolist()


@pytest.mark.parametrize(
    ("labels", "scheme", "message"),
    [
        (Labels(BINARY, (np.arange(50) == 0) * 1), "stratified", "fewer than two different labels"),
        (Labels(BINARY, np.arange(50) % 2, group=np.arange(50) % 3), "group", "Lower cv.folds"),
        (Labels(BINARY, np.arange(50) % 2, group=np.zeros(50)), "holdout", "none to train on"),
        (Labels(BINARY, np.arange(50) % 2, time=np.zeros(50)), "holdout", "none to train on"),
        (Labels(BINARY, (np.arange(50) < 5) * 1, time=np.arange(50)), "time", "cannot be scored"),
        (Labels(BINARY, np.arange(50) % 2, None, np.zeros(50), np.arange(50)), "time", "cv.group"),
        (Labels(BINARY, np.arange(2000) % 2), "leave_one_out", "the limit is 1,000"),
        (
            Labels(BINARY, np.arange(50) % 2, np.arange(50) // 30, None, np.arange(50)),
            "time",
            "weight above 0",
        ),
    ],
)
def test_folds_that_cannot_work_are_refused(labels, scheme, message):
    with pytest.raises(UserError, match=message):
        folds_of(labels, scheme)

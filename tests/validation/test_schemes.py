"""Whole runs under each validation scheme."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import toy
from foldstack.errors import UserError

FRAME = toy.table().with_columns(
    customer=pl.col("id") % 4, week=pl.col("id") // 10, part=pl.col("id") % 3 - 1
)
SCHEMES = {
    "stratified": [],
    "kfold": [],
    "repeated": [],
    "group": ["cv.group=customer"],
    "stratified_group": ["cv.group=customer"],
    "time": ["cv.time=week"],
    "column": ["cv.column=part"],
    "holdout": [],
    "bootstrap": [],
    "leave_one_out": ["cv.group=customer"],
}


def run(folder, frame, *overrides, test_rows=100, **keys):
    toy.write(folder / "data", frame, test_rows)
    return toy.run(folder, *overrides, threads=1, **keys)


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.slow
def test_a_scheme_scores_the_rows_that_it_validates_and_predicts(tmp_path, scheme, model):
    result = run(tmp_path, FRAME, f"cv={scheme}", "cv.folds=2", *SCHEMES[scheme], model=model)
    assert result.oof["stack"].is_null().equals(result.oof["fold"].is_null())
    assert result.oof["stack"].has_nulls() == (scheme in ("time", "column", "holdout", "bootstrap"))
    scored = result.oof.drop_nulls()
    expected = roc_auc_score(scored["target"], scored["stack"])
    assert result.scores["stack"]["oof"] == pytest.approx(expected)
    assert result.scores["rows_validated"] == scored.height
    assert roc_auc_score(FRAME["target"].tail(100), result.submission["target"]) > 0.75


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["cv=group"], r"Set cv\.group=NAME"),
        (["cv.group=custmer"], "Did you mean customer"),
        (["cv.group=target"], "is the target"),
        (["cv.time=city"], "order in time is unknown"),
        (["cv=kfold", "cv.time=week"], "Add cv=time"),
        (["cv.column=x"], "too many for fold numbers"),
        (["cv=kfold", "cv.gap=2"], r"Set cv\.time"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, FRAME, *overrides)


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
def test_the_holdouts_labels_change_no_prediction_but_its_score(tmp_path, model):
    overrides = ("cv.holdout=0.2", "cv.folds=2", "cv=kfold", "cv.time=week")
    before = run(tmp_path / "a", FRAME, *overrides, model=model)
    held = before.oof.filter(pl.col("fold").is_null())
    assert held["id"].cast(int).to_list() == list(range(240, 300))
    expected = roc_auc_score(held["target"], held["stack"])
    assert before.scores["stack"]["holdout"] == pytest.approx(expected)
    flipped = FRAME.with_columns(pl.col("target") ^ (pl.col("id") >= 240).cast(int))
    after = run(tmp_path / "b", flipped, *overrides, model=model)
    assert after.oof["stack"].equals(before.oof["stack"])
    assert after.scores["stack"]["holdout"] == pytest.approx(1 - expected)


def test_the_newest_rows_reach_the_test_predictions_unless_refit_is_off(tmp_path):
    """A city that opens in the last training weeks is known only to a refit."""
    new = (pl.col("id") >= 250) & (pl.col("id") % 2 == 0)
    frame = toy.table(kind="regression").with_columns(
        in_oslo=new.cast(int), target=pl.col("target") + 10 * new
    )

    def error(*overrides):
        result = run(tmp_path, frame, "cv.time=id", "cv.folds=3", *overrides)
        return (result.submission["target"] - frame["target"].tail(100)).abs().mean()

    assert error() < error("cv.refit=false") - 1


def test_grouping_takes_away_the_score_that_comes_from_knowing_the_customer(tmp_path):
    customer = np.arange(1200) % 30
    label = np.random.default_rng(0).integers(2, size=30)[customer]
    frame = pl.DataFrame(
        {"customer": customer, "phone": [f"n{c}" for c in customer], "target": label}
    )
    keys = {"test_rows": 0, "allow": ["phone", "customer"]}
    assert run(tmp_path, frame, **keys).scores["stack"]["oof"] > 0.9
    assert run(tmp_path, frame, "cv.group=customer", **keys).scores["stack"]["oof"] < 0.75


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
def test_three_positives_in_five_folds_leave_two_folds_unscored(tmp_path, model):
    frame = toy.table(53).with_columns(target=(pl.col("id") < 3).cast(int))
    scores = run(tmp_path, frame, test_rows=0, model=model).scores["stack"]
    assert scores["folds"].count(None) == 2
    assert scores["oof"] is not None


def test_leave_one_out_gives_each_row_its_own_fold(tmp_path):
    result = run(tmp_path, toy.table(17, "regression"), "cv=leave_one_out", test_rows=5)
    assert result.oof["fold"].to_list() == list(range(12))


@pytest.mark.slow
def test_random_labels_with_many_levels_earn_no_score(tmp_path):
    models = {
        "linear": {"_target_": "foldstack.learners.linear.Linear"},
        "lightgbm": {"_target_": "foldstack.learners.lightgbm.LightGBM"},
    }
    scores = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        levels = {f"c{n}": [f"v{v}" for v in random.integers(n, size=1500)] for n in (30, 300, 900)}
        frame = pl.DataFrame({**levels, "target": random.integers(2, size=1500)})
        keys = {"test_rows": 0, "preset": "quick", "models": models}
        scores.append(run(tmp_path / str(seed), frame, **keys).scores["stack"]["oof"])
    assert np.mean(scores) < 0.515


def test_null_undoes_the_competitions_group(tmp_path):
    toy.write(tmp_path / "data")
    grouped = {"cv": {"group": "city", "folds": 2}}
    by_row = toy.run(tmp_path, "cv.group=null", competition=grouped)
    assert by_row.scores["fingerprint"] == toy.run(tmp_path, "cv.folds=2").scores["fingerprint"]


@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_labels_after_a_forward_fold_change_none_of_its_predictions(tmp_path, metric):
    frame = toy.table(600).with_columns(week=pl.col("id") // 10)
    keys = {"test_rows": 0, "preset": "quick", "metric": metric, "cv": {"time": "week", "folds": 3}}
    before = run(tmp_path / "a", frame, **keys)
    is_later = before.oof["fold"].fill_null(0) == 2
    flipped = frame.with_columns(pl.col("target") ^ is_later.cast(int))
    after = run(tmp_path / "b", flipped, **keys)
    # The last fold's own labels are among those changed, so its values must stay too.
    assert after.oof.drop("target").equals(before.oof.drop("target"))
    assert after.scores["stack"]["folds"][:2] == before.scores["stack"]["folds"][:2]
    assert after.scores["stack"]["folds"][2] < before.scores["stack"]["folds"][2] - 0.3


def test_inferred_folds_are_explained_repeated_and_declined(tmp_path, cli):
    toy.write(tmp_path / "data", FRAME)
    status, printed, _ = cli("competition=custom", "data_dir=data", "model=linear", "run=first")
    assert status == 0 and "the test rows are later by week, with a horizon of 10" in printed
    runs = tmp_path / "submissions" / "custom"

    def read_folds(name, *overrides):
        assert not overrides or cli(*overrides, f"run={name}")[0] == 0
        return pl.read_parquet(runs / name / "oof.parquet")["fold"]

    assert read_folds("first").to_list() == [None] * 100 + [0] * 100 + [1] * 100
    config, recorded = (runs / "first" / name for name in ("config.yaml", "competition.yaml"))
    assert read_folds("again", f"config={config}", "test=false").equals(read_folds("first"))
    edited = (f"competition={recorded}", "model=linear")
    assert read_folds("edited", *edited, "test=false").equals(read_folds("first"))
    assert set(read_folds("declined", *edited, "cv=stratified")) == set(range(5))


def test_a_side_tables_key_that_is_new_in_the_test_file_groups_the_folds_and_still_joins(tmp_path):
    owners = toy.table(100).rename({"id": "owner"}).with_columns(pl.col("owner") * 37 % 1009)
    frame = owners.select("owner", "target")[np.arange(400) // 4].with_row_index("id")
    toy.write(tmp_path / "data", frame.with_columns(toy.table(seed=1)["noise"]))
    owners.select("owner", "x", "z").write_csv(tmp_path / "data" / "owners.csv")
    tables = {"owners": {"file": "owners.csv", "key": "owner", "lookup": True}}
    result = toy.run(tmp_path, competition={"tables": tables}, threads=1)
    assert result.oof.with_columns(frame["owner"].head(300)).n_unique(["owner", "fold"]) == 75
    assert roc_auc_score(frame["target"].tail(100), result.submission["target"]) > 0.75

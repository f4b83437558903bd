"""Whole runs: what is submitted for each task, and the YAML that a run saves."""

import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn import metrics

import foldstack
import toy
from foldstack.errors import UserError

QUICK = {"threads": 1, "cv": {"folds": 2}}


def submitted(result):
    return pl.read_csv(result.folder / "submission.csv", infer_schema=False)


def test_ids_come_back_as_typed_in_the_samples_order_with_probabilities(tmp_path):
    frame = toy.table().with_columns(pl.col("id").cast(pl.String))
    frame = frame.with_columns(
        frame["id"].scatter([396, 397, 398, 399], ["007", "07", "1e5", "NA"])
    )
    data = toy.write(tmp_path / "data", frame)
    plain = submitted(toy.run(tmp_path, **QUICK))
    assert plain["id"].equals(frame["id"].tail(100))
    frame.tail(100).reverse().select(ID="id", Chance=0).write_csv(data / "sample.csv")
    assert submitted(toy.run(tmp_path, **QUICK)).equals(
        plain.reverse().rename({"id": "ID", "target": "Chance"})
    )
    assert metrics.roc_auc_score(frame["target"].tail(100), plain["target"].cast(float)) > 0.85


def test_each_class_fills_the_sample_column_named_after_it(tmp_path):
    frame = toy.table(kind="multiclass")
    data = toy.write(tmp_path / "data", frame)
    frame.tail(100).select("id", top=0, low=0, middle=1).write_csv(data / "sample.csv")
    chances = toy.run(tmp_path, **QUICK).submission.drop("id")
    called = np.array(chances.columns)[chances.to_numpy().argmax(axis=1)]
    assert chances.columns == ["top", "low", "middle"]
    assert metrics.accuracy_score(frame["target"].tail(100), called) > 0.55


@pytest.mark.parametrize(
    ("kind", "metric", "spelt"),
    [
        ("binary", "f1", {0: "false", 1: "true"}),
        ("multiclass", "accuracy", {"low": "低", "middle": "中", "top": "高"}),
        ("multiclass", "quadratic_kappa", {"low": "-1", "middle": "3", "top": "10"}),
    ],
)
def test_a_metric_on_labels_submits_them_as_the_training_file_spells_them(
    tmp_path, kind, metric, spelt
):
    frame = toy.table(kind=kind).with_columns(pl.col("target").replace_strict(spelt))
    toy.write(tmp_path / "data", frame)
    called = submitted(toy.run(tmp_path, metric=metric, **QUICK))["target"]
    assert set(called) == set(spelt.values())
    assert (called == frame["target"].tail(100)).mean() > 0.55


def test_the_metric_picks_the_loss_and_the_scale(tmp_path):
    """With nothing to learn from, the best guess is the mean, median or geometric mean."""
    y = np.random.default_rng(0).lognormal(3, 1.2, 900)
    toy.write(tmp_path / "data", toy.table(900).select("id", "city", target=y))
    y = y[:800]
    best = {"rmse": y.mean(), "mae": np.median(y), "rmsle": np.expm1(np.log1p(y).mean())}
    for metric, guess in best.items():
        result = toy.run(tmp_path, metric=metric, model="lightgbm", **QUICK)
        assert result.submission["target"].mean() == pytest.approx(guess, rel=0.12)


def test_weights_reach_training_and_the_score_but_are_no_feature(tmp_path):
    frame = toy.table().with_columns(w=1 + 9 * pl.col("target"))
    toy.write(tmp_path / "data", frame)
    result = toy.run(tmp_path, weight="w", metric="logloss", **QUICK)
    oof = result.oof
    expected = metrics.log_loss(oof["target"], oof["stack"], sample_weight=frame["w"].head(300))
    assert result.scores["stack"]["oof"] == pytest.approx(expected, rel=1e-5)
    assert oof["stack"].mean() > oof["target"].mean() + 0.1
    assert metrics.roc_auc_score(oof["target"], oof["stack"]) < 0.98


def test_an_own_metric_is_used_and_a_broken_one_is_refused_before_training(tmp_path):
    toy.write(tmp_path / "data")
    own = {"higher_is_better": False, "reads": "probabilities"}
    with pytest.raises(UserError, match="f1_score failed on trial probabilities"):
        toy.run(tmp_path, metric={"_target_": "sklearn.metrics.f1_score", **own}, **QUICK)
    assert not list(tmp_path.glob("out/models/*/*"))
    result = toy.run(
        tmp_path, metric={"_target_": "sklearn.metrics.brier_score_loss", **own}, **QUICK
    )
    expected = ((result.oof["target"] - result.oof["stack"]) ** 2).mean()
    assert result.scores["stack"]["oof"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
def test_a_class_seen_once_still_has_its_column(tmp_path, model):
    frame = toy.table(200, "multiclass")
    toy.write(tmp_path / "data", frame.with_columns(frame["target"].scatter(5, "lone")), 20)
    result = toy.run(tmp_path, model=model, **QUICK)
    assert result.submission.columns == ["id", "lone", "low", "middle", "top"]
    np.testing.assert_allclose(result.submission.drop("id").sum_horizontal(), 1, atol=1e-5)
    assert np.isfinite(result.scores["stack"]["oof"])


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
def test_punctuation_in_names_changes_nothing_and_is_escaped_in_the_report(tmp_path, model):
    names = {"x": "a<b>c", "z": 'x[0], {"y": 1}', "noise": "a b", "city": "a_b", "id": "编号 (1)"}
    toy.write(tmp_path / "data", toy.table().rename(names))
    result = toy.run(tmp_path, model=model, id=[names["id"]], **QUICK)
    assert result.scores["stack"]["oof"] > 0.8
    assert result.submission.columns == [names["id"], "target"]
    assert "a<b>c" not in (result.folder / "report.html").read_text(encoding="utf-8")


def test_the_parts_of_a_compound_id_are_features_too(tmp_path):
    days = pl.date_range(date(2020, 1, 1), date(2020, 4, 9), eager=True).alias("day")
    frame = days.to_frame().join(pl.DataFrame({"store": list("abcd")}), how="cross")
    sales = 5 * (pl.col("store") == "b") + pl.Series(np.random.default_rng(0).normal(size=400))
    data = toy.write(tmp_path / "data", frame.with_columns(target=sales))
    frame.tail(100).with_columns(sales=0).write_csv(data / "sample.csv")
    result = toy.run(tmp_path, "cv.time=day", **QUICK)
    by_store = dict(result.submission.group_by("store").agg(pl.mean("sales")).rows())
    assert by_store["b"] - by_store["a"] > 3
    again = toy.run(tmp_path, competition=result.folder / "competition.yaml", threads=1)
    assert again.submission.equals(result.submission)
    predicted = toy.run(tmp_path, step="predict", test="test.csv", threads=1)
    assert predicted.submission.equals(result.submission)


def test_the_saved_yaml_gives_the_same_run_and_can_be_edited(tmp_path):
    frame = toy.table().with_columns(
        week=pl.col("id") // 20, blank=pl.when(pl.col("id") > 350).then(pl.lit("late"))
    )
    toy.write(tmp_path / "data", frame)
    first = toy.run(tmp_path, **QUICK)
    copy = shutil.copy(first.folder / "competition.yaml", tmp_path / "mine.yaml")
    keys = {"output_dir": tmp_path / "again", "model": "linear", "threads": 1}
    assert submitted(foldstack.run(copy, **keys)).equals(submitted(first))

    saved = yaml.safe_load(copy.read_text(encoding="utf-8"))
    assert (saved["target"], saved["metric"], saved["types"]["city"]) == ("target", "auc", "text")
    saved |= {"metric": "accuracy", "exclude": ["x"]}
    saved["cv"] |= {"scheme": "time", "time": "week"}
    copy.write_text(yaml.safe_dump(saved), encoding="utf-8")
    edited = foldstack.run(copy, **keys)
    assert set(submitted(edited)["target"]) == {"0", "1"}
    decided = yaml.safe_load((edited.folder / "competition.yaml").read_text(encoding="utf-8"))
    assert decided["cv"]["refit"]


def test_with_no_test_file_there_are_oof_results_alone(tmp_path):
    toy.write(tmp_path / "data", test_rows=0)
    result = toy.run(tmp_path, **QUICK)
    assert result.oof.height == 400
    assert not (result.folder / "submission.csv").exists()


def test_a_sample_of_other_ids_is_refused_before_training(tmp_path, real_data):
    keys = {"competition": "home_credit", "data_dir": real_data / "home_credit/unlinked_1500"}
    with pytest.raises(UserError, match=r"ids of sample_submission\.csv are not those of"):
        toy.run(tmp_path, **keys)
    assert not list(tmp_path.glob("out/models/*/*"))


@pytest.mark.parametrize(
    ("folder", "keys", "target", "ids", "metric"),
    [
        ("amazon_access", {}, "ACTION", ("id",), "auc"),
        ("give_me_credit", {}, "SeriousDlqin2yrs", ("Unnamed: 0",), "auc"),
        ("otto", {}, "target", ("id",), "logloss"),
        ("california", {"target": "median_house_value"}, "median_house_value", (), "rmse"),
        ("loan_default/xls_named_csv", {}, "isDefault", ("id",), "auc"),
    ],
)
def test_real_downloads_need_no_settings(
    decide, tmp_path, real_data, folder, keys, target, ids, metric
):
    (tmp_path / "data").symlink_to(real_data / folder)
    found = decide({}, **keys).competition
    assert (found.target, found.id, found.metric) == (target, ids, metric)


@pytest.mark.slow
def test_without_that_sample_it_runs_and_says_how_few_child_rows_joined(tmp_path, real_data):
    (tmp_path / "data").mkdir()
    for file in (real_data / "home_credit/unlinked_1500").iterdir():
        if file.name != "sample_submission.csv":
            (tmp_path / "data" / file.name).write_bytes(file.read_bytes())
    result = toy.run(tmp_path, competition="home_credit", **QUICK)
    assert result.submission.shape == (1500, 2)
    assert any("1,500 rows of bureau.csv" in note for note in result.scores["notes"])

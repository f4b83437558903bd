"""Extra rows and pseudo-labels are trained on, never validated, and leak no label."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

import foldstack
import toy
from foldstack.config.extra_rows import PseudoOptions
from foldstack.core.labels import Labels, Task
from foldstack.errors import UserError
from foldstack.features import extra_rows
from foldstack.validation.extra_rows import ExtraRows, PseudoLabels, Teacher
from foldstack.validation.folds import Split

SKLEARN = "foldstack.learners.sklearn.Estimator"
LEAST_SQUARES = {
    "_target_": SKLEARN,
    "estimator": "sklearn.linear_model.LinearRegression",
    "view": "raw",
}
NUMBERS = ["x", "z", "noise"]
ROWS = 90


def make_rows(rows=ROWS, seed=0, kind="regression"):
    frame = toy.table(rows, kind, seed)
    return frame.with_columns(part=pl.col("id") % 3, shop=pl.col("id") // 3, day=pl.col("id"))


def run(folder, train, competition="custom", *overrides, **keys):
    test = make_rows(40, 9).drop("target").with_columns(pl.col("id", "day", "shop") + 1000)
    usual = {"train": train, "test": test, "target": "target", "output_dir": folder, "threads": 1}
    usual |= {"cv": {"column": "part"}, "include": NUMBERS, "model": LEAST_SQUARES}
    return foldstack.run(competition, *overrides, **usual | keys)


def predict_oof(folder, train, **keys):
    return run(folder, train, step="train", **keys).oof["model"].to_numpy()


def shift_label(frame, chosen):
    return frame.with_columns(target=pl.col("target") + 3 * chosen)


def fit_least_squares(frame, weight=None):
    return LinearRegression().fit(frame[NUMBERS].to_numpy(), frame["target"].to_numpy(), weight)


@pytest.mark.slow
def test_each_fold_trains_on_the_extra_rows_and_the_run_stacks_with_a_plain_one(tmp_path):
    train, extra = make_rows(), shift_label(make_rows(50, 1), 1).drop("id", "part")
    plain = run(tmp_path, train, run="plain")
    more = run(tmp_path, train, run="more", extra_train=extra, extra={"weight": 0.5})
    for fold in range(3):
        rows = pl.concat([train.filter(pl.col("part") != fold), extra], how="diagonal")
        model = fit_least_squares(rows, np.repeat([1, 0.5], [60, 50]))
        expected = model.predict(train.filter(part=fold)[NUMBERS].to_numpy())
        np.testing.assert_allclose(more.oof.filter(fold=fold)["model"], expected, rtol=1e-5)
    assert more.oof["id", "fold"].equals(plain.oof["id", "fold"])
    assert more.scores["fingerprint"] == plain.scores["fingerprint"]
    stacked = run(tmp_path, train, step="stack", stack={"runs": ["plain", "more"]})
    assert list(stacked.scores["models"]) == ["plain/model", "more/model"]


@pytest.mark.slow
def test_each_fold_trains_on_the_test_rows_as_its_own_model_labels_them(tmp_path):
    train, test = make_rows(), make_rows(40, 9)
    first = run(tmp_path, train, run="first", include=["x"])
    second = run(tmp_path, train, pseudo_labels="first")
    for fold in range(3):
        own = train.filter(pl.col("part") != fold)
        teacher = LinearRegression().fit(own[["x"]].to_numpy(), own["target"].to_numpy())
        labelled = test.with_columns(target=teacher.predict(test[["x"]].to_numpy()))
        expected = fit_least_squares(pl.concat([own, labelled]))
        expected = expected.predict(train.filter(part=fold)[NUMBERS].to_numpy())
        np.testing.assert_allclose(second.oof.filter(fold=fold)["model"], expected, rtol=1e-5)
    assert second.scores["fingerprint"] == first.scores["fingerprint"]


def keep_every_copy(frame, table, features):
    return np.zeros(frame.height, dtype=bool)


def select_every_row(extra, split):
    return np.arange(len(extra.labels) - extra.count, len(extra.labels))


def copy_rows(train):
    """The training rows among others, as an original has them: no id, and other spellings."""
    rows = pl.concat([make_rows(30, 1), train], how="diagonal")
    return rows.select(
        "target", "z", pl.col("city").str.to_uppercase(), X=pl.col("x").cast(pl.Float32)
    )


def move_rows(train):
    """Other rows with the training rows' groups, times and labels."""
    return train.drop("id").with_columns(pl.col("x") + 0.01, pl.col("z").round(1))


LEAKS = {
    "copy": ({"column": "part"}, copy_rows, extra_rows, "_find_copies", keep_every_copy),
    "group": (
        {"column": "part", "group": "part2"},
        move_rows,
        ExtraRows,
        "select",
        select_every_row,
    ),
    "time": ({"time": "day", "folds": 3}, move_rows, ExtraRows, "select", select_every_row),
}


@pytest.mark.parametrize("use", ["rows", pytest.param("priors", marks=pytest.mark.slow)])
@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.slow
def test_a_label_changes_no_prediction_of_its_row_through_the_extra_file(
    tmp_path, monkeypatch, leak, use
):
    """Under time folds, every later row changes too. Without its guard, each case leaks."""
    cv, make_extra, *guard = LEAKS[leak]
    train = make_rows().with_columns(pl.col("z").round(1), part2=pl.col("id") % 9)
    row = 80
    is_later = (pl.col("id") > row) & (leak == "time")
    changed = shift_label(train, (pl.col("id") == row) | is_later)
    changed = changed.with_columns(x=pl.col("x") + is_later)

    def predict_both(folder):
        keys = {"cv": cv, "extra": {"use": use}, "test": False}
        return [
            predict_oof(folder, each, extra_train=make_extra(each), **keys)[row]
            for each in (train, changed)
        ]

    before, after = predict_both(tmp_path / "guarded")
    assert before == pytest.approx(after, abs=1e-5)
    monkeypatch.setattr(*guard)
    before, after = predict_both(tmp_path / "unguarded")
    assert abs(before - after) > 1e-3


@pytest.mark.parametrize(
    "cv",
    [{"column": "part"}, pytest.param({"time": "day", "folds": 3}, marks=pytest.mark.slow)],
    ids=str,
)
@pytest.mark.slow
def test_a_label_changes_no_prediction_of_its_row_through_pseudo_labels(tmp_path, monkeypatch, cv):
    """The first run stacks two models, whose weights every label shapes."""
    train, row = make_rows(), 80
    changed = shift_label(train, pl.col("id") >= row if "time" in cv else pl.col("id") == row)
    shrunk = {"_target_": "foldstack.learners.linear.Linear", "params": {"C": 0.05}}
    models = {"model": None, "models": {"line": LEAST_SQUARES, "shrunk": shrunk}}
    for name, each in {"before": train, "after": changed}.items():
        run(tmp_path, each, run=name, cv=cv, stack={"method": "meta"}, **models)

    def predict_both(**keys):
        return [
            predict_oof(tmp_path, each, pseudo_labels=name, cv=cv, **keys)[row]
            for name, each in {"before": train, "after": changed}.items()
        ]

    before, after = predict_both()
    assert before == pytest.approx(after, abs=1e-5)
    monkeypatch.setattr(PseudoLabels, "find_teachers", lambda self, *_: self.teachers)
    before, after = predict_both(seed=1)
    assert abs(before - after) > 1e-3


def test_pseudo_labels_weigh_each_class_by_its_probability():
    shares = np.tile([0.7, 0.29, 0.01], (4000, 1))
    labels = Labels(Task("multiclass", ("a", "b", "c")), np.arange(6) % 3)
    split = Split("fold 0", np.arange(3), np.arange(3, 6))

    def draw(**options):
        return PseudoLabels((Teacher(split, shares),), PseudoOptions(**options)).draw(split, labels)

    rows, drawn = draw(weight=2)
    assert np.bincount(drawn.y, drawn.weight) / 8000 == pytest.approx(shares[0], abs=0.001)
    assert len(rows) < 2.5 * len(shares)
    assert draw(confidence=0.7)[1].y.tolist() == [0] * 4000
    assert len(draw(confidence=0.8)[0]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_run_with_every_kind_of_rows_repeats_and_predicts_again(tmp_path, kind):
    """The extra file has a level that training lacks, and the words of a text are details."""

    def make_table(rows, seed):
        words = np.random.default_rng(seed).choice([*"abcdefghijklmnopqrst"], (rows, 8))
        notes = [" ".join(4 * word for word in row) for row in words]
        return toy.table(rows, kind, seed).with_columns(note=pl.Series(notes))

    folder = toy.write(tmp_path / "data", make_table(500, 0))
    make_table(300, 1).with_columns(pl.col("city").replace("Graz", "Oslo")).write_csv(
        tmp_path / "a.csv"
    )
    boosters = ["lightgbm.LightGBM", "xgboost.XGBoost", "catboost.CatBoost"]
    names = [*boosters, "linear.Linear", "mlp.MLP"]
    rounds = {"rounds": {"fold 0": 5, "fold 1": 5}}
    models = {n.split(".")[0]: {"_target_": f"foldstack.learners.{n}", **rounds} for n in names}
    counts = {"_target_": "foldstack.fold_steps.encoding.Count", "with_test": True}
    toy.run(tmp_path, "cv.folds=2", run="first")
    keys = {
        "extra_train": str(tmp_path / "a.csv"),
        "extra": {"use": "both"},
        "pseudo_labels": "first",
        "cv": {"folds": 2},
        "threads": 1,
    }
    result = toy.run(
        tmp_path,
        competition={"fold_steps": {"counts": counts}},
        model=None,
        models=models,
        run="all",
        **keys,
    )
    assert list(result.scores["models"]) == list(models)
    again = foldstack.run(None, f"config={result.folder}", output_dir=tmp_path / "out", threads=1)
    assert [name for name, model in again.scores["models"].items() if not model["cached"]] == []
    (tmp_path / "a.csv").unlink()
    predicted = toy.run(tmp_path, step="predict", run="all", test=str(folder / "test.csv"))
    assert again.submission.equals(result.submission)
    assert predicted.submission.equals(result.submission)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"cv": {"seed": 1}}, {}, "other rows, labels or folds"),
        ({"cv": {"column": "part", "refit": True}}, {}, "Repeat it with cv.refit=false"),
        ({}, {"test": False}, "there are none. Set test"),
        ({}, {"pseudo_labels": "first/modle"}, "has no model modle. Did you mean model"),
        ({}, {"pseudo": {"confidence": 0.9}}, "needs probabilities"),
    ],
)
def test_a_run_that_cannot_give_honest_pseudo_labels_is_refused(tmp_path, first, second, message):
    run(tmp_path, make_rows(), run="first", **first)
    second = {"pseudo_labels": "first", **second}
    with pytest.raises(UserError, match=message):
        run(tmp_path, make_rows(), **second)


@pytest.mark.slow
def test_a_stack_of_runs_that_numbered_the_folds_otherwise_gives_no_pseudo_labels(tmp_path):
    train = make_rows()
    run(tmp_path, train, run="first")
    run(tmp_path, train.with_columns((pl.col("part") + 1) % 3), run="turned")
    run(tmp_path, train, run="both", step="stack", stack={"runs": ["first", "turned"]})
    run(tmp_path, train, pseudo_labels="both/first/model")
    with pytest.raises(UserError, match="other rows, labels or folds"):
        run(tmp_path, train, pseudo_labels="both")


@pytest.mark.slow
def test_a_sweeps_trials_have_the_rows_that_a_plain_run_has(tmp_path):
    train, counts = make_rows(), {"_target_": "foldstack.fold_steps.encoding.Count"}
    run(tmp_path, train, run="first", seeds=2)
    keys = {"extra_train": make_rows(50, 1), "pseudo_labels": "first", "model": "linear"}
    keys |= {"include": [*NUMBERS, "city"]}
    competition = {"fold_steps": {"counts": counts | {"with_test": True}}}
    run(tmp_path, train, competition, "sweep.trials=1", sweep="random", **keys)
    assert run(tmp_path, train, competition, **keys).scores["models"]["linear"]["cached"]


@pytest.mark.slow
def test_under_time_folds_pseudo_labels_change_the_submission_and_no_oof_value(tmp_path):
    keys = {"cv": {"time": "day", "folds": 3}, "model": "lightgbm"}
    first = run(tmp_path, make_rows(400), run="first", **keys)
    second = run(tmp_path, make_rows(400), pseudo_labels="first", **keys)
    assert second.oof.equals(first.oof)
    assert not second.submission.equals(first.submission)

"""An `extra_train` file is read as it was downloaded, and held to the training file's columns."""

import numpy as np
import polars as pl
import pytest

import foldstack
import toy
from foldstack.commands import stages
from foldstack.errors import UserError

TRAIN = toy.table(200).with_columns(pl.col("x").abs() + 1)
TIDY = toy.table(100, seed=1).with_columns(pl.col("x").abs() + 1)


class Built(Exception):
    """Stops a run once its data set is built, since nothing here needs a model."""


@pytest.fixture
def build(tmp_path, monkeypatch):
    real, built = stages.build_dataset, []

    def stop(*arguments):
        built.append(real(*arguments))
        raise Built

    def call(frame, *overrides, train=TRAIN):
        frame.write_csv(tmp_path / "original.csv")
        keys = {"train": train, "target": "target", "model": "linear", "output_dir": tmp_path}
        with pytest.raises(Built):
            foldstack.run("custom", f"extra_train={tmp_path}/original.csv", *overrides, **keys)
        extra = built[-1].extra
        columns = [column.name for column in extra.matrix.columns]
        rows = pl.DataFrame(extra.matrix.loaded.values, columns)
        return rows.with_columns(y=extra.labels.y[len(train) :])

    monkeypatch.setattr(stages, "build_dataset", stop)
    return call


def test_a_file_as_downloaded_gives_the_rows_of_a_tidy_one(build, capsys):
    tidy = build(TIDY)
    assert tidy["y"].equals(TIDY["target"], check_names=False)
    np.testing.assert_allclose(tidy["x"], TIDY["x"], rtol=1e-6)
    untidy = TIDY.select(
        pl.col("city").str.to_uppercase().replace("LYON", "Lugdunum").alias("City"),
        pl.col("target").replace_strict({0: "No", 1: "Yes"}).alias("Class"),
        pl.col("z").alias("Z."),
        pl.lit("unread").alias("source"),
        "x",
    )
    unlabelled = untidy.head(2).with_columns(Class=None)
    keys = ["extra.columns={Class:target}", "extra.values.city={Lugdunum:Lyon}"]
    rows = build(pl.concat([untidy, unlabelled], how="vertical_relaxed"), *keys)
    assert rows.drop("noise").equals(tidy.drop("noise"))
    assert rows["noise"].is_nan().all()
    printed = " ".join(capsys.readouterr().out.split())
    assert "without 2 that have no usable label" in printed
    assert "lacks noise" in printed
    assert "also has source" in printed


def test_a_class_that_the_competition_left_out_is_dropped(build):
    extra = TIDY.with_columns(target=pl.col("id") % 3)
    assert build(extra)["y"].to_list() == [y for y in extra["target"] if y < 2]


AMOUNTS = TRAIN.with_columns(target=pl.col("x") * 1000 + pl.col("id"))
WORDS = pl.col("target").replace_strict({0: "Absence", 1: "Presence"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "train", "message", "remedy"),
    [
        (
            TIDY.rename({"target": "Class"}),
            TRAIN,
            "lacks the target",
            "extra.columns={Class:target}",
        ),
        (
            TIDY.with_columns(WORDS),
            TRAIN,
            "has the labels Absence, Presence",
            "extra.values.target={Absence:0,Presence:1}",
        ),
        (TIDY.with_columns(pl.col("x") * 100), TRAIN, "x is on another scale", "extra.drop=x"),
        (
            TIDY.with_columns(pl.col("city").str.head(1)),
            TRAIN,
            "city has other levels",
            "extra.values.city={L:Lyon,P:Porto,G:Graz,T:Turku}",
        ),
        (TIDY.with_columns(x=pl.lit("high")), TRAIN, "which is not a number", "extra.drop=x"),
        (TIDY.with_columns(target="x"), AMOUNTS, "target is on another scale", "allow=target"),
        (
            TRAIN.drop("id"),
            TRAIN,
            "Every row of .* copies a training row",
            "extra.keep_copies=true",
        ),
    ],
    ids=["target", "labels", "unit", "levels", "type", "target's unit", "copies"],
)
def test_a_file_that_means_something_else_is_refused_with_a_remedy_that_works(
    build, extra, train, message, remedy
):
    with pytest.raises(UserError, match=message) as refusal:
        build(extra, train=train)
    assert remedy.partition("=")[0].split(".")[-1] in str(refusal.value)
    assert build(extra, remedy, train=train).height == extra.height


def test_time_folds_refuse_a_file_with_no_times(build):
    with pytest.raises(UserError, match="lacks day, which says which folds"):
        build(TIDY, "cv.time=day", train=TRAIN.with_columns(day="id"))


def test_labelled_test_rows_are_refused_since_a_models_labels_would_leak(build, tmp_path):
    TIDY.drop("target").write_csv(tmp_path / "test.csv")
    with pytest.raises(UserError, match="set pseudo_labels=RUN instead"):
        build(TIDY, f"test={tmp_path}/test.csv")

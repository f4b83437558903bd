import csv
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import toy
from foldstack import UserError

ROWS, TEST_ROWS = 400, 100
TRAIN_ROWS = ROWS - TEST_ROWS
FORMULA = "=cmd|' /C calc'!A0"
STEPS = {
    "encoded": {
        "_target_": "foldstack.fold_steps.target_encoding.TargetEncoding",
        "columns": ["city"],
    },
    "prices": {
        "_target_": "foldstack.fold_steps.label_statistics.LabelStatistics",
        "groups": ["city"],
    },
}


def export(folder, rows, form="parquet", steps=None, **keys):
    toy.write(folder / "data", rows, TEST_ROWS)
    keys["competition"] = {"fold_steps": steps or {}}
    return toy.run(folder, step="features", export=form, threads=1, **keys).folder


def read(run, name="tree"):
    return pl.read_parquet(run / f"data_for_{name}.parquet")


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    row, folder = pl.col("id"), tmp_path_factory.mktemp("export")
    rows = toy.table(ROWS).with_columns(
        city=pl.when(row == ROWS - 1).then(pl.lit("Oslo")).when(row % 9 > 0).then("city"),
        z=pl.when(row % 7 > 0).then("z"),
        code=10**15 + row % 50,
        day=pl.lit(date(2024, 1, 1)) + pl.duration(days=row % 30),
        fold=pl.col("noise").abs(),
        **{"@note": pl.when(row % 2 == 0).then(pl.lit(FORMULA)).otherwise(pl.lit("好"))},
    )
    return folder, rows, export(folder, rows)


def test_the_tree_table_has_the_files_values_and_the_folds_of_a_run(untidy):
    folder, rows, run = untidy
    table, same = read(run), ["x", "z", "city", "code", "@note"]
    assert table.columns[:4] == ["id", "is_test", "fold", "target"]
    assert_frame_equal(table[same], rows[same])
    assert table["day"].cast(pl.Date).equals(rows["day"])
    assert table["fold_"].to_list() == rows["fold"].to_list()
    assert table["is_test"].to_list() == [False] * TRAIN_ROWS + [True] * TEST_ROWS
    assert table["id"].cast(int).to_list() == list(range(ROWS))
    assert table[TRAIN_ROWS:].select(pl.col("target", "fold").count()).row(0) == (0, 0)
    oof = toy.run(folder, threads=1).oof
    assert_frame_equal(table[:TRAIN_ROWS]["fold", "target"], oof["fold", "target"])


def test_the_linear_table_is_filled_scaled_and_one_hot(untidy):
    _, rows, run = untidy
    table = read(run, "lr")
    assert_frame_equal(table[:, :4], read(run)[:, :4])
    for city in toy.CITIES:
        assert table[f"city_{city}"].to_list() == rows["city"].eq_missing(city).to_list()
    assert table["z_missing"].to_list() == rows["z"].is_null().to_list()
    assert "city_Oslo" not in table
    values = table[:, 4:].to_numpy()
    assert np.abs(values).max() < 3
    assert table["code"].rank().equals(rows["code"].rank())
    assert table["z"].filter(rows["z"].is_null()).to_list() == [0] * rows["z"].null_count()
    assert table["x"][:TRAIN_ROWS].median() == pytest.approx(0, abs=0.02)
    assert table["x"].std() == pytest.approx(1, abs=0.3)


def test_no_cell_of_a_csv_is_a_formula_and_the_run_repeats(untidy, cli):
    folder, _, parquet = untidy
    keys = f"config={parquet / 'config.yaml'}", f"output_dir={folder / 'out'}"
    assert cli(*keys, "export=csv", "run=again")[0] == 0
    run = parquet.with_name("again")
    for name in ("tree", "lr"):
        with (run / f"data_for_{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
        assert (f"'{FORMULA}" if name == "tree" else f"'@note_{FORMULA}") in cells
    assert_frame_equal(pl.read_csv(run / "data_for_tree.csv")["x", "z"], read(parquet)["x", "z"])


@pytest.mark.parametrize("keys", [{}, {"export_fold": 1}, {"cv": {"holdout": 0.2}}])
def test_a_label_reaches_neither_its_own_row_nor_any_if_it_is_held_out(tmp_path, keys):
    rows = toy.table(ROWS, "regression")
    before = export(tmp_path, rows, steps=STEPS, **keys)
    fold = read(before)["fold"][:TRAIN_ROWS]
    row = (fold.is_null() if "cv" in keys else fold == 1).arg_true()[0]
    rows[row, "target"] += 2
    after = export(tmp_path, rows, steps=STEPS, **keys)
    if keys:
        for name in ("tree", "lr"):
            assert_frame_equal(*(read(run, name).drop("target") for run in (before, after)))
    else:
        old, new = (read(run).drop("target") for run in (before, after))
        assert_frame_equal(old[row], new[row])
        assert not old.equals(new)
        means = dict(rows[:TRAIN_ROWS].group_by("city").agg(pl.mean("target")).rows())
        test = new[TRAIN_ROWS:]
        expected = [means[city] for city in test["city"]]
        np.testing.assert_allclose(test["label_mean_by_city"], expected, rtol=1e-5)


def test_steps_that_learn_from_test_and_extra_rows_do_so_here_too(tmp_path):
    rows, extra = toy.table(ROWS), toy.table(200, seed=1).with_columns(pl.col("id") + ROWS)
    count = {"_target_": "foldstack.fold_steps.encoding.Count", "columns": ["city"]}
    steps = {"counts": count | {"with_test": True}}
    table = read(export(tmp_path, rows, steps=steps, extra_train=extra, extra={"use": "both"}))
    assert table.height == ROWS
    assert [name for name in table.columns if name.startswith("extra_")]
    sizes = dict(rows.vstack(extra)["city"].value_counts().rows())
    expected = [sizes[city] for city in rows["city"]]
    assert np.ptp(table["city_count"].to_numpy() - expected) == 0


def test_several_targets_are_all_exported_and_none_is_a_feature(tmp_path):
    rows = toy.table(ROWS).with_columns(
        other=pl.when(pl.col("id") % 5 > 0).then(pl.col("z") > 0).cast(int)
    )
    frames = {"train": rows[:TRAIN_ROWS], "test": rows[TRAIN_ROWS:].drop("target", "other")}
    keys = {"step": "features", "export": "parquet", "target": ["other", "target"]}
    run = toy.run(tmp_path, data_dir=None, threads=1, **frames, **keys).folder
    table = read(run)
    assert table.columns == ["id", "is_test", "fold", "other", "target", "city", "noise", "x", "z"]
    assert_frame_equal(table[:TRAIN_ROWS]["other", "target"], frames["train"]["other", "target"])


def test_a_fold_step_that_replaces_a_category_keeps_its_levels(tmp_path):
    rows = toy.table(ROWS).with_columns(city=pl.when(pl.col("id") % 9 > 0).then("city"))
    steps = {"filled": {"_target_": "foldstack.fold_steps.cleaning.Impute", "columns": ["city"]}}
    commonest = rows["city"][:TRAIN_ROWS].drop_nulls().mode()[0]
    assert read(export(tmp_path, rows, steps=steps))["city"].equals(
        rows["city"].fill_null(commonest)
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"export": "csv"}, "give step=features and export=csv"),
        ({"step": "features", "export_fold": 0}, "give step=features and export=csv"),
        ({"step": "features", "export": "xlsx"}, "'csv' or 'parquet'"),
        ({"step": "features", "export": "csv", "export_fold": 5}, "Choose from: 0, 1, 2, 3, 4"),
    ],
)
def test_an_export_that_cannot_be_made_says_why(untidy, keys, message):
    with pytest.raises(UserError, match=message):
        toy.run(untidy[0], **keys)

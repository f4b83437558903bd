import shutil

import numpy as np
import polars as pl
import pytest

import foldstack
import toy
from foldstack import UserError


def values(result):
    return result.submission.drop("id").to_numpy()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("model", ["linear", "lightgbm_generated", "xgboost", "catboost", "mlp"])
def test_a_moved_run_with_no_cache_gives_one_row_its_value_in_the_batch(tmp_path, model, kind):
    rows = toy.table(150, kind).with_columns(
        city=pl.when(pl.col("id") == 149).then(pl.lit("Unseen")).otherwise("city")
    )
    data = toy.write(tmp_path / "data", rows, test_rows=30)
    batch = toy.run(tmp_path, "cv.folds=2", model=model, threads=1)
    test = pl.read_csv(data / "test.csv")
    for gone in (data, tmp_path / "out/features", tmp_path / "out/models"):
        shutil.rmtree(gone)
    moved = (tmp_path / "out").rename(tmp_path / "移动 (2)")
    for row in (3, 29):
        test[row].select(reversed(test.columns)).write_csv(tmp_path / "b.csv")
        alone = foldstack.run("custom", step="predict", test=tmp_path / "b.csv", output_dir=moved)
        assert alone.submission.columns == batch.submission.columns
        assert alone.submission["id"].to_list() == [str(120 + row)]
        np.testing.assert_allclose(values(alone)[0], values(batch)[row], atol=1e-6, rtol=2e-7)


@pytest.mark.slow
def test_home_credit_gives_one_applicant_with_their_children_their_value_in_the_batch(tmp_path):
    keys = {"output_dir": tmp_path / "out", "threads": 1, "demo": {"scale": 0.002}}
    data = foldstack.run("home_credit", step="demo_data", **keys).folder
    batch = foldstack.run("home_credit", "cv.folds=2", model="lightgbm", **keys)
    (new := tmp_path / "new").mkdir()
    files = {file.name: pl.read_csv(file, infer_schema=False) for file in data.glob("*.csv")}
    with_cards = files["credit_card_balance.csv"]["SK_ID_CURR"].implode()
    applicant, expected = batch.submission.filter(pl.col("SK_ID_CURR").is_in(with_cards)).row(0)
    for name, frame in files.items():
        if "SK_ID_CURR" in frame.columns and name != "application_train.csv":
            frame = frame.filter(SK_ID_CURR=applicant)
        frame.write_csv(new / name)
    shutil.rmtree(tmp_path / "out/features")
    keys["output_dir"] = (tmp_path / "out").rename(tmp_path / "moved")
    alone = foldstack.run("home_credit", step="predict", test=new, **keys)
    assert alone.submission.rows() == [(applicant, pytest.approx(expected, abs=1e-6))]
    assert alone.scores["demo"]


@pytest.mark.parametrize("given", ["b", "b/round2.csv", "b.zip"])
def test_new_rows_are_predicted_from_the_children_that_came_with_them(project, tmp_path, given):
    batch = project()
    (tmp_path / "b").mkdir()
    for name, new in (("test.csv", "round2.csv"), ("orders.csv", "orders.csv")):
        frame = pl.read_csv(tmp_path / "data" / name).with_columns(pl.col("id") + 7000)
        frame.write_csv(tmp_path / "b" / new)
    shutil.make_archive(str(tmp_path / "b"), "zip", tmp_path / "b")
    again = project(step="predict", test=tmp_path / given)
    np.testing.assert_allclose(values(again), values(batch), atol=1e-6)
    assert again.submission["id"][0] == "7300"
    assert again.folder != batch.folder


def test_new_rows_that_no_child_belongs_to_are_pointed_out(project, tmp_path, capsys):
    project()
    project(step="predict", test=toy.table(5).with_columns(pl.col("id") + 7000))
    assert "No row of orders.csv belongs" in capsys.readouterr().out


def test_rows_with_no_id_are_numbered_as_the_sample_file_numbered_them(tmp_path):
    data = toy.write(tmp_path / "data", toy.table().drop("id"))
    pl.DataFrame({"Row": range(1, 101), "target": 0.5}).write_csv(data / "sample_submission.csv")
    toy.run(tmp_path)
    again = toy.run(tmp_path, step="predict", test=toy.table(3).drop("id"))
    assert again.submission["Row"].to_list() == ["1", "2", "3"]


def test_a_missing_column_is_named(project):
    project()
    with pytest.raises(UserError, match="test lacks z"):
        project(step="predict", test=toy.table(5).drop("z"))
    with pytest.raises(UserError, match=r"orders\.csv lacks amount"):
        project(step="predict", tables={"orders": pl.DataFrame({"id": [300]})})


def test_changed_feature_code_is_refused_but_a_changed_comment_is_not(project, tmp_path):
    batch, code = project(), tmp_path / "mine.py"
    code.write_text(code.read_text() + "# A comment.\n")
    assert project(step="predict").submission.equals(batch.submission)
    code.write_text(code.read_text().replace("- 1", "- 2"))
    with pytest.raises(UserError, match=r"code of gap has changed.*train again"):
        project(step="predict")
    code.write_text(code.read_text().replace("gap=", "other="))
    with pytest.raises(UserError, match="no longer gives gap"):
        project(step="predict")

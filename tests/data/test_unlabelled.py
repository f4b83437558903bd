"""Training rows with no label are left out where that is safe, and otherwise the run asks."""

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError

ID, TARGET = pl.col("id"), pl.col("target")
AMOUNTS, BINARY, WORDS = (toy.table(200, kind) for kind in ("regression", "binary", "multiclass"))


def blank(rows, where=ID % 10 == 3, text=None):
    return rows.with_columns(
        target=pl.when(where).then(pl.lit(text)).otherwise(TARGET.cast(pl.String))
    )


def run(folder, rows, *overrides, test_rows=50, **keys):
    toy.write(folder / "data", rows, test_rows)
    return toy.run(folder, "cv.folds=2", *overrides, threads=1, **keys)


@pytest.mark.parametrize(("rows", "text"), [(AMOUNTS, None), (AMOUNTS, "NA"), (BINARY, None)])
def test_a_run_with_unlabelled_rows_equals_one_without_them(tmp_path, capsys, rows, text):
    result = run(tmp_path / "with", blank(rows, text=text))
    assert "15 unlabelled rows" in "".join(capsys.readouterr())
    expected = run(tmp_path / "without", rows.filter((ID % 10 != 3) | (ID >= 150)))
    assert result.oof.equals(expected.oof)
    assert result.submission.equals(expected.submission)


def test_rows_without_ids_keep_their_numbers_in_the_file(tmp_path):
    result = run(tmp_path, blank(AMOUNTS).drop("id"), step="train")
    assert result.oof["id"].to_list() == [str(row) for row in range(150) if row % 10 != 3]


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (blank(BINARY, TARGET == 0), {}, "a blank means 0"),
        (blank(AMOUNTS, ID % 2 == 0), {}, "a blank means 0"),
        (blank(AMOUNTS, text="-"), {}, "- means 0"),
        (blank(WORDS, TARGET == "low"), {}, "a blank means a class"),
        (blank(BINARY, text="None"), {}, "None is a class"),
        (blank(AMOUNTS, ID >= 195), {"test_rows": 0}, "the rows to predict"),
        (blank(AMOUNTS), {"drop_unlabelled": False}, "Fill them"),
    ],
)
def test_blanks_that_may_mean_something_stop_the_run(tmp_path, rows, keys, message):
    with pytest.raises(UserError, match=f"{message}.*drop_unlabelled=true"):
        run(tmp_path, rows, **keys)


def test_both_remedies_for_a_class_spelt_na_work(tmp_path):
    rows = blank(WORDS, TARGET == "low", "NA")
    with pytest.raises(UserError, match=r"NA is a class, set competition\.types\.target=id"):
        run(tmp_path, rows)
    kept = run(tmp_path, rows, "competition.types.target=id")
    assert kept.submission.columns == ["id", "NA", "middle", "top"]
    dropped = run(tmp_path, rows, "drop_unlabelled=true", "positive=top", "run=a")
    assert set(dropped.oof["target"]) == {"middle", "top"}
    stacked = toy.run(tmp_path, "step=stack", "stack.runs=[a]", threads=1)
    assert np.allclose(stacked.oof["stack"], dropped.oof["stack"])


def test_under_a_relative_error_any_share_of_blanks_is_left_out(tmp_path):
    assert run(tmp_path, blank(AMOUNTS, ID % 2 == 0), metric="mape", step="train").oof.height == 75

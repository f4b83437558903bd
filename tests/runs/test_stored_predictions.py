"""Stacking reads what runs stored, and never mixes rows that mean different things."""

import numpy as np
import polars as pl
import pytest

import foldstack
import toy
from foldstack import UserError

ROWS = toy.table(300, "regression")
SHIFTED = ROWS.with_columns(pl.col("x") + 100)
MEAN = {"runs": ["a", "b"], "method": "mean"}


@pytest.fixture
def run(tmp_path):
    def run_on(rows, test=None, **keys):
        frames = {
            "train": rows[:200],
            "test": (rows[200:] if test is None else test).drop("target"),
        }
        usual = {"output_dir": tmp_path, "model": "linear", "threads": 1}
        return foldstack.run("custom", **frames | usual | keys)

    return run_on


def by_id(result):
    return result.submission.sort("id")["target"].to_numpy()


def test_a_run_keeps_each_models_test_predictions_by_id_in_full(run):
    result = run(ROWS, test=ROWS[200:].reverse())
    stored = pl.read_parquet(result.folder / "test_predictions.parquet")
    assert stored.columns == ["id", "linear", "stack"]
    assert stored.select("id", target="stack").equals(result.submission.cast({"id": str}))


def test_runs_that_define_a_feature_differently_blend_their_own_submissions(run):
    a, b = run(ROWS, run="a"), run(SHIFTED, run="b")
    both = run(SHIFTED, test=SHIFTED[200:].reverse(), step="stack", stack=MEAN, run="both")
    np.testing.assert_allclose(by_id(both), (by_id(a) + by_id(b)) / 2)
    with pytest.raises(UserError, match="different values of x"):
        run(ROWS, step="predict", run="both")


def test_other_test_rows_under_the_same_ids_are_predicted_and_not_looked_up(run):
    run(ROWS, run="a")
    run(ROWS, run="b", exclude="noise")
    other = ROWS[200:].with_columns(pl.col("z").reverse())
    expected = [by_id(run(ROWS, test=other, step="predict", run=name)) for name in "ab"]
    both = run(ROWS, test=other, step="stack", stack=MEAN)
    np.testing.assert_allclose(by_id(both), np.mean(expected, axis=0))
    with pytest.raises(UserError, match=r"run a has no stored predictions .* other values of x"):
        run(SHIFTED, test=other, step="stack", stack=MEAN)


def test_runs_on_the_same_folds_stack_whatever_the_order_of_their_rows(run):
    rows = ROWS.with_columns(part=pl.col("id") % 3)
    turned = pl.concat([rows[:200].reverse(), rows[200:]])
    a, b = run(rows, run="a", cv={"column": "part"}), run(turned, run="b", cv={"column": "part"})
    both = run(rows, step="stack", stack=MEAN)
    assert both.oof["b/linear"].equals(b.oof["linear"].reverse())
    np.testing.assert_allclose(by_id(both), (by_id(a) + by_id(b)) / 2)


def test_imported_predictions_of_large_values_keep_their_precision(run, tmp_path):
    rows = ROWS.with_columns(pl.col("target") + 1.7e9)
    guess = rows.select("id", p=pl.col("target") + 0.5)
    guess[:200].with_columns(run(rows, run="a").oof["fold"]).write_csv(tmp_path / "oof.csv")
    guess[200:].write_csv(tmp_path / "test.csv")
    files = {"oof": tmp_path / "oof.csv", "test": tmp_path / "test.csv"}
    result = run(rows, step="stack", stack={"runs": ["a"], "imports": {"net": files}})
    assert result.scores["models"]["net"]["oof"] == pytest.approx(0.5)


def test_a_changed_byte_in_any_file_of_a_run_gives_the_same_stack_or_one_message(run):
    first = run(ROWS, run="a")
    files = [file for file in first.folder.glob("*") if file.is_file()]
    noticed = set()
    for file in [*files, *first.folder.glob("fitted/*.json")]:
        content = bytearray(sound := file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
        try:
            again = run(ROWS, step="stack", stack={"runs": ["a"]})
            assert again.submission.equals(first.submission)
        except UserError as error:
            assert "is damaged" in str(error)
            noticed.add(file.name)
        file.write_bytes(sound)
    assert noticed >= {"oof.parquet", "test_predictions.parquet", "scores.json", "run.json"}

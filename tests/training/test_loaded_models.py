"""Folds share what they read of new rows, and the user's code shares nothing."""

import numpy as np
import polars as pl

import foldstack
import toy
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.grouping import fit_groups

STEP = """
class Doubled:
    def fit(self, rows, labels, context):
        return {}, self.transform(rows, {}, context)

    def transform(self, rows, state, context):
        values = rows["x"]
        values *= 2
        return {"doubled": values.copy()}
"""


def test_views_share_the_groups_of_a_column_unless_a_step_replaced_it():
    matrix = Matrix(np.array([[0, 5], [0, 6], [1, 6]], "f4"), (Column("a", ""), Column("b", "")))
    made = Matrix(np.array([[7], [7], [8]], "f4"), (Column("b", "step"),), dropped=["b"])
    plain = View.of(matrix)
    first, second = (View(matrix, plain.rows, outputs, plain=plain) for outputs in ([], [made]))
    first.preload("ab")
    assert fit_groups(first, ["a"]) is fit_groups(second, ["a"])
    assert [fit_groups(v, ["b"])[1].tolist() for v in (first, second)] == [[0, 1, 1], [0, 0, 1]]
    assert (first["b"].tolist(), second["b"].tolist()) == ([5, 6, 6], [7, 7, 8])


def test_a_step_that_changes_a_column_in_place_changes_no_other_folds(tmp_path, monkeypatch):
    toy.write(tmp_path / "data", toy.table(300, "binary"), test_rows=50)
    (tmp_path / "in_place.py").write_text(STEP)
    monkeypatch.syspath_prepend(tmp_path)
    step = {"doubled": {"_target_": "in_place.Doubled"}}
    model = {"_target_": "foldstack.learners.linear.Linear", "fold_steps": step}
    trained = toy.run(tmp_path, "cv.folds=3", preset="quick", models={"linear": model})
    test = pl.read_csv(tmp_path / "data/test.csv")
    expected = pl.read_csv(trained.folder / "submission.csv")["target"]
    np.testing.assert_allclose(foldstack.load(trained.folder).predict_proba(test)[:, 1], expected)

"""Fold steps that replace and drop columns, and samplers."""

from dataclasses import replace

import numpy as np
import pytest

import matrices
import toy
from foldstack import UserError
from foldstack.cache.recipe import Recipe
from foldstack.training.cross_validate import cross_validate

STEPS = """
import numpy as np

class Double:
    def __init__(self, column):
        self.column = column

    def fit(self, rows, labels, context):
        return {}, self.transform(rows, {}, context)

    def transform(self, rows, state, context):
        return {f"double_{self.column}": 2 * rows[self.column]}

class Keep:
    reshapes = True

    def __init__(self, columns):
        self.columns = columns

    def fit(self, rows, labels, context):
        dropped = [name for name in rows.position if name not in self.columns]
        return {"dropped": dropped, "shown": {"gone": dropped}}, {}

    def transform(self, rows, state, context):
        return {}

class FewNegatives:
    def __init__(self, corrects):
        self.corrects = corrects

    def resample(self, rows, labels, context):
        kept = np.flatnonzero((labels.y > 0) | (np.arange(len(labels)) % 6 == 0))
        return rows.take(kept), labels.take(kept)
"""


@pytest.fixture(autouse=True)
def own_steps(tmp_path, monkeypatch):
    (tmp_path / "own_steps.py").write_text(STEPS)
    monkeypatch.syspath_prepend(tmp_path)


def step(name, **arguments):
    return {"_target_": f"own_steps.{name}", **arguments}


def test_later_steps_and_new_rows_see_what_a_reshaping_step_left(tmp_path):
    toy.write(tmp_path / "data")
    steps = {
        "first": step("Double", column="x"),
        "keep": step("Keep", columns=["double_x"]),
        "last": step("Double", column="double_x"),
    }
    chained = toy.run(tmp_path, competition={"fold_steps": steps}, model="lightgbm")
    plain = toy.run(tmp_path, include=["x"], model="lightgbm")
    assert chained.score == pytest.approx(plain.score, abs=0.02)
    assert chained.score < toy.run(tmp_path, model="lightgbm").score - 0.02
    assert chained.scores["tables"]["keep, fold 0"] == {"gone": ["city", "noise", "x", "z"]}
    again = toy.run(tmp_path, step="predict", run=chained.folder.name, test=toy.table().tail(3))
    assert again.submission["target"].to_list() == chained.submission["target"].tail(3).to_list()


def test_dropping_every_column_is_refused(tmp_path):
    toy.write(tmp_path / "data")
    with pytest.raises(UserError, match="keep drops every column"):
        toy.run(tmp_path, competition={"fold_steps": {"keep": step("Keep", columns=[])}})


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
@pytest.mark.slow
def test_corrected_probabilities_have_the_true_class_shares(tmp_path, task, learner):
    matrix, labels = matrices.sample(task, rows=2400)
    data = matrices.dataset(matrix, labels, tmp_path, test=matrix)
    errors = {}
    for corrects in (True, False):
        samplers = {"few": Recipe("own_steps.FewNegatives", {"corrects": corrects})}
        model = replace(matrices.model(learner, labels), samplers=samplers)
        (result,) = cross_validate([model], data, matrices.workspace(tmp_path))
        shares = [values.mean(axis=0) for values in (result.oof, result.test)]
        errors[corrects] = np.abs(shares - labels.columns().mean(axis=0)).max()
    assert errors[True] < 0.025
    assert errors[False] > 0.07

"""What a user's fold step or learner learns comes back exactly, or is refused before training."""

import polars as pl
import pytest

import toy
from foldstack.cache.recipe import Recipe
from foldstack.errors import UserError
from foldstack.training.cross_validate import Training, cross_validate
from foldstack.training.dry_run import dry_run_models
from foldstack.training.models import Model
from matrices import LEARNERS, dataset, model, sample, workspace

MODULE = """
import numpy as np

KEYS = ["seconds", "columns", "_scale", "_valid", "valid", "rounds", "context", "a/b", 7, (1, 2)]


def make_state():
    return {key: np.array([index + 1.0]) for index, key in enumerate(KEYS)}


def total(state):
    assert list(state) == KEYS
    return sum(state[key][0] * (index + 1) for index, key in enumerate(KEYS))


class Step:
    def __init__(self, fault=None):
        self.fault, self.scale = fault, 1

    def fit(self, rows, labels, context):
        context.check_clock()
        state = make_state()
        if self.fault == "self":
            self.scale = 2
        features = self.transform(rows, state, context)
        extra = {"object": {"tree": [object()]}, "levels": {"levels": 3}}.get(self.fault, {})
        return state | extra, features

    def transform(self, rows, state, context):
        return {"made": self.scale * total(state) * rows["x"] + context.seed + context.rows}


class Learner:
    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, job):
        print("fitting", len(job.rows))
        if self.fault == "small" and len(job.rows) < 1500:
            raise ValueError("Too few rows.")
        self.learned = job.rows["absent" if self.fault == "name" else "x"].mean()
        return make_state() | ({"tree": {3: print}} if self.fault == "object" else {}), []

    def save(self, model):
        return model | ({7: np.zeros(1)} if self.fault == "lossy" else {})

    def predict(self, model, rows, task, threads):
        values = total(model) * rows["x"] + (self.learned if self.fault == "self" else 0)
        return values if self.fault == "flat" else values[:, None]


class Sampler:
    def resample(self, rows, labels, context):
        return 1 / 0
"""
TOTAL = sum(number**2 for number in range(1, 11))


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "own_state.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)


def own(name, fault=None):
    return Recipe(f"own_state.{name}", {"fault": fault} if fault else {})


def test_any_key_is_the_users_in_validation_rows_test_rows_and_a_later_file(tmp_path):
    frame = toy.table(kind="regression")
    toy.write(tmp_path / "data", pl.concat([frame, frame.with_columns(pl.col("id") + 400)]), 400)
    steps = {"made": {"_target_": "own_state.Step"}}
    models = {"own": {"_target_": "own_state.Learner"}, "linear": {"_target_": LEARNERS["linear"]}}
    keys = {"models": models, "preset": "quick", "seed": 5}
    result = toy.run(tmp_path, competition={"fold_steps": steps}, **keys)
    assert result.oof["own"].to_numpy() == pytest.approx(
        TOTAL * frame["x"].to_numpy().clip(0), rel=1e-6
    )
    assert result.scores["models"]["linear"]["oof"] < 1.1
    assert (result.submission["target"] - frame["target"]).std() < 1.1
    assert toy.run(tmp_path, step="predict", test="test.csv").submission.equals(result.submission)


@pytest.mark.parametrize(
    ("learner", "step", "message"),
    [
        (None, "self", "fold step made gives other values once it is saved"),
        (None, "object", r"fold step made .*\['tree'\]\[0\].* object"),
        (None, "levels", "fold step made, levels must map"),
        ("self", None, r"learner Learner failed at .*own_state.py, line \d+: Attr.* on self"),
        ("object", None, r"learner Learner .*\['tree'\]\[3\].*builtin_function"),
        ("lossy", None, "learner Learner gives other values once it is saved"),
        ("flat", None, r"predicted an array of shape \(200,\)"),
        ("name", None, r"learner Learner failed at .*own_state.py, line \d+: KeyError: 'absent'"),
    ],
)
@pytest.mark.parametrize("train", [dry_run_models, cross_validate])
def test_a_fault_in_a_users_code_is_one_message(train, learner, step, message, tmp_path):
    matrix, labels = sample("l2")
    faulty = Model("own", own("Learner", learner), labels.task, {"made": own("Step", step)})
    with pytest.raises(UserError, match=message):
        train([faulty], dataset(matrix, labels, tmp_path), workspace(tmp_path))


def test_a_samplers_error_names_the_sampler(tmp_path):
    matrix, labels = sample("l2")
    faulty = Model("own", own("Learner"), labels.task, samplers={"few": own("Sampler")})
    with pytest.raises(UserError, match=r"sampler Sampler failed at .*ZeroDivisionError"):
        dry_run_models([faulty], dataset(matrix, labels, tmp_path), workspace(tmp_path))


def test_a_deadline_in_a_users_step_is_no_fault_of_the_step(tmp_path):
    matrix, labels = sample("l2")
    data, late = dataset(matrix, labels, tmp_path), model("linear", labels, {"made": own("Step")})
    training = Training(late, data, workspace(tmp_path), deadline=1)
    training.workspace.scheduler.run([training.plan_phases()])
    assert (training.result, training.errors) == (None, [])


@pytest.mark.parametrize("fault", [None, "small"])
def test_the_dry_run_costs_one_sample_even_if_that_is_too_small(fault, tmp_path, capsys):
    matrix, labels = sample("l2", rows=3000)
    data, tried = dataset(matrix, labels, tmp_path), Model("m", own("Learner", fault), labels.task)
    for train in (dry_run_models, dry_run_models, cross_validate):
        train([tried], data, workspace(tmp_path))
    assert capsys.readouterr().out.split()[1::2] == ["400", "2000", "2000", "2000"]

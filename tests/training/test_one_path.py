"""A fold's validation rows, given to its saved model as a new file, get exactly their OOF values.

The steps and learners are found in the packages and in conf/model, so a new one is tested too.
"""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import yaml

import toy
from foldstack.learners.contract import Learner
from foldstack.learners.discovery import find_shipped_learners
from foldstack.runs.new_rows import read_new_rows
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import open_run
from foldstack.system.terminal import Terminal
from foldstack.training.loaded import LoadedModels
from matrices import LEARNERS, find_shipped_steps, workspace

ROWS = 500
TWO_CLASSES_ONLY = {"scorecard", "WOE", "IVSelection"}
CLASSES_ONLY = {"logistic_l1", "logistic_l2", "ClassWeights", "OverSample", "UnderSample", "Smote"}
# Fewer trees and rounds take the same path in less time.
SMALL = {"n_estimators": 5}
ROUNDS = {
    LEARNERS["lightgbm"]: {"num_iterations": 20},
    LEARNERS["xgboost"]: {"n_estimators": 20},
    LEARNERS["catboost"]: {"iterations": 20},
    LEARNERS["mlp"]: {"rounds": 4},
    LEARNERS["tabm"]: {"max_steps": 30},
    "foldstack.learners.kernel_ridge.KernelRidge": {"steps": 5},
}


def read_shipped_models():
    files = (toy.ROOT / "conf/model").glob("*.yaml")
    specs = {file.stem: yaml.safe_load(file.read_bytes()) for file in sorted(files)}
    models = {}
    for name, spec in specs.items():
        spec = specs[spec.get("defaults", [name])[0]] | spec
        params = {key: SMALL.get(key, value) for key, value in spec["params"].items()}
        spec["params"] = params | ROUNDS.get(spec["_target_"], {})
        models[name] = {key: spec[key] for key in spec if key not in ("name", "defaults")}
    del models["tabicl"]  # It needs an extra and weights, and has tests of its own.
    return models | {"forest": {"_target_": "foldstack.learners.extra_trees.ExtraTrees"}}


def make_step_models():
    """A linear model behind each step, since a change in any feature changes its predictions."""
    linear = {"_target_": LEARNERS["linear"], "params": {"C": 1.0, "max_iter": 5}}
    return {
        name: linear | {"fold_steps": {name.lower(): {"_target_": step.target, **step.arguments}}}
        for name, step in find_shipped_steps().items()
    }


MODELS = read_shipped_models() | make_step_models()


def write_competition(folder, kind):
    """Write rows with missing values and rare levels, and their loans and words."""
    random = np.random.default_rng(0)
    noise = pl.when(pl.col("id") % 7 > 0).then("noise")
    shop = pl.Series([f"s{number}" for number in random.integers(150, size=ROWS)])
    frame = toy.add_text(toy.table(ROWS, kind)).with_columns(noise=noise, shop=shop)
    toy.write(folder / "data", frame, test_rows=0)
    owner = random.integers(ROWS, size=4 * ROWS)
    late = frame["x"].to_numpy()[owner] + random.normal(size=len(owner))
    word = [f"w{number}" for number in random.integers(90, size=len(owner))]
    pl.DataFrame({"id": owner, "late": late, "word": word}).write_csv(folder / "data/loans.csv")
    (folder / "loan_rows.py").write_text("def select(loans):\n    return loans\n")
    block = {"_target_": "loan_rows.select", "tables": ["loan_file"], "key": "id"}
    tables = {"loan_file": {"file": "loans.csv", "key": "id"}}
    competition = {"tables": tables, "details": {"loans": block, "words": dict(block)}}
    (folder / "toy.yaml").write_text(yaml.safe_dump(competition | {"target": "target", "id": "id"}))
    return frame


def test_every_shipped_learner_has_a_model_here():
    targets = {spec["_target_"] for spec in MODELS.values()}
    fitting = [kind for kind in find_shipped_learners() if kind.fit is not Learner.fit]
    others = {k.__name__ for k in fitting if f"{k.__module__}.{k.__name__}" not in targets}
    # YAML cannot name a pipeline object, which has a test of its own.
    assert others == {"FramePipeline", "NeuralLearner", "TabICL"}


@pytest.mark.parametrize(
    ("kind", "unsuited"),
    [
        ("binary", set()),
        pytest.param("multiclass", TWO_CLASSES_ONLY | {"Forecast"}, marks=pytest.mark.slow),
        pytest.param("regression", TWO_CLASSES_ONLY | CLASSES_ONLY, marks=pytest.mark.slow),
    ],
)
def test_a_folds_saved_model_gives_its_validation_rows_their_oof_values(
    kind, unsuited, tmp_path, monkeypatch
):
    frame = write_competition(tmp_path, kind)
    monkeypatch.syspath_prepend(tmp_path)
    models = {name: spec for name, spec in MODELS.items() if name not in unsuited}
    keys = {"competition": tmp_path / "toy.yaml", "preset": "quick", "models": models}
    result = toy.run(tmp_path, "cv.folds=2", "stack.method=mean", threads=1, **keys)
    folder = shutil.move(result.folder, tmp_path / "saved")
    shutil.rmtree(tmp_path / "out")

    run, empty = open_run(folder), workspace(tmp_path / "empty")
    (branch,) = run.branches
    assert branch.models.keys() == models.keys()
    different = set()
    # In another order, BLAS may round a sum of float64 values differently in its last bits.
    for fold, order, tolerance in [(0, 1, 0), (1, 1, 0), (1, -1, 1e-13)]:
        oof = result.oof.filter(pl.col("fold") == fold)[::order]
        file = tmp_path / f"fold_{fold}_{order}.csv"
        frame[oof["id"].cast(int)].drop("target").write_csv(file)
        given = branch.plan.competition.model_copy(update={"test": str(file)})
        source = RowSource({}, empty, Terminal())
        rows = read_new_rows(branch.plan, "saved", run.submission_format, given, source)
        members = {n: replace(m, members=(m.members[fold],)) for n, m in branch.models.items()}
        matrix = branch.plan.build_matrix(rows.tables, empty.features)
        for name, values in LoadedModels(members).predict(matrix.loaded).items():
            expected = oof[name].to_numpy().reshape(oof.height, -1)
            if not np.allclose(values, expected, rtol=tolerance, atol=0):
                different.add(name)
    assert not different

"""The runs, card and study that make.py stores in version_N.zip, for test_formats.py."""

from pathlib import Path

import numpy as np
import polars as pl
import yaml
from projects import code, step

import foldstack
import toy

GENERATED = {"generated": step("generated.Generated")}
FEW_TREES = {"n_estimators": 12, "learning_rate": 0.3}
MODELS = {
    "lightgbm": code("learners.lightgbm.LightGBM", params=FEW_TREES, fold_steps=GENERATED),
    "xgboost": code("learners.xgboost.XGBoost", params=FEW_TREES),
    "catboost": code("learners.catboost.CatBoost", params=FEW_TREES),
    "linear": code("learners.linear.Linear", fold_steps=GENERATED),
    "mlp": code("learners.mlp.MLP", params={"hidden": [8], "bins": 4, "learning_rate": 0.02}),
}
ESTIMATORS = {
    "logistic": code(
        "learners.sklearn.Estimator", estimator="sklearn.linear_model.LogisticRegression"
    ),
    "tree": code(
        "learners.sklearn.Estimator",
        estimator="sklearn.tree.DecisionTreeClassifier",
        params={"max_depth": 3},
    ),
}
COMPETITION = {
    "cv": {"folds": 2},
    "tables": {"orders": {"file": "orders.csv", "key": "id"}},
    "fold_steps": {"city": step("target_encoding.TargetEncoding", columns=["city"])},
}
SWEEP = ("sweep.trials=4", "model.params.n_estimators=12")


def write_competition(kind):
    """Its files in data/KIND, with gaps, and a category that training never saw; and KIND.yaml."""
    rows = toy.table(340, kind).with_columns(
        z=pl.when(pl.col("id") % 9 > 0).then("z"),
        city=pl.when(pl.col("id") < 339).then("city").otherwise(pl.lit("Unseen")),
    )
    data = toy.write(Path("data", kind), rows, test_rows=40)
    random = np.random.default_rng(0)
    owner = random.integers(rows.height, size=700)
    amount = (random.normal(size=700) + rows["x"].to_numpy()[owner]).round(2)
    pl.DataFrame({"id": owner, "amount": amount}).write_csv(data / "orders.csv")
    Path(f"{kind}.yaml").write_text(yaml.safe_dump(COMPETITION), encoding="utf-8")


def train(kind, name, *overrides, models=None, **keys):
    if models:
        Path("preset.yaml").write_text(yaml.safe_dump(models), encoding="utf-8")
        keys["preset"] = "preset.yaml"
    foldstack.run(f"{kind}.yaml", *overrides, run=name, threads=1, **keys)


def train_all():
    for kind in ("binary", "multiclass", "regression"):
        write_competition(kind)
    # A mean gives every model a weight, so that predicting has to load them all.
    train("binary", "models", "stack.method=mean", models=MODELS)
    train("binary", "estimators", "stack.method=mean", models=ESTIMATORS)
    quick = {name: MODELS[name] for name in ("xgboost", "linear")}
    for method in ("meta", "second_level"):
        train("binary", method, f"stack.method={method}", models=quick)
    train("binary", "card", step="scorecard")
    train("binary", "sweep", *SWEEP, model="lightgbm", sweep="random")
    train("multiclass", "models", "stack.method=mean", models=MODELS)
    train("regression", "models", "stack.method=blend", models=MODELS)

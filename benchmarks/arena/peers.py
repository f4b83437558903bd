"""One peer on one contest's main table, in the peer's own environment.

python peers.py PEER CONTEST SUBMISSION SECONDS
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Task = dict[str, Any]
REGRESSION = ("rmse", "mae")


def script(train: pd.DataFrame, test: pd.DataFrame, task: Task, seconds: int) -> np.ndarray:
    """Run the 5-fold LightGBM loop that a competitor starts from."""
    import lightgbm
    from sklearn.model_selection import KFold, StratifiedKFold

    y = train.pop(task["target"])
    y = y if task["metric"] in REGRESSION else y.astype("category").cat.codes
    both = pd.concat([train, test]).rename(columns=list(train.columns).index)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    train, test = both[: len(train)], both[len(train) :]
    params = {"n_estimators": 3_000, "learning_rate": 0.03, "colsample_bytree": 0.7}
    params |= {"reg_lambda": 1, "verbose": -1}
    is_amount, predictions = task["metric"] in REGRESSION, []
    splitter = (KFold if is_amount else StratifiedKFold)(5, shuffle=True, random_state=0)
    for fit, valid in splitter.split(train, y):
        if is_amount:
            model = lightgbm.LGBMRegressor(objective=task["metric"], **params)
        else:
            model = lightgbm.LGBMClassifier(**params)
        stop = [lightgbm.early_stopping(100, verbose=False)]
        eval_set = {"eval_X": train.iloc[valid], "eval_y": y.iloc[valid]}
        model.fit(train.iloc[fit], y.iloc[fit], **eval_set, callbacks=stop)
        predictions.append(model.predict(test) if is_amount else model.predict_proba(test))
    return np.mean(predictions, axis=0)


def autogluon(train: pd.DataFrame, test: pd.DataFrame, task: Task, seconds: int) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    metric = {"auc": "roc_auc", "logloss": "log_loss"}.get(task["metric"], task["metric"])
    predictor = TabularPredictor(task["target"], eval_metric=metric, verbosity=0).fit(
        train,
        presets="best_quality_v150",
        time_limit=seconds or 3600,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    if task["metric"] in REGRESSION:
        return predictor.predict(test).to_numpy()
    return predictor.predict_proba(test).sort_index(axis=1).to_numpy()


def lightautoml(train: pd.DataFrame, test: pd.DataFrame, task: Task, seconds: int) -> np.ndarray:
    from lightautoml.automl.presets.tabular_presets import TabularAutoML
    from lightautoml.tasks import Task

    kind = "reg" if task["metric"] in REGRESSION else "binary"
    kind = "multiclass" if task["metric"] == "logloss" else kind
    model = TabularAutoML(task=Task(kind), timeout=seconds or 3600, cpu_limit=2)
    model.fit_predict(train, roles={"target": task["target"]})
    predicted = model.predict(test).data
    codes = model.reader.class_mapping
    return predicted[:, [codes[name] for name in sorted(codes)]] if codes else predicted


def main(peer: str, contest: str, submission: str, seconds: str) -> None:
    task, data = json.loads(Path(contest, "task.json").read_text()), Path(contest, "data")
    train, test = (
        pd.read_csv(data / task[file], index_col=task["id"]).reset_index(drop=True)
        for file in ("train_file", "test_file")
    )
    fit = {"script": script, "autogluon": autogluon, "lightautoml": lightautoml}[peer]
    predicted = fit(train, test, task, int(seconds)).reshape(len(test), -1)
    sample = pd.read_csv(data / "sample_submission.csv", index_col=task["id"])
    outputs = predicted[:, -len(sample.columns) :]
    pd.DataFrame(outputs, sample.index, sample.columns).to_csv(submission)


if __name__ == "__main__":
    main(*sys.argv[1:])

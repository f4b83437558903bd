"""The untuned models that the notebooks share: LightGBM and a linear model, on five folds."""

from collections.abc import Callable

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

BOOSTER = {
    "n_estimators": 3_000,
    "learning_rate": 0.03,
    "num_leaves": 15,
    "colsample_bytree": 0.5,
    "subsample": 0.8,
    "subsample_freq": 1,
    "reg_lambda": 1,
    "random_state": 0,
    "verbose": -1,
}
PENALTIES = (1, 0.1, 0.01)
Folds = list[tuple[np.ndarray, np.ndarray]]
# The OOF predictions, and the test predictions of the folds' models, averaged.
Predictions = tuple[np.ndarray, np.ndarray]


def predict_probabilities(
    features: pd.DataFrame, y: pd.Series, groups: pd.Series | None = None
) -> pd.DataFrame:
    """Return a column for each class. `features` has the training rows, then the test rows."""
    codes, classes = pd.factorize(y, sort=True)
    y = pd.Series(codes)
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = list(splitter(5, shuffle=True, random_state=0).split(y, y, groups))
    linear = [LogisticRegression(C=c, max_iter=1_000) for c in PENALTIES]
    predicted = _blend(lightgbm.LGBMClassifier(**BOOSTER), linear, features, y, folds, log_loss)
    return pd.DataFrame(predicted, columns=classes)


def predict_values(features: pd.DataFrame, y: pd.Series) -> np.ndarray:
    folds = list(KFold(5, shuffle=True, random_state=0).split(y))
    booster, ridge = lightgbm.LGBMRegressor(**BOOSTER), RidgeCV(np.logspace(-1, 3, 9))
    return _blend(booster, [ridge], features, y, folds, mean_squared_error)


def _blend(
    booster: BaseEstimator,
    linear_models: list[BaseEstimator],
    features: pd.DataFrame,
    y: pd.Series,
    folds: Folds,
    loss: Callable[[pd.Series, np.ndarray], float],
) -> np.ndarray:
    """Predict with the booster, the best linear model or their mean, whichever wins out of fold."""

    def measure_loss(predictions: Predictions) -> float:
        return loss(y, predictions[0])

    numbers = list(features.select_dtypes(["number", "bool"]))
    levels = [name for name in features if name not in numbers]
    features = features.astype(dict.fromkeys(numbers, float))
    trees = _cross_validate(booster, features.astype(dict.fromkeys(levels, "category")), y, folds)

    skewed = [n for n in numbers if features[n].min() >= 0 and features[n].skew() > 0.75]
    features[skewed] = np.log1p(features[skewed])
    features[levels] = features[levels].astype(str).fillna("missing")
    scaler = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (scaler, numbers), (OneHotEncoder(handle_unknown="ignore"), levels)
    )
    pipelines = [make_pipeline(encoder, model) for model in linear_models]
    linear = min((_cross_validate(p, features, y, folds) for p in pipelines), key=measure_loss)

    mean = (trees[0] + linear[0]) / 2, (trees[1] + linear[1]) / 2
    return min(trees, linear, mean, key=measure_loss)[1]


def _cross_validate(
    model: BaseEstimator, features: pd.DataFrame, y: pd.Series, folds: Folds
) -> Predictions:
    oof, test = [], []
    for fit, valid in folds:
        fitted, options = clone(model), {}
        if isinstance(model, lightgbm.LGBMModel):
            stop = [lightgbm.early_stopping(100, verbose=False)]
            options = {"eval_X": features.iloc[valid], "eval_y": y.iloc[valid], "callbacks": stop}
        fitted.fit(features.iloc[fit], y.iloc[fit], **options)
        predict = getattr(fitted, "predict_proba", fitted.predict)
        oof.append(predict(features.iloc[valid]))
        test.append(predict(features.iloc[len(y) :]))
    order = np.argsort(np.concatenate([valid for _, valid in folds]))
    return np.concatenate(oof)[order], np.mean(test, axis=0)

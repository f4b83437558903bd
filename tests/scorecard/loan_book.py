"""A generated book of loans over two years, and the way that tests build a card on it."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl

import foldstack


def make_loans(rows=6000, seed=0, decays=False):
    """If it `decays`, income stops mattering in the last five months, and more loans go bad."""
    random = np.random.default_rng(seed)
    day = np.sort(random.integers(730, size=rows))
    income, debt, age = random.normal(size=(3, rows))
    home, is_late = random.integers(3, size=rows), decays & (day >= 580)
    risk = -2.2 - np.where(is_late, -1.3, 1.4 * income) + 0.6 * debt - 0.3 * age + 0.4 * (home - 1)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "applied": [date(2022, 1, 1) + timedelta(int(days)) for days in day],
            "income": (50 + 10 * income).round(1),
            "debt/income": (0.5 + debt / 10).round(3),
            "年龄": (45 + 8 * age).round(),
            "home": np.array(["own", "family", "rent"])[home],
            "status": np.where(random.random(rows) < 1 / (1 + np.exp(-risk)), "bad", "good"),
        }
    )


def build(folder, train, *overrides, **keys):
    usual = {"step": "scorecard", "target": "status", "output_dir": folder, "threads": 1}
    return foldstack.run("custom", "cv.folds=3", *overrides, train=train, **usual | keys)


def predict(folder, rows, **keys):
    return foldstack.run("custom", step="predict", test=rows, output_dir=folder, threads=1, **keys)


def read_csv(result, name):
    return pl.from_pandas(pd.read_csv(result.folder / name))

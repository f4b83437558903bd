"""What a fitted estimator shows of its run."""

import html
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from foldstack.data.tables.names import clean_name
from foldstack.runs.new_values import compute_importance
from foldstack.runs.scores import RunScores
from foldstack.serving.predictor import Predictor

MAX_MODELS_SHOWN = 8


def gather_oof(oof: pl.DataFrame, places: pl.Series, rows: int) -> np.ndarray:
    """Return the stack's predictions in the order of X, with NaN for a row that was not validated.

    A row whose weight counts several records gets the mean of those.
    """
    values = pd.DataFrame(oof["stack"].to_numpy().reshape(oof.height, -1), dtype=np.float64)
    return np.array(values.groupby(places.to_numpy()).mean().reindex(range(rows)))


def tabulate_models(scores: RunScores) -> Any:
    """List the stack, and then its models from the best to the worst."""
    stack, weights = scores["stack"], scores["stack"]["weights"]
    models = pd.DataFrame(
        [
            (name, each["oof"], weights.get(name), each.get("seconds"))
            for name, each in scores["models"].items()
        ],
        columns=["model", "oof", "weight", "seconds"],
    ).set_index("model")
    models = models.sort_values("oof", ascending=not scores["higher_is_better"], kind="stable")
    models = models.astype(float).reindex(["stack", *models.index])
    models.loc["stack", ["oof", "seconds"]] = stack["oof"] or np.nan, scores["seconds"]
    return models


def list_importances(predictor: Predictor) -> Any:
    """Return each feature's share of the stack's importance, the largest first."""
    (run,), shares = predictor.runs.values(), Counter[str]()
    for branch in run.branches:
        shares.update(compute_importance(run, branch))
    return pd.Series(shares, dtype=float, name="importance").sort_values(ascending=False)


def sum_by_column(importances: Any, columns: Sequence[str]) -> np.ndarray:
    """Share each feature's importance among the columns that it is named after."""
    totals, places = np.zeros(len(columns)), {clean_name(c): at for at, c in enumerate(columns)}
    for feature, share in importances.items():
        sources = (
            [feature] if feature in places else [c for c in places if f"_{c}_" in f"_{feature}_"]
        )
        # `income` is no source of `log_income_over_age` if `log_income` is a column too.
        sources = [c for c in sources if not any(c != o and f"_{c}_" in f"_{o}_" for o in sources)]
        totals[[places[name] for name in sources]] += share / max(len(sources), 1)
    return totals / (totals.sum() or 1)


def render_summary(title: str, scores: RunScores, leaderboard: Any) -> str:
    shown = leaderboard.head(MAX_MODELS_SHOWN + 1).rename(
        columns={"oof": f"OOF {scores['metric']}"}
    )
    formats = ["{:.5g}".format, "{:.2f}".format, "{:.1f}".format]
    table = shown.rename_axis(None).to_html(formatters=formats, na_rep="", border=0)
    more = len(leaderboard) - len(shown)
    rest = f"<p>leaderboard_ has {more:,} more.</p>" if more else ""
    return f"<p><code>{html.escape(title)}</code> on {scores['rows']:,} rows</p>{table}{rest}"

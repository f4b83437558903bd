"""A user's block, fold step, sampler, learner and metric, written as the manual says.

Each archive holds the copy that its runs were made with, and the tests run that copy.
"""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, statistics, summarise


def order_summary(orders, days_file):
    days = int(Path(days_file).read_text(encoding="utf-8"))
    amounts = COUNT | statistics(amount="sum mean min max var std first last distinct")
    recent = pl.col("time_before_cutoff") <= days
    parts = Slice("order_{}", amounts), Slice("order_{}_recent", amounts, recent)
    return summarise(orders, "id", *parts)


def shown_cars(lists):
    cars = lists.logs.cars[lists.car]
    return pl.DataFrame({"north": cars["latitude"], "price_by_place": lists.price / lists.position})


class Bands:
    """Replaces a column with its band, and with that band's cross-fitted mean label."""

    reshapes = True

    def __init__(self, column):
        self.column = column

    def fit(self, rows, labels, context):
        if self.column not in rows:
            return {}, {}
        cuts = np.nanpercentile(rows[self.column], [33, 67])
        band, part = np.searchsorted(cuts, rows[self.column]), labels.partition(5, context.seed)
        means = [float(labels.y[band == one].mean()) for one in range(3)]
        state = {
            "cuts": cuts,
            "means": pl.DataFrame({"mean": means}),
            "name": b"band",
            "dropped": [self.column],
            "levels": {"band": 3},
            "shown": {"mean": means},
        }
        others = [
            labels.y[(band == b) & (part != p)].mean() for b, p in zip(band, part, strict=True)
        ]
        return state, {"band": band, "band_mean": np.array(others)}

    def transform(self, rows, state, context):
        band = np.searchsorted(state["cuts"], rows[self.column])
        return {state["name"].decode(): band, "band_mean": state["means"]["mean"].to_numpy()[band]}


class EveryOtherRow:
    corrects = True

    def resample(self, rows, labels, context):
        kept = np.arange(0, len(labels.y), 2)
        return rows.take(kept), labels.take(kept)


class Centroids:
    """A two-class learner with only the methods that learners/contract.py requires."""

    def fit(self, job):
        values, y = np.tanh(np.nan_to_num(job.rows.dense())), job.labels.y
        return values[y == 1].mean(axis=0) - values[y == 0].mean(axis=0), []

    def predict(self, model, rows, task, threads):
        lead = np.tanh(np.nan_to_num(rows.dense())) @ model
        return (1 / (1 + np.exp(-lead))).reshape(-1, task.outputs)

    def importance(self, model, width):
        return np.abs(model)

    def save(self, model):
        return {"direction": model}

    def load(self, parts):
        return parts["direction"]

    def memory(self, shape):
        return 8 * shape.rows * shape.width

    def seconds(self, shape):
        return 0.01


def profit(y_true, y_pred, sample_weight=None):
    gain = np.where(y_true == 1, -2, 1) * (y_pred == 0)
    return float(np.average(gain, weights=sample_weight))

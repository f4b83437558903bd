import numpy as np
import pandas as pd
import pytest

from foldstack.cache.store import Store
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View, make_step_matrix
from foldstack.fold_steps.contract import as_matrix
from foldstack.learners.contract import Context
from foldstack.training import step_work
from matrices import TASKS


@pytest.fixture
def view():
    """A frame as a view. Columns whose names start with `city` are categories of 4 levels."""

    def make_view(frame):
        columns = tuple(Column(n, "raw", 4 if n.startswith("city") else 0) for n in frame)
        return View.of(Matrix(as_matrix(frame, list(frame), len(frame)), columns))

    return make_view


@pytest.fixture
def stepped(view, tmp_path):
    """What a learner sees of the training rows and of new ones, and the step's stored state."""
    count = iter(range(100))

    def run(step, train, new=None, y=None, task="l2"):
        views = view(train), view(train if new is None else new)
        labels = Labels(TASKS[task], np.zeros(len(train)) if y is None else np.asarray(y))
        context = Context(len(train))
        fitted = step_work.fit_step(step, step, "step", views[0], labels, views[1], context, 1)
        state = Store(tmp_path).entry("step", next(count), build=lambda: fitted)
        outputs = (
            fitted["_train"],
            step_work.apply_step(step, state, views[1], context, 1)["values"],
        )
        seen = [
            View.of(rows.matrix, [make_step_matrix(values, state)])
            for rows, values in zip(views, outputs, strict=True)
        ]
        names = [column.name for column in seen[0].columns]
        return *(pd.DataFrame(rows.dense(), columns=names) for rows in seen), state

    return run


@pytest.fixture
def tables():
    """Training rows, and new rows that reach further. `gaps` has missing values, `ties` few."""
    random = np.random.default_rng(0)

    def table(rows, reach):
        frame = pd.DataFrame(
            {
                "bell": random.normal(5, 2 * reach, rows),
                "tail": random.lognormal(0, reach, rows),
                "gaps": np.where(random.random(rows) < 0.2, np.nan, random.normal(0, reach, rows)),
                "ties": random.binomial(8 * reach, 0.4, rows),
            }
        )
        return frame.astype(np.float32).astype(float)

    return table(401, 1), table(100, 2)

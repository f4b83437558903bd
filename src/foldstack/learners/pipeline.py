"""A scikit-learn pipeline that picks and encodes the file's own columns."""

from typing import Any

import numpy as np

from foldstack.cache import objects
from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.core.pandas_frames import to_pandas
from foldstack.errors import UserError
from foldstack.learners import estimators, skops_files
from foldstack.learners.contract import Job, Learner

READING_FRAMES = ("ColumnTransformer", "FunctionTransformer", "Encoder", "Vectorizer")


def reads_frames(estimator: Any) -> bool:
    """Tell whether any of its steps may want names or text, which the matrix does not have."""
    steps = (part for part in estimators.list_nested(estimator) if hasattr(part, "transform"))
    return any(
        type(step).__name__.endswith(READING_FRAMES)
        or not type(step).__module__.startswith("sklearn.")
        for step in steps
    )


class FramePipeline(Learner):
    """A pipeline, given as a Python object, that gets the raw columns as a pandas frame."""

    libraries, reads_raw = ("sklearn",), True

    def __init__(self, estimator: str) -> None:
        self.name, self.template = estimator, objects.find_objects(estimator).get(estimator)
        self.keeps_rows = estimators.keeps_rows(getattr(self.template, "get_params", dict)())

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        job.context.check_clock()
        template = objects.get_object(self.name) if self.template is None else self.template
        estimator = estimators.choose_for_task([template], job.labels.task)
        estimator = estimators.clone_with(estimator, estimators.fill_seeds(estimator, job.context))
        rows, labels = estimators.resample_by_weight(estimator, job)
        inputs = _read_frame(rows)
        column = _find_text_column(estimator, inputs)
        try:
            with estimators.limit_to_one_thread():
                fitted = estimators.fit(estimator, _select(inputs, column), labels, job.context)
        except (KeyError, TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(
                f"The pipeline cannot be fitted: {reason}. It gets a pandas frame of the file's "
                "columns, without the id and the target. Mend its steps."
            ) from error
        return {"estimator": fitted, "column": column}, []

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        inputs = _select(_read_frame(rows), model["column"])
        with estimators.limit_to_one_thread():
            return estimators.predict(model["estimator"], inputs, task)

    def save(self, model: Artifacts) -> Artifacts:
        data = skops_files.dump(model["estimator"], [self.name], ())
        return {"estimator.skops": data, "column": model["column"]}

    def load(self, artifacts: Artifacts) -> Artifacts:
        estimator = skops_files.load(artifacts["estimator.skops"], [self.name], ())
        return {"estimator": estimator, "column": artifacts["column"]}


def _read_frame(rows: View) -> Any:
    return to_pandas(rows.read_raw())


def _select(frame: Any, text_column: str | None) -> Any:
    return frame if text_column is None else frame[text_column].fillna("")


def _find_text_column(estimator: Any, frame: Any) -> str | None:
    """Name the column for a pipeline that starts with a vectorizer, which takes only one."""
    if not type(getattr(estimator, "steps", [[None]])[0][-1]).__name__.endswith("Vectorizer"):
        return None
    texts = [name for name, column in frame.items() if column.dtype.kind == "O"]
    if len(texts) != 1:
        raise UserError(
            f"The pipeline starts with a vectorizer, but the table has {len(texts)} columns of "
            "text. Name the one to use in a ColumnTransformer."
        )
    return str(texts[0])

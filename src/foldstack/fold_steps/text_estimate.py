"""What a linear model makes of the free text, as a feature for trees."""

from typing import Any

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import MAX_CLASSES_ENCODED, Features, State, split_folds
from foldstack.learners.contract import Context, Job
from foldstack.learners.term_weights import apply_term_weights, fit_term_weights
from foldstack.learners.text_linear import TextLinear

MODELS = 5
# The penalty is fixed, since choosing it would show each row's label to its own feature. A tree
# needs only the order of the estimates, which changes little with it.
FOR_CLASSES, FOR_AMOUNTS = {"C": 2, "max_iter": 12}, {"C": 0.5, "max_iter": 12}


class TextEstimate:
    """The raw scores of cross-fitted linear models of TF-IDF. New rows get their mean."""

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        task, fold = labels.task, labels.partition(MODELS, context.seed)
        weights = fit_term_weights(rows, task.outputs)
        if not weights or fold.min() == fold.max():
            return {}, {}
        names, outputs = ["text_estimate"], np.zeros(1, int)
        if task.kind == "multiclass":
            outputs = np.argsort(-np.bincount(labels.y), kind="stable")[:MAX_CLASSES_ENCODED]
            names = [f"text_estimate_of_{task.classes[code]}" for code in outputs]
        learner = TextLinear(FOR_AMOUNTS if task.kind == "regression" else FOR_CLASSES)
        inputs, solutions = apply_term_weights(weights, rows), []
        scores = np.empty((len(rows), len(names)))
        for others, held in split_folds(fold):
            job = Job(rows.take(others), labels.take(others), context)
            solutions.append(learner.fit_path(job, inputs[others], None)[0][-1][:, outputs])
            scores[held] = _score(inputs[held], solutions[-1])
        solution = np.mean(solutions, axis=0).astype(np.float32)
        state = {"terms": weights, "solution": solution, "names": names}
        return state, dict(zip(names, scores.T, strict=True))

    def transform(self, rows: View, state: State, context: Context) -> Features:
        scores = _score(apply_term_weights(state["terms"], rows), state["solution"])
        return dict(zip(state["names"], scores.T, strict=True))


def _score(inputs: Any, solution: np.ndarray) -> np.ndarray:
    return np.asarray(inputs @ solution[:-1] + solution[-1])

"""The findings at the top of report.html, each a headline and its details."""

from collections.abc import Iterator, Sequence
from statistics import stdev

import numpy as np

from foldstack.core.labels import Task
from foldstack.features.findings import LARGE_SHIFT, MIN_ROWS_TO_COMPARE, SOME_SHIFT
from foldstack.reports.axes import format_number
from foldstack.reports.diagnostics import Diagnostics, PredictionShift
from foldstack.reports.rendering import format_percent
from foldstack.reports.segments import WeakestSegments
from foldstack.reports.summary import METHOD_NAMES, TUNED, format_score
from foldstack.runs.scores import RunScores, is_tuned
from foldstack.stacking.stack import POSTPROCESSED

Findings = Iterator[tuple[str, str]]

DOMINANT_SHARE = 0.5


def describe_score(scores: RunScores) -> Findings:
    stack, count = scores["stack"], len(scores["models"])
    what = f"The {METHOD_NAMES[stack['method']]} of {count} models"
    if count == 1 or stack["method"] == "single":
        what = next(iter(scores["models"])) if count == 1 else f"The best of {count} models"
        what += ", calibrated by the meta-learner," if stack["method"] == "meta" else ""
    what += ", post-processed," * (POSTPROCESSED in stack.get("candidates", ()))
    text = "Higher is better." if scores["higher_is_better"] else "Lower is better."
    if len(folds := [score for score in stack["folds"] if score is not None]) > 1:
        low, high, std = (format_score(statistic(folds)) for statistic in (min, max, stdev))
        text += f" The folds range from {low} to {high}, with a standard deviation of {std}."
    if is_tuned(scores):
        text += f" {TUNED}"
    if "holdout" in stack:
        text += f" On the holdout, which no fold saw, it scores {format_score(stack['holdout'])}."
    if (covered := scores["rows_validated"]) < (rows := scores["rows"]):
        text += f" This page covers the {covered:,} of {rows:,} training rows that are validated."
    yield f"{what} scores {scores['metric']} {format_score(stack['oof'])} out of fold (OOF).", text


def describe_gain(name: str, score: float, gain: float, margin: float | None) -> Findings:
    """Compare the stack with the best single model, given that model's name and score."""
    alone = f"The best single model is {name}, at {format_score(score)}."
    text = f"{alone} The stack is {'better' if gain > 0 else 'worse'} by {format_score(abs(gain))}"
    if gain == 0:
        yield "The stack scores the same as the best model.", alone
    elif margin is None:
        yield "There are too few rows to tell the stack's gain from noise.", f"{text}."
    else:
        headline = "The stack and the best model are within noise of each other."
        if gain > margin:
            headline = "The stack beats the best model by more than noise."
        elif gain < -margin:
            headline = "The stack is worse than the best model."
        yield headline, f"{text} ± {format_score(margin)} (95% confidence interval)."


def describe_threshold(scores: RunScores) -> Findings:
    if threshold := scores.get("threshold"):
        recall, precision = (format_percent(threshold["oof"][n]) for n in ("recall", "precision"))
        text = f"That follows threshold.{threshold['rule']}={threshold['wanted']}. "
        text += f"Out of fold it gives a recall of {recall} at a precision of {precision}."
        yield f"Rows above {format_number(threshold['at'])} are classified as positive.", text


def describe_errors(oof: Diagnostics, task: Task) -> Findings:
    if curves := oof.get("binary"):
        predicted, observed = map(format_percent, oof["calibration"]["means"])
        captured = format_percent(curves["cumulative_gain"][0])
        error = 100 * oof["calibration"]["error"]
        text = f"KS is {curves['ks']:.3f}. The mean probability is {predicted}, against {observed} "
        text += f"observed. The expected calibration error is {error:.2g} percentage points."
        yield f"The top decile of predictions captures {captured} of class {task.classes[1]}.", text
    if lists := oof.get("lists"):
        first, chance = format_percent(lists["shares"][0]), format_percent(lists["chance"][0])
        text = f"A random order would achieve {chance}."
        yield f"The best item comes first in {first} of the lists.", text
    if residuals := oof.get("residuals"):
        median, p90 = map(format_number, (residuals["median_error"], residuals["p90_error"]))
        text = f"90% are within {p90}. The worst 1% of the rows account for "
        text += f"{format_percent(residuals['worst_share'])} of the squared error."
        yield f"Half of the predictions are within {median} of the target.", text
    if confusion := oof.get("confusion"):
        names = confusion["names"]
        mistakes = np.array(confusion["counts"]) * (1 - np.eye(len(names)))
        true, wrong = np.unravel_index(mistakes.argmax(), mistakes.shape)
        text = f"The commonest mistake is to predict {names[wrong]} for class {names[true]}, in "
        text += f"{format_percent(confusion['shares'][true][wrong])} of its rows."
        headline = f"Accuracy is {format_percent(confusion['accuracy'])}."
        yield headline, text if mistakes.any() else ""


def describe_importance(features: Sequence[tuple[str, float]]) -> Findings:
    if features:
        (first, share), rest = features[0], features[1:3]
        text = f"It has {format_percent(share)} of the total importance"
        if rest:
            text += f", ahead of {' and '.join(f'{n} ({format_percent(s)})' for n, s in rest)}"
        if share > DOMINANT_SHARE and rest:
            text += ". Check it for leakage: it must be known when the prediction is made"
        yield f"The most important feature is {first}.", f"{text}."


def describe_segments(segments: WeakestSegments | None, metric: str) -> Findings:
    if segments and segments["weakest"]:
        worst = segments["weakest"][0]
        score, share = format_score(worst["score"]), worst["rows"] / segments["rows"]
        text = f"That segment has {format_percent(share)} of the rows, and its {metric} is {score}."
        yield f"The stack is weakest where {worst['name']}.", text


def describe_shift(shift: PredictionShift | None) -> Findings:
    if shift is None or shift["rows"] < MIN_ROWS_TO_COMPARE:
        return
    text = f"Their population stability index (PSI) is {shift['psi']:.3f}."
    if shift["psi"] <= SOME_SHIFT:
        yield "Test predictions are distributed like the OOF predictions.", text
    else:
        degree = "a lot" if shift["psi"] > LARGE_SHIFT else "somewhat"
        text += " The OOF score may not carry over; step=eda shows which columns drift."
        yield f"Test predictions differ {degree} from the OOF predictions.", text

"""A run's findings in plain words, each a headline and its grounds."""

from collections.abc import Iterator, Mapping
from statistics import stdev
from typing import Any

import numpy as np

from foldstack.features.findings import FEWEST_ROWS_TO_COMPARE, LARGE_SHIFT, SOME_SHIFT
from foldstack.reports.axes import number
from foldstack.reports.rendering import percent
from foldstack.reports.summary import METHOD_NAMES, format_score
from foldstack.validation.scoring import Scorer

Verdicts = Iterator[tuple[str, str]]
Parts = Mapping[str, Any]

DOMINANT_SHARE = 0.5


def verdicts(parts: Parts, scorer: Scorer) -> list[tuple[str, str]]:
    """`parts` are the values that the page is filled with."""
    return [
        *_score(parts["scores"]),
        *_gain(parts),
        *_decision(parts["scores"]),
        *_errors(parts["oof"], scorer),
        *(parts["section"].findings if parts["section"] else ()),
        *_drivers(parts),
        *_shift(parts["test"]),
    ]


def _score(scores: Parts) -> Verdicts:
    stack, count = scores["stack"], len(scores["models"])
    what = f"The {METHOD_NAMES[stack['method']]} of {count} models"
    if count == 1 or stack["method"] == "single":
        what = next(iter(scores["models"])) if count == 1 else f"The best of {count} models"
    side = "Higher" if scores["higher_is_better"] else "Lower"
    text, folds = f"{side} is better.", [score for score in stack["folds"] if score is not None]
    if len(folds) > 1:
        text += (
            f" The folds range from {format_score(min(folds))} to {format_score(max(folds))}, "
            f"with a deviation of {format_score(stdev(folds))}."
        )
    if "holdout" in stack:
        text += f" On the holdout, which no fold saw, it scores {format_score(stack['holdout'])}."
    if scores["rows_validated"] < scores["rows"]:
        text += (
            f" This page covers the {scores['rows_validated']:,} of {scores['rows']:,} training "
            "rows that a fold validates."
        )
    yield f"{what} scores {scores['metric']} {format_score(stack['oof'])} out of fold.", text


def _gain(parts: Parts) -> Verdicts:
    if not parts["gain"]:
        return
    size, margin, best = parts["gain"]["size"], parts["gain"]["margin"], parts["best"]
    alone = (
        f"The best model alone is {best}, at "
        f"{format_score(parts['scores']['models'][best]['oof'])}."
    )
    text = f"{alone} The stack is {'better' if size > 0 else 'worse'} by {format_score(abs(size))}"
    if size == 0:
        yield "The stack scores the same as the best model.", alone
    elif margin is None:
        yield "There are too few rows to tell the stack's gain from noise.", f"{text}."
    else:
        headline = "The stack and the best model are within noise of each other."
        if size > margin:
            headline = "The stack's gain is more than noise."
        elif size < -margin:
            headline = "The stack is worse than the best model."
        yield headline, f"{text}, give or take {format_score(margin)} (95% interval)."


def _decision(scores: Parts) -> Verdicts:
    if decided := scores.get("threshold"):
        counts = decided["oof"]
        yield (
            f"Rows above {number(decided['at'])} are called positive.",
            f"That follows threshold.{decided['rule']}={decided['wanted']}. Out of fold it gives a "
            f"recall of {percent(counts['recall'])} at a precision of "
            f"{percent(counts['precision'])}.",
        )


def _errors(oof: Parts, scorer: Scorer) -> Verdicts:
    if binary := oof.get("binary"):
        predicted, observed = map(percent, oof["calibration"]["means"])
        yield (
            f"The highest-scored tenth of the rows holds {percent(binary['caught'][0])} of class "
            f"{scorer.labels.task.classes[1]}.",
            f"KS is {binary['ks']:.3f}. The probabilities average {predicted} against {observed} "
            f"observed, and a tenth's mean is typically {100 * oof['calibration']['error']:.2g} "
            "percentage points off.",
        )
    if lists := oof.get("lists"):
        yield (
            f"The best item comes first in {percent(lists['shares'][0])} of the lists.",
            f"In a random order it would in {percent(lists['chance'][0])}.",
        )
    if residuals := oof.get("residuals"):
        yield (
            f"Half of the predictions are within {number(residuals['median'])} of the target.",
            f"Nine in ten are within {number(residuals['ninetieth'])}. The worst hundredth of the "
            f"rows makes {percent(residuals['worst_share'])} of the squared error.",
        )
    if confusion := oof.get("confusion"):
        counts = np.array(confusion["counts"]) * (1 - np.eye(len(confusion["names"])))
        true, called = np.unravel_index(counts.argmax(), counts.shape)
        mistake = (
            f"The commonest mistake is to take {confusion['names'][true]} for "
            f"{confusion['names'][called]}, in {percent(confusion['shares'][true][called])} of "
            "its rows."
        )
        right = f"{percent(confusion['accuracy'])} of the rows get the right class."
        yield right, mistake if counts.any() else ""


def _drivers(parts: Parts) -> Verdicts:
    if features := parts["features"]:
        (first, share), rest = features[0], features[1:3]
        text = f"It has {percent(share)} of the importance"
        if rest:
            text += f", before {' and '.join(f'{n} ({percent(s)})' for n, s in rest)}"
        if share > DOMINANT_SHARE and rest:
            text += ". Check that it is known when the prediction is needed"
        yield f"The models lean most on {first}.", f"{text}."
    if parts["segments"] and (weakest := parts["segments"]["weakest"]):
        one, scores = weakest[0], parts["scores"]
        yield (
            f"The stack is weakest where {one['column']} is {one['band']}.",
            f"There {scores['metric']} is {format_score(one['score'])}, on "
            f"{percent(one['rows'] / parts['segments']['rows'])} of the rows.",
        )


def _shift(test: Parts | None) -> Verdicts:
    if test is None or test["rows"] < FEWEST_ROWS_TO_COMPARE:
        return
    psi = f"Their PSI is {test['psi']:.3f}."
    if test["psi"] <= SOME_SHIFT:
        yield "Test predictions look like the OOF predictions.", psi
    else:
        degree = "a lot" if test["psi"] > LARGE_SHIFT else "somewhat"
        yield (
            f"Test predictions differ {degree} from the OOF predictions.",
            f"{psi} The OOF score may not carry over; step=eda shows which columns drift.",
        )

"""Findings on the target, what predicts it, and whether validation will resemble the test."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldstack.core.column_statistics import rank_values
from foldstack.data.patterns import matches_column
from foldstack.eda import findings
from foldstack.eda.analysis import Analysis
from foldstack.eda.associations import Association, measure_strength
from foldstack.eda.findings import MAX_NAMED, Finding, Remedy, pluralise
from foldstack.eda.frames import Frames
from foldstack.eda.profiles import profile_column
from foldstack.errors import format_names
from foldstack.features.findings import LARGE_SHIFT, SOME_SHIFT
from foldstack.reports.bins import bin_column, format_value
from foldstack.reports.rendering import format_percent

RARE_CLASS, SKEWED, NEARLY_ALL = 0.1, 1.5, 0.9


def _check_leaks(analysis: Analysis) -> Iterator[Finding]:
    competition = analysis.frames.competition
    metric = "R2" if analysis.frames.labels.task.kind == "regression" else "AUC"
    for name, score in analysis.leaks.items():
        text, remedy = f"Alone it gives an out-of-fold {metric} of {score:.4f}.", None
        headline = f"{name} is likely a leak."
        if matches_column(competition.allow, name):
            text += " Training uses it, because allow names it."
        elif reason := analysis.leak_reasons[name]:
            text += f" Training drops it: {reason}."
            does = "If it is known when the prediction is made, keep it"
            remedy = findings.suggest_names(does, "allow", [name], competition)
        else:
            headline = f"{name} alone nearly gives the target."
            text += " Training uses it, because the test file has it filled."
            does = "If it is known only after the outcome, leave it out"
            remedy = findings.suggest_names(does, "exclude", [name], competition)
        yield Finding("leak", 100, headline, text, [name], remedy)


def _describe_trends(columns: list[Association], is_binary: bool) -> str:
    """Say which way the target moves with each column whose effect is mostly monotonic."""
    trends: dict[str, list[str]] = {}
    for column in columns:
        if column.spearman is not None and abs(column.spearman) > column.strength / 2:
            what = f"share of class {column.class_name}" if column.class_name else "target"
            way = "rises" if column.spearman > 0 else "falls"
            trends.setdefault(f"The {what}{' rate' * is_binary} {way}", []).append(column.name)
    return "".join(f"{trend} with higher {format_names(trends[trend])}. " for trend in trends)


def _check_strongest(analysis: Analysis) -> Iterator[Finding]:
    if not (significant := [column for column in analysis.strong if column.is_significant]):
        headline = f"No {'other ' * bool(analysis.leaks)}column alone clearly predicts the target."
        text = "Columns may still predict it together, or through the other tables."
        yield Finding("strongest", 85, headline, text)
        return
    top, names = significant[:3], [column.name for column in significant[:3]]
    subject = "columns are" if top[1:] else "column is"
    headline = f"The most predictive {subject} {format_names(names)}."
    strengths = format_names(f"{column.strength:.2f}" for column in top)
    text = f"Strength (correlation ratio, 0 to 1): {strengths}. "
    text += _describe_trends(top, analysis.frames.labels.task.kind == "binary")
    total = len(analysis.associations)
    text += f"Columns with a significant effect: {len(significant):,} of {total:,}."
    yield Finding("strongest", 85, headline, text, names)


def _check_balance(analysis: Analysis) -> Iterator[Finding]:
    data = analysis.frames.data
    task, y, also, remedy = data.labels.task, data.labels.y, data.competition.also, None
    if not task.classes:
        return
    sizes = np.bincount(y.astype(np.int64), minlength=len(task.classes))
    rare, common = (task.classes[at] for at in (sizes.argmin(), sizes.argmax()))
    is_rare = sizes.min() / len(y) < 2 * RARE_CLASS / len(sizes)
    headline = "The classes are imbalanced." if is_rare else "No class is rare."
    text = f"Class {rare} is the rarest, with {pluralise(sizes.min(), 'row')} "
    text += f"({format_percent(sizes.min() / len(y))}). Always predicting {common} "
    text += f"gives an accuracy of {format_percent(sizes.max() / len(y))}."
    metric = "average_precision" if task.kind == "binary" else "macro_f1"
    if is_rare and task.kind != "regression" and metric not in (data.metric.name, *also):
        keys = {"also": ",".join([*also, metric])}
        remedy = findings.suggest_overrides("To add a metric suited to rare classes", keys)
    yield Finding("balance", 62 if is_rare else 25, headline, text, remedy=remedy)


def _check_distribution(analysis: Analysis) -> Iterator[Finding]:
    labels = analysis.frames.data.labels
    if labels.task.classes:
        return
    profile = profile_column(pl.Series(labels.y))
    text = f"runs from {profile.summary}, mean {format_value(labels.y.mean())}."
    if labels.skew > SKEWED:
        keys, is_log = {"model": "lightgbm", "model.scale": "log"}, labels.task.scale == "log"
        remedy = None if is_log else findings.suggest_overrides("To try a log transform", keys)
        headline = f"The target has a long upper tail, with a skewness of {labels.skew:.1f}."
        yield Finding("skew", 62, headline, f"It {text}", remedy=remedy)
    else:
        yield Finding("range", 25, f"The target {text}")
    if profile.cap:
        value, rows = profile.cap
        share = format_percent(rows / len(labels))
        text = f"{pluralise(rows, 'row')} ({share}) are at that maximum."
        yield Finding("cap", 70, f"The target looks capped at {format_value(value)}.", text)


def _check_row_order(analysis: Analysis) -> Iterator[Finding]:
    labels, bins = analysis.frames.labels, bin_column(pl.Series(analysis.frames.rows), 20)
    strength, is_significant = measure_strength(bins, labels, rank_values(labels.y))
    if is_significant:
        text = f"The row number has a strength of {strength:.2f}. The file may be sorted by time "
        text += "or target, so that a sequential id would leak. Neither is used as a feature."
        headline = "The order of the training rows predicts the target."
        yield Finding("order", min(25 + 100 * strength, 75), headline, text)


def _check_duplicate_rows(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    if not (names := [name for name in frames.train.columns if name not in analysis.id_like]):
        return
    rows = pl.DataFrame({"row": frames.train[names].hash_rows(), "y": frames.data.labels.y})
    copies = rows.filter(pl.col("row").is_duplicated())
    if share := copies.height / rows.height:
        conflicting = copies.filter(pl.col("y").n_unique().over("row") > 1).height
        headline = f"{copies.height:,} training rows ({format_percent(share)}) have a duplicate."
        text = f"In {conflicting:,} of them the copies have different targets. Copies in different "
        text += "folds make the OOF score optimistic; cv.group keeps such rows together."
        yield Finding("duplicate rows", min(20 + 300 * share, 72), headline, text)


def _suggest_folds(frames: Frames, does: str, keys: dict[str, str], column: str) -> Remedy | None:
    """Suggest other folds, if the present ones are shuffled and the column can split the rows."""
    cv, profile = frames.competition.cv, frames.profiles[column]
    is_shuffled = cv.scheme in ("stratified", "kfold") and cv.repeats == 1 and not cv.time
    can_split = not profile.missing and profile.distinct > 2 * cv.folds
    is_usable = can_split and column in frames.data.train.schema
    return findings.suggest_overrides(does, keys) if is_shuffled and is_usable else None


def _check_test_split(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    for name, (train, test) in frames.dates.items():
        if test is not None and np.mean(test > np.nanquantile(train, 0.99)) > NEARLY_ALL:
            headline = f"The test rows are later than the training rows, by {name}."
            if frames.competition.cv.time:
                yield Finding("time", 45, headline, "The folds are already split by time.", [name])
                continue
            text = "Shuffled folds let models see the future, which makes the OOF score optimistic."
            keys = {"cv": "time", "cv.time": name}
            remedy = _suggest_folds(frames, "To validate on later rows", keys, name)
            yield Finding("time", 92, headline, text, [name], remedy)
    for name, _, share, _ in analysis.new_levels:
        if frames.competition.cv.group == name:
            continue
        if share > NEARLY_ALL and frames.profiles[name].distinct < frames.train.height / 2:
            percent = format_percent(share)
            headline = f"{name} repeats in training, but is new in {percent} of test rows."
            text = "Folds that split its groups make the OOF score optimistic."
            remedy = _suggest_folds(frames, "To use grouped folds", {"cv.group": name}, name)
            yield Finding("groups", 88, headline, text, [name], remedy)


def _check_drift(analysis: Analysis) -> Iterator[Finding]:
    adversarial, psi = analysis.adversarial, analysis.psi
    if adversarial is None:
        return
    shifted = [name for name in psi if psi[name] > SOME_SHIFT]
    large = [name for name in shifted if psi[name] > LARGE_SHIFT]
    text = f"Adversarial validation gives an AUC of {adversarial.auc:.3f}, where 0.5 is chance"
    if not adversarial.is_significant and not large:
        text += f". The largest population stability index (PSI) is {max(psi.values()):.3f}."
        yield Finding("no drift", 40, "Training and test rows look alike.", text)
        return
    if adversarial.is_significant:
        text += f", mostly from {format_names(list(adversarial.importance)[:3])}"
    if shifted:
        named = (f"{name} (PSI {psi[name]:.2f})" for name in shifted[: 2 * MAX_NAMED])
        text += f". Shifted: {format_names(named)}"
    suspects = large[:MAX_NAMED] or list(adversarial.importance)[:1]
    does = f"To see the OOF score without {format_names(suspects)}"
    remedy = findings.suggest_names(does, "exclude", suspects, analysis.frames.competition)
    weight = 55 + 60 * max(adversarial.auc - 0.5, 0)
    yield Finding("drift", weight, "Training and test rows differ.", f"{text}.", suspects, remedy)


def _check_test_columns(analysis: Analysis) -> Iterator[Finding]:
    if absent := analysis.frames.not_in_test:
        headline = f"Absent or empty in the test file: {format_names(absent)}."
        yield Finding("not in test", 70, headline, "Training drops them.", absent)
    if new := analysis.new_levels:
        text = " ".join(
            f"{name} has {count:,}, such as {example}, in {format_percent(share)} of the test rows."
            for name, count, share, (example, *_) in new[:MAX_NAMED]
        )
        headline = f"The test file has unseen categories in {pluralise(len(new), 'column')}."
        names = [levels.name for levels in new]
        yield Finding("new levels", min(22 + 100 * new[0].share, 59), headline, text, names)


CHECKS = (
    *(_check_leaks, _check_strongest, _check_balance, _check_distribution, _check_row_order),
    *(_check_duplicate_rows, _check_test_split, _check_drift, _check_test_columns),
)

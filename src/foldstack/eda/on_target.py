"""Findings on the target, what predicts it, and whether validation will resemble the test."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldstack.core.column_statistics import ranks
from foldstack.data.patterns import matches_column
from foldstack.eda import remedies
from foldstack.eda.on_columns import NAMED, counted
from foldstack.eda.profiles import profile
from foldstack.eda.relations import Relation, strength
from foldstack.eda.remedies import Finding, Remedy
from foldstack.eda.study import Study
from foldstack.eda.survey import Survey
from foldstack.eda.times import dated_columns
from foldstack.errors import listed
from foldstack.features.findings import LARGE_SHIFT, SOME_SHIFT
from foldstack.reports.bands import bands, spelt
from foldstack.reports.rendering import percent

RARE_CLASS, SKEWED, NEARLY_ALL = 0.1, 1.5, 0.9


def on_target(survey: Survey) -> Iterator[Finding]:
    for find in (_leaks, _strongest, _balance, _order, _twins, _later, _drift, _only_in_one):
        yield from find(survey)


def _leaks(survey: Survey) -> Iterator[Finding]:
    competition = survey.study.competition
    measure = "R2" if survey.study.labels.task.kind == "regression" else "AUC"
    for name, score in survey.leaks.items():
        text = f"Alone it gives an out-of-fold {measure} of {score:.4f}."
        remedy = None
        if matches_column(competition.allow, name):
            text += " Runs use it, since allow names it."
        else:
            text += " Runs keep it out."
            does = "If it is known when the prediction is needed, let it in"
            remedy = remedies.naming(does, "allow", [name], competition)
        yield Finding("leak", 100, f"{name} is likely a leak.", text, [name], remedy)


def _courses(strongest: list[Relation], study: Study) -> str:
    """Of the numbers whose link with the target runs mostly one way."""
    courses: dict[str, list[str]] = {}
    for one in strongest:
        if one.spearman is not None and abs(one.spearman) > one.strength / 2:
            what = f"The share of {one.towards}" if one.towards else "The target"
            what += " rate" if study.labels.task.kind == "binary" else ""
            way = "higher" if one.spearman > 0 else "lower"
            courses.setdefault(f"{what} is {way}", []).append(one.name)
    return "".join(f"{c} at high {' or '.join(names)}. " for c, names in courses.items())


def _strongest(survey: Survey) -> Iterator[Finding]:
    clear = [one for one in survey.strong if one.is_clear]
    if not clear:
        text = "Columns may still predict together, or through the other tables."
        yield Finding(
            "strongest",
            85,
            f"No {'other ' * bool(survey.leaks)}column alone clearly predicts the target.",
            text,
        )
        return
    names = [one.name for one in clear[:3]]
    headline = f"The strongest {'columns are' if names[1:] else 'column is'} {listed(names)}."
    text = f"Strength, from 0 to 1: {listed(f'{one.strength:.2f}' for one in clear[:3])}. "
    text += _courses(clear[:3], survey.study)
    text += f"Columns clearly above chance: {len(clear):,} of {len(survey.relations):,}."
    yield Finding("strongest", 85, headline, text, names)


def _balance(survey: Survey) -> Iterator[Finding]:
    contest = survey.study.contest
    task, y, metric = contest.labels.task, contest.labels.y, contest.metric.name
    if task.classes:
        sizes = np.bincount(y.astype(np.int64), minlength=len(task.classes))
        rare, common = (task.classes[at] for at in (sizes.argmin(), sizes.argmax()))
        is_rare = sizes.min() / len(y) < 2 * RARE_CLASS / len(sizes)
        headline = "The classes are unbalanced." if is_rare else "No class is rare."
        text = (
            f"The rarest, {rare}, has {counted(sizes.min(), 'row')} "
            f"({percent(sizes.min() / len(y))}). "
            f"Always saying {common} is right {percent(sizes.max() / len(y))} of the time."
        )
        telling = "average_precision" if task.kind == "binary" else "macro_f1"
        remedy = None
        if (
            is_rare
            and task.kind != "regression"
            and telling not in (metric, *contest.competition.also)
        ):
            also = ",".join([*contest.competition.also, telling])
            remedy = remedies.setting("To also score how rare rows fare", {"also": also})
        yield Finding("balance", 62 if is_rare else 25, headline, text, remedy=remedy)
        return
    own, skew = profile(pl.Series(y)), contest.labels.skew
    text = f"runs from {own.summary}, mean {spelt(y.mean())}."
    if skew > SKEWED:
        keys = {"model": "lightgbm", "model.scale": "log"}
        remedy = None if task.scale == "log" else remedies.setting("To try its logarithm", keys)
        headline = f"The target has a long upper tail, with a skew of {skew:.1f}."
        yield Finding("skew", 62, headline, f"It {text}", remedy=remedy)
    else:
        yield Finding("range", 25, f"The target {text}")
    for value, rows in [own.cap] if own.cap else []:
        text = f"{counted(rows, 'row')} ({percent(rows / len(y))}) have exactly that, its largest."
        yield Finding("cap", 70, f"The target looks capped at {spelt(value)}.", text)


def _order(survey: Survey) -> Iterator[Finding]:
    labels = survey.study.labels
    size, is_clear = strength(bands(pl.Series(survey.study.rows), 20), labels, ranks(labels.y))
    if is_clear:
        yield Finding(
            "order",
            min(25 + 100 * size, 75),
            "The training file's order tells something of the target.",
            f"A row's place has a strength of {size:.2f}. The file may be sorted by time or by "
            "target, and an id that follows its order would leak. Neither is used as a feature.",
        )


def _twins(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    names = [name for name in study.train.columns if name not in survey.id_like]
    if not names:
        return
    rows = pl.DataFrame({"row": study.train[names].hash_rows(), "y": study.contest.labels.y})
    twins = rows.filter(pl.col("row").is_duplicated())
    if twins.height:
        unlike = twins.filter(pl.col("y").n_unique().over("row") > 1).height
        share = twins.height / rows.height
        yield Finding(
            "duplicate rows",
            min(20 + 300 * share, 72),
            f"{twins.height:,} training rows ({percent(share)}) have a duplicate.",
            f"In {unlike:,} of them the copies disagree on the target. Copies of one record in "
            "different folds flatter the OOF score; cv.group keeps such rows together.",
        )


def _other_folds(study: Study, does: str, keys: dict[str, str], column: str) -> Remedy | None:
    """Only where the folds are plainly shuffled, and the training file's column can split them."""
    cv, own = study.competition.cv, study.profiles[column]
    is_plain = cv.scheme in ("stratified", "kfold") and cv.repeats == 1 and not cv.time
    can_split = not own.missing and own.distinct > 2 * cv.folds
    in_file = column in study.contest.train.schema
    return remedies.setting(does, keys) if is_plain and can_split and in_file else None


def _later(survey: Survey) -> Iterator[Finding]:
    study, cv = survey.study, survey.study.competition.cv
    for name, (train, test) in dated_columns(study).items():
        if test is not None and np.mean(test > np.nanquantile(train, 0.99)) > NEARLY_ALL:
            text = "Shuffled folds would let models see the future, and flatter the OOF score."
            keys = {"cv": "time", "cv.time": name}
            remedy = _other_folds(study, "To validate on later rows", keys, name)
            headline = f"By {name}, the test rows come after the training rows."
            if cv.time:
                yield Finding("time", 45, headline, "The folds already go by time.", [name])
            else:
                yield Finding("time", 92, headline, text, [name], remedy)
    for one in survey.new_levels:
        if one.share > NEARLY_ALL and study.profiles[one.name].distinct < study.train.height / 2:
            yield Finding(
                "groups",
                88,
                f"{one.name} repeats in training, but is new in {percent(one.share)} of test rows.",
                "Folds that split its rows would flatter the OOF score.",
                [one.name],
                _other_folds(study, "To keep them together", {"cv.group": one.name}, one.name),
            )


def _drift(survey: Survey) -> Iterator[Finding]:
    adversary, shifts = survey.adversary, survey.shifts
    if adversary is None:
        return
    shifted = [name for name, psi in shifts.items() if psi > SOME_SHIFT]
    large = [name for name in shifted if shifts[name] > LARGE_SHIFT]
    text = f"A model tells them apart with an AUC of {adversary.auc:.3f}, where 0.5 is chance"
    if not adversary.is_clear and not large:
        text += f", and the largest PSI is {max(shifts.values()):.3f}."
        yield Finding("no drift", 40, "Training and test rows look alike.", text)
        return
    if adversary.is_clear:
        text += f", mostly by {listed(list(adversary.shares)[:3])}"
    if shifted:
        text += f". Shifted: {listed(f'{n} (PSI {shifts[n]:.2f})' for n in shifted[: 2 * NAMED])}"
    suspects = large[:NAMED] or list(adversary.shares)[:1]
    does = f"To see what the OOF score owes to {listed(suspects)}"
    remedy = remedies.naming(does, "exclude", suspects, survey.study.competition)
    weight = 55 + 60 * max(adversary.auc - 0.5, 0)
    yield Finding("drift", weight, "Training and test rows differ.", f"{text}.", suspects, remedy)


def _only_in_one(survey: Survey) -> Iterator[Finding]:
    if absent := survey.study.not_in_test:
        headline = f"Absent or empty in the test file: {listed(absent)}."
        yield Finding("not in test", 70, headline, "Runs keep them out.", absent)
    if new := survey.new_levels:
        text = " ".join(
            f"{one.name} has {one.count:,}, such as {one.examples[0]}, in {percent(one.share)} of "
            "the test rows."
            for one in new[:NAMED]
        )
        headline = f"The test file has new levels in {counted(len(new), 'column')}."
        names = [one.name for one in new]
        yield Finding("new levels", min(22 + 100 * new[0].share, 59), headline, text, names)

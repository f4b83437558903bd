"""The baseline: the kernel's features and fold loop, as it computes them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.simple_features import definition as kernel
from benchmarks.simple_features.definition import APPLICANT, CREDIT


def features(folder: Path) -> pd.DataFrame:
    """Build training and test rows together, with one child table in memory at a time."""
    frame = _applications(folder)
    for summary in (_bureau, _previous, _pos, _instalments, _cards):
        frame = frame.join(summary(folder), on=APPLICANT)
    return frame


def _one_hot(frame: pd.DataFrame, missing: bool = True) -> tuple[pd.DataFrame, list[str]]:
    encoded = pd.get_dummies(frame, prefix_sep="=", dummy_na=missing, dtype=np.uint8)
    return encoded, [name for name in encoded if name not in frame]


def _summary(
    frame: pd.DataFrame,
    prefix: str,
    wanted: Mapping[str, str],
    averaged: Sequence[str] = (),
    key: str = APPLICANT,
) -> pd.DataFrame:
    statistics = {name: names.split() for name, names in wanted.items()}
    summary = frame.groupby(key).agg(statistics | {name: ["mean"] for name in averaged})
    return summary.set_axis([f"{prefix}{name}_{how}" for name, how in summary.columns], axis=1)


def _counted(frame: pd.DataFrame, prefix: str, summary: pd.DataFrame) -> pd.DataFrame:
    return summary.join(frame.groupby(APPLICANT).size().rename(f"{prefix}count"))


def _applications(folder: Path) -> pd.DataFrame:
    files = (folder / f"application_{role}.csv" for role in ("train", "test"))
    frame = pd.concat(map(pd.read_csv, files), ignore_index=True)
    frame = frame[frame["CODE_GENDER"] != "XNA"]
    for name in kernel.CODED:
        frame[name] = pd.factorize(frame[name])[0]
    frame = _one_hot(frame, missing=False)[0].copy()
    frame["DAYS_EMPLOYED"] = frame["DAYS_EMPLOYED"].replace(kernel.PLACEHOLDER_DAY, np.nan)
    return frame.assign(**{name: frame[a] / frame[b] for name, (a, b) in kernel.RATIOS.items()})


def _bureau(folder: Path) -> pd.DataFrame:
    balance, statuses = _one_hot(pd.read_csv(folder / "bureau_balance.csv"))
    balance = _summary(balance, "", kernel.BALANCE, statuses, CREDIT)
    credits, flags = _one_hot(pd.read_csv(folder / "bureau.csv"))
    credits = credits.join(balance, on=CREDIT)
    summary = _summary(credits, "bureau_", kernel.BUREAU, flags + [f"{s}_mean" for s in statuses])
    for status in ("Active", "Closed"):
        some = credits[credits[f"CREDIT_ACTIVE={status}"] == 1]
        summary = summary.join(_summary(some, f"{status}_", kernel.BUREAU))
    return summary


def _previous(folder: Path) -> pd.DataFrame:
    previous, flags = _one_hot(pd.read_csv(folder / "previous_application.csv"))
    ratio = previous["AMT_APPLICATION"] / previous["AMT_CREDIT"]
    previous = previous.join(ratio.rename("asked_to_given"))
    summary = _summary(previous, "previous_", kernel.PREVIOUS, flags)
    for status in ("Approved", "Refused"):
        some = previous[previous[f"NAME_CONTRACT_STATUS={status}"] == 1]
        summary = summary.join(_summary(some, f"{status}_", kernel.PREVIOUS))
    return summary


def _pos(folder: Path) -> pd.DataFrame:
    pos, flags = _one_hot(pd.read_csv(folder / "POS_CASH_balance.csv"))
    return _counted(pos, "pos_", _summary(pos, "pos_", kernel.POS, flags))


def _instalments(folder: Path) -> pd.DataFrame:
    paid = pd.read_csv(folder / "installments_payments.csv")
    paid["paid_to_due"] = paid["AMT_PAYMENT"] / paid["AMT_INSTALMENT"]
    paid["unpaid"] = paid["AMT_INSTALMENT"] - paid["AMT_PAYMENT"]
    delay = paid["DAYS_ENTRY_PAYMENT"] - paid["DAYS_INSTALMENT"]
    # The kernel floors these with Series.apply. The vectorised form is seconds quicker.
    paid["days_late"], paid["days_early"] = (days.where(days > 0, 0) for days in (delay, -delay))
    return _counted(paid, "instalment_", _summary(paid, "instalment_", kernel.INSTALMENTS))


def _cards(folder: Path) -> pd.DataFrame:
    cards = _one_hot(pd.read_csv(folder / "credit_card_balance.csv"))[0].drop(columns="SK_ID_PREV")
    wanted = dict.fromkeys(cards.columns.drop(APPLICANT), kernel.EVERY_CARD_COLUMN)
    return _counted(cards, "card_", _summary(cards, "card_", wanted))


def fold_fits(frame: pd.DataFrame, folds: pd.Series, threads: int) -> Iterator[tuple]:
    """Yield for each fold its seconds, its rounds, and its predictions by applicant."""
    import lightgbm

    frame = frame.set_index(APPLICANT)
    target = frame.pop("TARGET")
    frame = frame.set_axis([f"f{place}" for place in range(frame.shape[1])], axis=1)
    fold, test = folds.reindex(frame.index), frame[target.isna()]
    for number in range(kernel.FOLDS):
        start = time.perf_counter()
        rows = (target.notna() & (fold != number), fold == number)
        parts, answers = tuple(frame[r] for r in rows), tuple(target[r] for r in rows)
        model = lightgbm.LGBMClassifier(**kernel.MODEL, n_jobs=threads, verbose=-1)
        stopping = lightgbm.early_stopping(kernel.PATIENCE, verbose=False)
        model.fit(
            parts[0], answers[0], eval_X=parts, eval_y=answers, eval_metric="auc",
            callbacks=[stopping],
        )  # fmt: skip
        predicted = pd.Series(model.predict_proba(parts[1])[:, 1], parts[1].index)
        model.predict_proba(test)
        yield time.perf_counter() - start, model.best_iteration_, predicted

"""Generated card statements in the format of Kaggle's file, and a test file like it."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.stand_in_draws import Draws, logistic, make_table
from foldstack.competitions.stand_in_files import format_like_r, write_files
from foldstack.competitions.uci_credit import statements
from foldstack.competitions.uci_credit.statements import PAID_IN_FULL, REVOLVING, STATUS_COLUMNS

SIZES = {"UCI_Credit_Card.csv": 30_000, "UCI_Credit_Card_test.csv": 10_000}
TARGET = "default.payment.next.month"


def write(folder: Path, scale: float, seed: int = 0) -> None:
    write_files(folder, SIZES, scale, seed, _draw_clients, TARGET)


def _draw_clients(draw: Draws, numbers: np.ndarray) -> pl.DataFrame:
    strain, appetite = draw.normal(), draw.normal()
    limit = draw.amount(130_000 * np.exp(-0.3 * strain), 0.8, step=10_000)
    pays_in_full = draw.chance(logistic(-0.8 - appetite))
    statuses, bills, payments = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()
    due = limit * logistic(draw.normal(appetite - 0.5))
    for _ in STATUS_COLUMNS:
        late = draw.chance(logistic(1.5 * strain - 2.4))
        on_time = np.where(pays_in_full, PAID_IN_FULL - draw.flag(0.4), REVOLVING)
        share = np.where(late, 0, np.where(pays_in_full, 1, draw.uniform(0.03, 0.15)))
        statuses.insert(0, np.where(late, 1 + draw.count(1.0), on_time))
        payments.insert(0, due.clip(0) * share)
        due = due - payments[0] + limit * draw.normal(0.04, 0.03)
        bills.insert(0, due)
    names = statements.BILL_COLUMNS + statements.PAYMENT_COLUMNS
    return make_table(
        ID=numbers + 1,
        LIMIT_BAL=format_like_r(limit),
        SEX=draw.level({1: 40, 2: 60}),
        EDUCATION=draw.level({0: 0.1, 1: 35, 2: 47, 3: 16, 4: 0.4, 5: 1, 6: 0.2}),
        MARRIAGE=draw.level({0: 0.2, 1: 45, 2: 53, 3: 1}),
        AGE=20 + draw.amount(12, 0.6, step=1).clip(1, 59).astype(np.int64),
        **dict(zip(STATUS_COLUMNS, statuses, strict=True)),
        **{name: format_like_r(sums) for name, sums in zip(names, bills + payments, strict=True)},
        **{TARGET: draw.flag(logistic(1.3 * strain + 0.4 * appetite - 1.7))},
    )

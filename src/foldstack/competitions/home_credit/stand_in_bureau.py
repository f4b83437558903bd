"""Stand-in bureau records. One trait leaves open credits unpaid; another puts months in arrears."""

import numpy as np
import polars as pl

from foldstack.competitions.home_credit.lending import DAYS_PER_MONTH, HISTORY_DAYS
from foldstack.competitions.stand_in_draws import Draws, logistic, make_table, pick

KINDS = {
    "Consumer credit": 73, "Credit card": 23, "Car loan": 1.6, "Mortgage": 1.2, "Microloan": 0.9,
    "Loan for business development": 0.12, "Another type of loan": 0.05,
    "Unknown type of loan": 0.04, "Loan for working capital replenishment": 0.03,
}  # fmt: skip
TERM_DAYS = {184: 25, 365: 32, 730: 15, 1096: 13, 1826: 13, 31_000: 2}
CENTURY_AGO = -41_850.0


def draw_bureau(
    applicants: Draws, ids: np.ndarray, first_id: int, traits: dict[str, np.ndarray]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Draw the credits, and their monthly statuses."""
    draw, owner, _ = applicants.children(applicants.records(0.86, 5.6))
    debt, arrears = traits["bureau_debt"][owner], traits["bureau_arrears"][owner]
    credit_ids = first_id + np.arange(draw.size)
    opened = -(HISTORY_DAYS * draw.uniform() ** 1.5).astype(int)
    due = opened + draw.level(TERM_DAYS).to_numpy()
    ended = np.maximum(opened, due - draw.between(0, 90))
    closed = (ended < 0) & draw.chance(0.97)
    kind = draw.level(KINDS)
    credit = draw.amount(125_000, 1.2)
    owed = (credit * logistic(draw.normal(1.2 * debt, 0.7)) * ~closed).round(2)
    overdue = ~closed & draw.chance(0.007)
    open_status = draw.level({"Active": 99, "Sold": 1, "Bad debt": 0.003})
    bureau = make_table(
        SK_ID_CURR=ids[owner],
        SK_ID_BUREAU=credit_ids,
        CREDIT_ACTIVE=pick(closed, "Closed", open_status),
        CREDIT_CURRENCY=draw.level({"currency 1": 99.9, "currency 2": 0.07, "currency 3": 0.01}),
        DAYS_CREDIT=opened,
        CREDIT_DAY_OVERDUE=overdue * draw.between(1, 300),
        DAYS_CREDIT_ENDDATE=draw.sometimes(0.94, pick(draw.chance(1e-4), CENTURY_AGO, 1.0 * due)),
        DAYS_ENDDATE_FACT=pick(closed, 1.0 * ended),
        AMT_CREDIT_MAX_OVERDUE=draw.sometimes(0.33, draw.amount(5000, 1.3) * draw.flag(0.2)),
        CNT_CREDIT_PROLONG=draw.count(0.006),
        AMT_CREDIT_SUM=credit,
        AMT_CREDIT_SUM_DEBT=draw.sometimes(0.85, owed),
        AMT_CREDIT_SUM_LIMIT=draw.sometimes(
            0.64, draw.amount(40_000, 1) * (kind == "Credit card").to_numpy() * ~closed
        ),
        AMT_CREDIT_SUM_OVERDUE=overdue * draw.amount(2000, 1.5),
        CREDIT_TYPE=kind,
        DAYS_CREDIT_UPDATE=np.where(closed, ended, np.maximum(opened, -draw.between(0, 60))),
        AMT_ANNUITY=draw.sometimes(0.35, draw.amount(12_000, 1) * draw.flag(0.45)),
    )
    reported = applicants.chance(0.45)[owner]
    months = reported * (1 - opened / DAYS_PER_MONTH).astype(int)
    last_month = np.where(closed, ended / DAYS_PER_MONTH, 0)
    return bureau, _draw_statuses(draw, months, credit_ids, last_month, arrears)


def _draw_statuses(
    credits: Draws, months: np.ndarray, ids: np.ndarray, last_month: np.ndarray, arrears: np.ndarray
) -> pl.DataFrame:
    draw, credit, months_ago = credits.children(months)
    late = draw.chance(logistic(1.5 * arrears - 4)[credit])
    behind = pick(late, draw.level({"1": 70, "2": 7, "3": 3, "4": 2, "5": 18}), "0")
    while_open = pick(draw.chance(0.4), "X", behind)
    return make_table(
        SK_ID_BUREAU=ids[credit],
        MONTHS_BALANCE=-months_ago,
        STATUS=pick(-months_ago > last_month[credit], "C", while_open),
    )

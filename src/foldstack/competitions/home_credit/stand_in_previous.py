"""Stand-in earlier applications. The hidden trait turns cancellations into refusals."""

import numpy as np
import polars as pl

from foldstack.competitions.home_credit.lending import HISTORY_DAYS, NO_DATE
from foldstack.competitions.home_credit.stand_in_application import COMPANY, WEEKDAYS
from foldstack.competitions.stand_in_draws import Draws, logistic, make_table, pick

PERIOD_DAYS = 30
# fmt: off
TERMS = {6: 20, 10: 15, 12: 33, 18: 8, 24: 13, 36: 6, 48: 3, 60: 2}
PURPOSES = {"XNA": 90, "Repairs": 3.5, "Other": 2.5, "Urgent needs": 1.2, "Medicine": 0.3}
REJECT_REASONS = {"HC": 58, "LIMIT": 20, "SCO": 13, "SCOFR": 4, "XNA": 3, "VERIF": 1}
PAYMENT_TYPES = {"Cash through the bank": 62, "XNA": 37, "Non-cash from your account": 0.5}
CLIENT_TYPES = {"Repeater": 73, "New": 18, "Refreshed": 8, "XNA": 0.1}
GOODS = {
    "Mobile": 33, "Computers": 15, "Audio/Video": 15, "Consumer Electronics": 16, "Furniture": 7,
    "Construction Materials": 4, "Photo / Cinema Equipment": 3, "Clothing and Accessories": 3,
}
CHANNELS = {
    "Credit and cash offices": 41, "Country-wide": 31, "Stone": 13, "Regional / Local": 7,
    "Contact center": 4, "AP+ (Cash loan)": 3.4, "Channel of corporate sales": 0.3,
}
INDUSTRIES = {
    "Consumer electronics": 48, "Connectivity": 35, "Furniture": 7, "Construction": 4,
    "Industry": 3, "Clothing": 3,
}
POS_PRODUCTS = {
    "POS household with interest": 16, "POS mobile with interest": 14,
    "POS industry with interest": 7, "POS household without interest": 5,
    "POS mobile without interest": 1.5, "POS other with interest": 1.5,
}
CASH_PRODUCTS = {
    "Cash": 16, "Cash X-Sell: middle": 8, "Cash X-Sell: low": 8, "Cash X-Sell: high": 4,
    "Cash Street: high": 3, "Cash Street: middle": 2, "Cash Street: low": 2,
}
# fmt: on
YIELD_GROUPS = {"low_action": 8, "low_normal": 28, "middle": 33, "high": 31}


def draw_previous(
    applicants: Draws, ids: np.ndarray, first_id: int, refusals: np.ndarray
) -> pl.DataFrame:
    draw, owner, _ = applicants.children(applicants.records(0.95, 4.93))
    # Approval ignores the trait, which would otherwise show in the repayment tables' row counts.
    approved = draw.chance(0.62)
    refused = ~approved & draw.chance(logistic(2.5 * refusals[owner] - 0.2))
    priced = approved | refused
    card = draw.chance(0.11)
    consumer = ~card & draw.chance(np.where(approved, 0.67, 0.2))
    cash = ~card & ~consumer

    def pick_by_kind(of_consumer: object, of_cash: object, of_card: object) -> pl.Expr:
        return pick(consumer, of_consumer, pick(cash, of_cash, of_card))

    decided = -1 - ((HISTORY_DAYS - 1) * draw.uniform() ** 2).astype(int)
    asked = draw.amount(np.where(consumer, 65_000, 200_000), 0.85) * priced
    down_rate = consumer * draw.level({0.0: 45, 0.1: 35, 0.2: 15, 0.3: 5}).to_numpy()
    credit = (asked * (1 - down_rate) * np.where(card, 1, draw.uniform(1, 1.2))).round(1)
    term = draw.level(TERMS).to_numpy()
    annuity = credit * np.where(card, 0.05, draw.uniform(1.08, 1.5) ** (term / 12) / term)
    rates_known = draw.chance(0.0036)
    return make_table(
        SK_ID_PREV=first_id + draw.rng.permutation(draw.size),
        SK_ID_CURR=ids[owner],
        NAME_CONTRACT_TYPE=pick_by_kind("Consumer loans", "Cash loans", "Revolving loans"),
        AMT_ANNUITY=pick(priced, annuity.round(3)),
        AMT_APPLICATION=asked,
        AMT_CREDIT=credit,
        AMT_DOWN_PAYMENT=pick(consumer, (asked * down_rate).round(2)),
        AMT_GOODS_PRICE=pick(priced, asked),
        WEEKDAY_APPR_PROCESS_START=draw.level(WEEKDAYS),
        HOUR_APPR_PROCESS_START=draw.count(12).clip(0, 23),
        FLAG_LAST_APPL_PER_CONTRACT=draw.level({"Y": 99.5, "N": 0.5}),
        NFLAG_LAST_APPL_IN_DAY=draw.flag(0.996),
        RATE_DOWN_PAYMENT=pick(consumer, down_rate),
        RATE_INTEREST_PRIMARY=pick(rates_known, draw.uniform(0.16, 0.2)),
        RATE_INTEREST_PRIVILEGED=pick(rates_known, draw.uniform(0.7, 0.87)),
        NAME_CASH_LOAN_PURPOSE=pick(cash, draw.level(PURPOSES), "XAP"),
        NAME_CONTRACT_STATUS=pick(
            priced,
            pick(approved, "Approved", "Refused"),
            draw.level({"Canceled": 92, "Unused offer": 8}),
        ),
        DAYS_DECISION=decided,
        NAME_PAYMENT_TYPE=draw.level(PAYMENT_TYPES),
        CODE_REJECT_REASON=pick(refused, draw.level(REJECT_REASONS), "XAP"),
        NAME_TYPE_SUITE=draw.sometimes(0.51, draw.level(COMPANY)),
        NAME_CLIENT_TYPE=draw.level(CLIENT_TYPES),
        NAME_GOODS_CATEGORY=pick(consumer, draw.level(GOODS), "XNA"),
        NAME_PORTFOLIO=pick(priced, pick_by_kind("POS", "Cash", "Cards"), "XNA"),
        NAME_PRODUCT_TYPE=pick(priced & ~consumer, draw.level({"x-sell": 3, "walk-in": 1}), "XNA"),
        CHANNEL_TYPE=draw.level(CHANNELS),
        SELLERPLACE_AREA=pick(consumer, draw.amount(150, 1.5).astype(int), -1),
        NAME_SELLER_INDUSTRY=pick(consumer, draw.level(INDUSTRIES), "XNA"),
        CNT_PAYMENT=pick(priced, 1.0 * term * ~card),
        NAME_YIELD_GROUP=pick(priced & ~card, draw.level(YIELD_GROUPS), "XNA"),
        PRODUCT_COMBINATION=pick_by_kind(
            draw.level(POS_PRODUCTS),
            draw.level(CASH_PRODUCTS),
            draw.level({"Card Street": 6, "Card X-Sell": 4}),
        ),
        **_draw_dates(draw, approved & draw.chance(0.96), card, decided, term),
    )


def _draw_dates(
    draw: Draws, paid_out: np.ndarray, card: np.ndarray, decided: np.ndarray, term: np.ndarray
) -> dict[str, pl.Expr]:
    """Draw the dates of loans that were paid out. Whatever has not yet happened is NO_DATE."""
    months = np.where(draw.chance(0.35), draw.between(1, term), term)
    last_due = np.where(card, NO_DATE, decided + PERIOD_DAYS * months)

    def keep_past(days: np.ndarray) -> np.ndarray:
        return np.where(days < 0, days, NO_DATE)

    columns = {
        "DAYS_FIRST_DRAWING": keep_past(np.where(card, decided + draw.between(0, 60), NO_DATE)),
        "DAYS_FIRST_DUE": keep_past(decided + PERIOD_DAYS),
        "DAYS_LAST_DUE_1ST_VERSION": np.where(card, NO_DATE, decided + PERIOD_DAYS * term),
        "DAYS_LAST_DUE": keep_past(last_due),
        "DAYS_TERMINATION": keep_past(last_due + draw.between(2, 8)),
        "NFLAG_INSURED_ON_APPROVAL": draw.flag(0.33),
    }
    return {name: pick(paid_out, 1.0 * values) for name, values in columns.items()}

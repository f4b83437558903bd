"""Stand-in statements and payments of the earlier loans, each table driven by its own trait."""

import numpy as np
import polars as pl

from foldstack.competitions.home_credit.lending import APPLICANT, HISTORY_MONTHS, LOAN
from foldstack.competitions.home_credit.stand_in_previous import PERIOD_DAYS
from foldstack.competitions.stand_in_draws import Draws, logistic, make_table, pick


def draw_repayments(
    rng: np.random.Generator, applications: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Draw POS statements, payments and card statements, for applications with their traits."""
    decided, last_due = pl.col("DAYS_DECISION"), pl.col("DAYS_LAST_DUE")
    loans = applications.filter(last_due.is_not_null()).with_columns(
        months_due=((last_due.clip(upper_bound=-1) - decided) // PERIOD_DAYS).cast(pl.Int64),
        first_month=(decided // PERIOD_DAYS).clip(-HISTORY_MONTHS),
        is_card=pl.col("NAME_PORTFOLIO") == "Cards",
    )
    statements = pl.min_horizontal(pl.col("months_due") + 1, -pl.col("first_month"))
    loans = loans.with_columns(statements=statements)
    return (
        _draw_pos(rng, loans.filter(~pl.col("is_card"))),
        _draw_payments(rng, loans),
        _draw_cards(rng, loans.filter("is_card")),
    )


def _expand_months(
    rng: np.random.Generator, loans: pl.DataFrame, months: pl.Series
) -> tuple[Draws, dict[str, np.ndarray], np.ndarray]:
    """Give each loan `months` rows, and return their draws, their loan's numbers and their ages."""
    draw, loan, place = Draws(rng, loans.height).children(months.to_numpy())
    numbers = loans.select(pl.selectors.numeric(), "is_card")
    return draw, {column.name: column.to_numpy()[loan] for column in numbers}, place


def _draw_days_past_due(draw: Draws, late: np.ndarray) -> dict[str, np.ndarray]:
    days = late * draw.amount(10, 1.2, step=1).astype(int)
    return {"SK_DPD": days, "SK_DPD_DEF": days * draw.flag(0.4)}


def _draw_pos(rng: np.random.Generator, loans: pl.DataFrame) -> pl.DataFrame:
    draw, loan, age = _expand_months(rng, loans, loans["statements"])
    completed = (age == loan["months_due"]) & (loan["DAYS_LAST_DUE"] < 0)
    term = np.where(completed, age, loan["CNT_PAYMENT"])
    known = draw.chance(0.9974)
    unfinished = draw.level({"Active": 99, "Signed": 0.9, "Demand": 0.07, "Approved": 0.05})
    return make_table(
        SK_ID_PREV=loan[LOAN],
        SK_ID_CURR=loan[APPLICANT],
        MONTHS_BALANCE=loan["first_month"] + age,
        CNT_INSTALMENT=pick(known, term),
        CNT_INSTALMENT_FUTURE=pick(known, term - age),
        NAME_CONTRACT_STATUS=pick(completed, "Completed", unfinished),
        **_draw_days_past_due(draw, draw.chance(logistic(1.8 * loan["pos_arrears"] - 4.4))),
    )


def _draw_payments(rng: np.random.Generator, loans: pl.DataFrame) -> pl.DataFrame:
    draw, loan, place = _expand_months(rng, loans, loans["months_due"])
    due_day = loan["DAYS_DECISION"] + PERIOD_DAYS * (place + 1.0)
    due = (loan["AMT_ANNUITY"] * np.where(loan["is_card"], draw.uniform(0.1, 1), 1)).round(3)
    late = draw.chance(logistic(1.3 * loan["late_payments"] - 3))
    delay = np.where(late, draw.amount(5, 1.1, step=1), -draw.between(0, 25))
    # Many late payers send a part on time, which gives the instalment a second row.
    split = late & draw.chance(0.6)
    advance = (due * draw.uniform(0.1, 0.95) * split).round(3)
    recorded = draw.chance(0.9998)
    schedule = make_table(
        SK_ID_PREV=loan[LOAN],
        SK_ID_CURR=loan[APPLICANT],
        NUM_INSTALMENT_VERSION=pick(loan["is_card"], 0.0, 1.0 + draw.flag(0.06)),
        NUM_INSTALMENT_NUMBER=place + 1,
        DAYS_INSTALMENT=due_day,
    )

    def add_payments(day: np.ndarray, amount: np.ndarray) -> pl.DataFrame:
        return schedule.with_columns(
            DAYS_ENTRY_PAYMENT=pick(recorded, day.clip(max=-1)),
            AMT_INSTALMENT=due,
            AMT_PAYMENT=pick(recorded, amount.round(3)),
        )

    advances = add_payments(due_day - draw.between(0, 25), advance).filter(split & recorded)
    return pl.concat([advances, add_payments(due_day + delay, due - advance)])


def _draw_cards(rng: np.random.Generator, loans: pl.DataFrame) -> pl.DataFrame:
    draw, loan, age = _expand_months(rng, loans, loans["statements"])
    limit = np.ceil(loan["AMT_CREDIT"] / 22_500) * 22_500
    ever_used = loan[LOAN] % 5 > 0  # one card in five is never drawn on
    in_use = ever_used & draw.chance(logistic(2 * loan["card_use"]))
    balance = (in_use * limit * 1.05 * logistic(draw.normal(loan["card_use"] + 0.5))).round(3)
    shares = {"ATM": 0.7, "OTHER": 0.01, "POS": 1.3}
    drawings = {place: in_use * draw.count(mean) for place, mean in shares.items()}
    drawn = {place: count * draw.amount(4500, 1) for place, count in drawings.items()}
    minimum = (0.05 * balance).round(3)
    paid = (minimum * draw.uniform(0.9, 3)).round(3)
    billed = age > 1
    return make_table(
        SK_ID_PREV=loan[LOAN],
        SK_ID_CURR=loan[APPLICANT],
        MONTHS_BALANCE=loan["first_month"] + age,
        AMT_BALANCE=balance,
        AMT_CREDIT_LIMIT_ACTUAL=limit.astype(int),
        AMT_DRAWINGS_ATM_CURRENT=pick(ever_used, drawn["ATM"]),
        AMT_DRAWINGS_CURRENT=sum(drawn.values()),
        AMT_DRAWINGS_OTHER_CURRENT=pick(ever_used, drawn["OTHER"]),
        AMT_DRAWINGS_POS_CURRENT=pick(ever_used, drawn["POS"]),
        AMT_INST_MIN_REGULARITY=pick(billed, minimum),
        AMT_PAYMENT_CURRENT=pick(ever_used, paid),
        AMT_PAYMENT_TOTAL_CURRENT=paid,
        AMT_RECEIVABLE_PRINCIPAL=(0.96 * balance).round(3),
        AMT_RECIVABLE=balance,  # sic
        AMT_TOTAL_RECEIVABLE=balance,
        CNT_DRAWINGS_ATM_CURRENT=pick(ever_used, 1.0 * drawings["ATM"]),
        CNT_DRAWINGS_CURRENT=sum(drawings.values()),
        CNT_DRAWINGS_OTHER_CURRENT=pick(ever_used, 1.0 * drawings["OTHER"]),
        CNT_DRAWINGS_POS_CURRENT=pick(ever_used, 1.0 * drawings["POS"]),
        CNT_INSTALMENT_MATURE_CUM=pick(billed, 1.0 * age * ever_used),
        NAME_CONTRACT_STATUS=draw.level({"Active": 96, "Completed": 3.6, "Signed": 0.3}),
        **_draw_days_past_due(draw, in_use & draw.chance(0.09)),
    )

"""Repayments of earlier Home Credit loans: whether each instalment was paid on time and in full."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, in_batches, statistics
from foldstack.blocks.expressions import flag, last_rows
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import Statistic, ratio_of_sums, share, trend
from foldstack.competitions.home_credit.lending import APPLICANT, LOAN

WINDOW_DAYS = (60, 180, 365, 730)
LAST_INSTALMENTS = (3, 10, 30)
LATE_OVER_DAYS = (7, 30, 90)
OPENING_INSTALMENTS = 4
CARD_VERSION = 0  # the calendar version that marks a credit card's minimum payments

day = pl.col("days_due")
# Delay is signed, while late days stop at zero so that paying early cannot hide paying late.
PUNCTUALITY = statistics(late="share", late_days="max mean", delay="mean", unpaid_when_due="mean")
PUNCTUALITY |= {"total_paid_to_due": ratio_of_sums("paid", "due")}
DRIFT = {"delay_trend": trend(pl.col("delay"), day)}
PAYMENTS = statistics(
    days_due="min max",
    delay="min std",
    late_day="max",
    due="mean max min",
    paid="sum",
    shortfall="sum",
    split="share",
    overpaid="share",
    version="max",
)
RECORD = COUNT | PUNCTUALITY | DRIFT | PAYMENTS
OVERALL = statistics(
    days_due="mean",
    late="count",
    late_days="sum",
    unpaid="count",
    underpaid="share",
    due="std last",
    paid="mean",
    smallest_payment="min mean",
    delay="last",
    version="mean",
    number="max",
)
LONG_DELAYS = {
    f"late_over_{days}_days_share": share(pl.col("delay") > days) for days in LATE_OVER_DAYS
}
DUE_TREND = {"due_trend": trend(pl.col("due"), day)}
RECENT = COUNT | PUNCTUALITY | statistics(delay="max std", due="sum", smallest_payment="min")
WHEN_LATE = statistics(delay="mean", due="mean sum", days_due="mean")

INSTALMENT_SLICES = [
    Slice("instalment_{}", RECORD | OVERALL | LONG_DELAYS | DUE_TREND),
    # Recent conduct says more than old.
    *(Slice(f"instalment_{{}}_{days}d", RECENT, day >= -days) for days in WINDOW_DAYS),
    Slice("instalment_{}_365d", DRIFT, day >= -365),
    *(
        Slice(f"instalment_{{}}_last{count}", PUNCTUALITY, last_rows(count, APPLICANT))
        for count in LAST_INSTALMENTS
    ),
    Slice("instalment_when_late_{}", WHEN_LATE, pl.col("late") == 1),
    # The target is trouble with a loan's first instalments.
    Slice("instalment_opening_{}", PUNCTUALITY, pl.col("number") <= OPENING_INSTALMENTS),
    Slice("instalment_fixed_term_{}", COUNT | PUNCTUALITY, pl.col("version") != CARD_VERSION),
]
# One bad loan, or a bad latest loan, is lost in an average over many instalments.
BY_LOAN = statistics(
    late_share="mean max last",
    late_days_max="mean last",
    delay_mean="max last",
    total_paid_to_due="min last",
    due_mean="last",
)
LOAN_SLICE = Slice("instalment_loan_{}", COUNT | BY_LOAN)


def features(payments: pl.DataFrame) -> pl.DataFrame:
    return in_batches(_compute_features, payments, APPLICANT)


def loans(payments: pl.DataFrame) -> pl.DataFrame:
    """Return one row per loan, oldest first."""
    return in_batches(lambda batch: _summarise_loans(_merge_payments(batch)), payments, APPLICANT)


def _compute_features(payments: pl.DataFrame) -> pl.DataFrame:
    instalments = _merge_payments(payments)
    by_loan = aggregate(_summarise_loans(instalments), [APPLICANT], LOAN_SLICE)
    in_time_order = sort_rows(instalments, APPLICANT, day)
    return aggregate(in_time_order, [APPLICANT], *INSTALMENT_SLICES).hstack(by_loan.drop(APPLICANT))


def _merge_payments(payments: pl.DataFrame) -> pl.DataFrame:
    """Return one row per instalment. The file has a row per payment, repeating the amount due."""
    keys = [APPLICANT, LOAN, "DAYS_INSTALMENT", "NUM_INSTALMENT_NUMBER", "NUM_INSTALMENT_VERSION"]
    amount, entered = pl.col("AMT_PAYMENT"), pl.col("DAYS_ENTRY_PAYMENT")
    delay = entered - pl.col("DAYS_INSTALMENT")
    merged = COUNT | {
        "due": Statistic("AMT_INSTALMENT", "max"),
        "paid": Statistic("AMT_PAYMENT", "sum"),
        "paid_on_time": Statistic("on_time", "sum"),
        "smallest_payment": Statistic("AMT_PAYMENT", "min"),
        "delay": Statistic("delay", "max"),
    }
    ordered = sort_rows(payments, *keys, entered, amount)
    ordered = ordered.with_columns(delay=delay, on_time=amount * flag(delay <= 0))
    due, paid, late = pl.col("due"), pl.col("paid"), pl.col("delay") > 0
    return aggregate(ordered, keys, Slice("{}", merged)).select(
        APPLICANT,
        LOAN,
        "due",
        "paid",
        "smallest_payment",
        "delay",
        split=flag(pl.col("count") > 1),
        days_due="DAYS_INSTALMENT",
        number="NUM_INSTALMENT_NUMBER",
        version="NUM_INSTALMENT_VERSION",
        late=flag(late),
        late_days=pl.col("delay").clip(0),
        late_day=pl.when(late).then("DAYS_INSTALMENT"),
        unpaid=flag(paid.is_null() & pl.col("delay").is_null()),
        underpaid=flag(_compute_excess(due, paid) > 0),
        overpaid=flag(_compute_excess(paid, due) > 0),
        shortfall=_compute_excess(due, paid),
        unpaid_when_due=_compute_excess(due, pl.col("paid_on_time")),
    )


def _compute_excess(amount: pl.Expr, over: pl.Expr) -> pl.Expr:
    """Subtract and round, since an instalment's payments need not add up to the last bit."""
    return (amount - over).round(2).clip(0)


def _summarise_loans(instalments: pl.DataFrame) -> pl.DataFrame:
    by_loan = aggregate(instalments, [APPLICANT, LOAN], Slice("{}", RECORD))
    return sort_rows(by_loan, APPLICANT, "days_due_min", LOAN).drop(LOAN)

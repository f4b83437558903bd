"""What Home Credit's tables have in common: keys, time, and the price of a loan.

Days and months count from the current application, so the past is negative.
"""

import polars as pl

from foldstack.blocks.expressions import ratio

APPLICANT = "SK_ID_CURR"
LOAN = "SK_ID_PREV"
BUREAU_CREDIT = "SK_ID_BUREAU"

NO_DATE = 365243  # a thousand years ahead: not employed, not yet due, never drawn
HISTORY_DAYS, HISTORY_MONTHS = 2922, 96  # the tables reach eight years back
DAYS_PER_YEAR = 365.25
MONTHS_PER_YEAR = 12
DAYS_PER_MONTH = DAYS_PER_YEAR / MONTHS_PER_YEAR


def as_day(column: str) -> pl.Expr:
    return pl.when(pl.col(column) != NO_DATE).then(pl.col(column))


def compute_rate(credit: pl.Expr, annuity: pl.Expr, months: pl.Expr) -> pl.Expr:
    """Return the yearly rate at which the credit would grow into the sum of its payments."""
    repaid = ratio(annuity * months, credit)
    return pl.when(repaid > 0).then(repaid.pow(MONTHS_PER_YEAR / months) - 1)

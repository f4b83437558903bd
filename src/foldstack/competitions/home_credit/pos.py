"""Monthly statements of point-of-sale and cash loans: arrears, and what is left to pay."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, flag, ratio, statistics, trend
from foldstack.competitions.home_credit.lending import APPLICANT, LOAN

WINDOW_MONTHS = (6, 12, 24)
# A loan whose last statement is older than this is no longer being reported.
CURRENT_MONTHS = 3

month = pl.col("month")
# The material count ignores small debts, so it separates distress from carelessness.
ARREARS = statistics(
    late="share", materially_late="share", late_days="max mean", material_late_days="max"
)

STATEMENT_SLICES = [
    Slice(
        "pos_{}",
        COUNT
        | ARREARS
        | statistics(month="min max mean", late_month="max", instalments_left="mean std")
        | {"late_days_trend": trend(pl.col("late_days"), month)},
    ),
    *(
        Slice(
            f"pos_{{}}_{months}m",
            COUNT | ARREARS | statistics(instalments_left="mean"),
            month >= -months,
        )
        for months in WINDOW_MONTHS
    ),
]
LOAN_SLICES = [
    # A term cut short is an early repayment; a term extended is a loan in trouble.
    Slice(
        "pos_loan_{}",
        COUNT
        | statistics(
            completed="share",
            ever_late="share",
            term_first="mean max last",
            term_change="mean min max last",
            late_share="last",
            instalments_left_last="last",
        ),
    ),
    Slice(
        "pos_running_{}",
        COUNT | statistics(instalments_left_last="sum max", left_to_term="mean max"),
        (pl.col("status_last") == "Active") & (pl.col("month_max") >= -CURRENT_MONTHS),
    ),
]


def features(pos: pl.DataFrame) -> pl.DataFrame:
    statements = _statements(pos)
    by_loan = aggregate(_loans(statements), [APPLICANT], *LOAN_SLICES)
    return aggregate(statements, [APPLICANT], *STATEMENT_SLICES).hstack(by_loan.drop(APPLICANT))


def loans(pos: pl.DataFrame) -> pl.DataFrame:
    """One row per loan, oldest first."""
    return _loans(_statements(pos))


def _statements(pos: pl.DataFrame) -> pl.DataFrame:
    late = pl.col("SK_DPD") > 0
    return pos.sort(APPLICANT, LOAN, "MONTHS_BALANCE", maintain_order=True).select(
        APPLICANT,
        LOAN,
        month="MONTHS_BALANCE",
        status="NAME_CONTRACT_STATUS",
        term="CNT_INSTALMENT",
        instalments_left="CNT_INSTALMENT_FUTURE",
        late_days="SK_DPD",
        material_late_days="SK_DPD_DEF",
        late=flag(late),
        materially_late=flag(pl.col("SK_DPD_DEF") > 0),
        late_month=pl.when(late).then("MONTHS_BALANCE"),
    )


def _loans(statements: pl.DataFrame) -> pl.DataFrame:
    life = statistics(
        month="min max", late_month="max", status="last", term="first last", instalments_left="last"
    )
    return (
        aggregate(statements, [APPLICANT, LOAN], Slice("{}", COUNT | ARREARS | life))
        .sort(APPLICANT, "month_min", LOAN)
        .drop(LOAN)
        .with_columns(
            completed=flag(pl.col("status_last") == "Completed"),
            ever_late=flag(pl.col("late_share") > 0),
            term_change=pl.col("term_last") - pl.col("term_first"),
            left_to_term=ratio(pl.col("instalments_left_last"), pl.col("term_last")),
        )
    )

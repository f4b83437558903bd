"""Monthly statements of point-of-sale and cash loans: arrears, and what is left to pay."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, in_batches, statistics
from foldstack.blocks.expressions import flag, ratio
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import Features, Statistic, trend
from foldstack.competitions.home_credit.lending import APPLICANT, LOAN

WINDOW_MONTHS = (6, 12, 24)
# A loan whose last statement is older than this is no longer being reported.
CURRENT_MONTHS = 3

month = pl.col("month")
# The material count ignores small debts, so it separates distress from carelessness.
ARREARS = statistics(
    late="share", materially_late="share", late_days="max mean", material_late_days="max"
)
OVERALL = statistics(month="min max mean", late_month="max", instalments_left="mean std")
TREND = {"late_days_trend": trend(pl.col("late_days"), month)}
RECENT = COUNT | ARREARS | statistics(instalments_left="mean")
BY_LOAN = statistics(
    completed="share",
    ever_late="share",
    term="mean max last",
    term_change="mean min max last",
    late_share="last",
    instalments_left="last",
)
RUNNING = statistics(instalments_left="sum max", left_to_term="mean max")

STATEMENT_SLICES = [
    Slice("pos_{}", COUNT | ARREARS | OVERALL | TREND),
    *(Slice(f"pos_{{}}_{months}m", RECENT, month >= -months) for months in WINDOW_MONTHS),
]
LOAN_SLICES = [
    # A term cut short is an early repayment; a term extended is a loan in trouble.
    Slice("pos_loan_{}", COUNT | BY_LOAN),
    # What is still to be paid competes with the new loan.
    Slice("pos_running_{}", COUNT | RUNNING, pl.col("running") == 1),
]


def features(pos: pl.DataFrame) -> pl.DataFrame:
    return in_batches(_compute_features, pos, APPLICANT)


def _compute_features(pos: pl.DataFrame) -> pl.DataFrame:
    statements = _sort_statements(pos)
    by_loan = aggregate(_summarise_loans(statements), [APPLICANT], *LOAN_SLICES)
    return aggregate(statements, [APPLICANT], *STATEMENT_SLICES).hstack(by_loan.drop(APPLICANT))


def loans(pos: pl.DataFrame) -> pl.DataFrame:
    """Return one row per loan, oldest first."""
    return in_batches(lambda batch: _summarise_loans(_sort_statements(batch)), pos, APPLICANT)


def _sort_statements(pos: pl.DataFrame) -> pl.DataFrame:
    late = pl.col("SK_DPD") > 0
    return sort_rows(pos, APPLICANT, LOAN, "MONTHS_BALANCE").select(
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


def _summarise_loans(statements: pl.DataFrame) -> pl.DataFrame:
    term, left, status = pl.col("term"), pl.col("instalments_left"), pl.col("status").last()
    agreed_term, final_term = term.drop_nulls().first(), term.drop_nulls().last()
    life: Features = {
        "opened_month": Statistic("month", "min"),
        "reported_month": Statistic("month", "max"),
        "completed": flag(status == "Completed"),
        "running": flag((status == "Active") & (month.max() >= -CURRENT_MONTHS)),
        "ever_late": Statistic("late", "max"),
        "late_month": Statistic("late_month", "max"),
        "term": agreed_term,
        "term_change": final_term - agreed_term,
        "instalments_left": left.last(),
        "left_to_term": ratio(left.last(), final_term),
    }
    by_loan = aggregate(statements, [APPLICANT, LOAN], Slice("{}", COUNT | ARREARS | life))
    return sort_rows(by_loan, APPLICANT, "opened_month", LOAN).drop(LOAN)

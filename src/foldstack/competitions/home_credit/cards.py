"""Monthly statements of Home Credit's own cards: how hard the limit is used, and how repaid."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, in_batches, statistics
from foldstack.blocks.expressions import flag, ratio
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import Statistic, ratio_of_sums, trend
from foldstack.competitions.home_credit.lending import APPLICANT, LOAN

WINDOW_MONTHS = (3, 12, 24)
AMOUNTS = {
    "balance": "AMT_BALANCE",
    "limit": "AMT_CREDIT_LIMIT_ACTUAL",
    "principal": "AMT_RECEIVABLE_PRINCIPAL",
    "drawn": "AMT_DRAWINGS_CURRENT",
    "cash_drawn": "AMT_DRAWINGS_ATM_CURRENT",
    "drawings": "CNT_DRAWINGS_CURRENT",
    "cash_drawings": "CNT_DRAWINGS_ATM_CURRENT",
    "minimum_due": "AMT_INST_MIN_REGULARITY",
    "paid": "AMT_PAYMENT_TOTAL_CURRENT",
}
DELAYS = {"late_days": "SK_DPD", "material_late_days": "SK_DPD_DEF"}

month = pl.col("MONTHS_BALANCE")
COLUMNS = [APPLICANT, LOAN, month, *(pl.col(raw).alias(n) for n, raw in (AMOUNTS | DELAYS).items())]
balance, limit, paid = pl.col("balance"), pl.col("limit"), pl.col("paid")
# A card near its limit, drawn in cash and repaid at the minimum, is a borrower short of money.
USE = statistics(
    utilisation="mean max",
    balance="mean",
    drawn="mean",
    drawings="mean",
    cash_drawings="mean",
    late="share",
) | {
    "total_paid_to_minimum": ratio_of_sums("paid", "minimum_due"),
    "total_paid_to_drawn": ratio_of_sums("paid", "drawn"),
    "total_cash_to_drawn": ratio_of_sums("cash_drawn", "drawn"),
}
TRENDS = {f"{name}_trend": trend(pl.col(name), month) for name in ("utilisation", "balance")}
OVERALL = statistics(
    utilisation="last std",
    balance="max last",
    limit="mean max last",
    drawn="max",
    cash_drawn="mean",
    drawings="max std",
    paid="mean",
    minimum_due="mean last",
    charges="mean",
    over_limit="share",
    idle="share",
    below_minimum="share",
    late_days="max",
    material_late_days="max",
)
LIFE = {"month_max": month.max(), "limit_growth": ratio(limit.last(), limit.first())}
RECORD = COUNT | USE | TRENDS | OVERALL | LIFE
SLICES = [
    Slice("card_{}", RECORD | statistics(open_cards="max")),
    *(Slice(f"card_{{}}_{months}m", USE, month >= -months) for months in WINDOW_MONTHS),
    Slice("card_{}_12m", TRENDS | statistics(over_limit="share"), month >= -12),
]


def features(cards: pl.DataFrame) -> pl.DataFrame:
    return in_batches(_compute_features, cards.select(COLUMNS), APPLICANT)


def loans(cards: pl.DataFrame) -> pl.DataFrame:
    """Return one row per card."""
    return in_batches(_summarise_cards, cards.select(COLUMNS), APPLICANT)


def _compute_features(cards: pl.DataFrame) -> pl.DataFrame:
    """Add up an applicant's cards month by month, as one line of credit, and summarise that."""
    combined = {name: Statistic(name, "sum") for name in AMOUNTS}
    combined |= {name: Statistic(name, "max") for name in DELAYS} | {"open_cards": Statistic()}
    statements = sort_rows(cards, APPLICANT, month, LOAN)
    months = aggregate(statements, [APPLICANT, "MONTHS_BALANCE"], Slice("{}", combined))
    return aggregate(_add_ratios(months), [APPLICANT], *SLICES)


def _summarise_cards(cards: pl.DataFrame) -> pl.DataFrame:
    statements = sort_rows(cards, APPLICANT, LOAN, month)
    return aggregate(_add_ratios(statements), [APPLICANT, LOAN], Slice("{}", RECORD)).drop(LOAN)


def _add_ratios(statements: pl.DataFrame) -> pl.DataFrame:
    return statements.with_columns(
        utilisation=ratio(balance, limit),
        charges=balance - pl.col("principal"),
        over_limit=flag(balance > limit),
        idle=flag(balance <= 0),
        below_minimum=flag(paid < pl.col("minimum_due")),
        late=flag(pl.col("late_days") > 0),
    )

"""Credits at other lenders, as the credit bureau reports them, with their monthly statuses."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, statistics, summarise
from foldstack.blocks.expressions import change, last_rows, ratio
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import Features, Statistic, ratio_of_sums, share, trend
from foldstack.competitions.home_credit.lending import APPLICANT, BUREAU_CREDIT, DAYS_PER_MONTH

WINDOW_DAYS = (180, 365, 730, 1460)
RECENT_MONTHS = 12
EARLIEST_CREDIBLE_DAY = -30_000  # a few dates lie over a century back
KINDS = {
    "consumer": "Consumer credit",
    "card": "Credit card",
    "car": "Car loan",
    "mortgage": "Mortgage",
    "microloan": "Microloan",
}

opened, kind = pl.col("days_opened"), pl.col("kind")
active = pl.col("status") == "Active"
# How much of what was borrowed is still owed: the bureau's best single warning.
DEBT_BURDEN = {"total_debt_to_credit": ratio_of_sums("debt", "credit")}

OVERALL = statistics(
    days_opened="min max mean std",
    days_to_end="min max mean",
    days_updated="max mean",
    days_between="mean min",
    credit="sum mean max min",
    debt="sum mean max",
    debt_to_credit="mean max",
    repaid="sum mean",
    limit="sum mean",
    annuity="sum max",
    overdue="sum",
    overdue_days="max",
    worst_overdue="max mean",
    worst_overdue_to_credit="max",
    prolongations="sum",
    term_days="mean",
    kind="distinct last",
    status="last",
)
STANDING: Features = {
    "active_share": share(active),
    "written_off_count": Statistic(pl.col("status").is_in(["Sold", "Bad debt"]), "sum"),
    "credit_trend": trend(pl.col("credit"), opened),
}
ARREARS = statistics(
    months="sum mean",
    late_share="mean max",
    unknown_share="mean",
    worst_arrears="max mean",
    late_month="max",
    recent_late_months="sum",
    recent_arrears="max",
)
ACTIVE = statistics(
    days_opened="min max mean",
    days_to_end="min max mean",
    days_updated="min max mean",
    credit="sum mean max last",
    debt="sum mean max last",
    debt_to_credit="mean max min last",
    repaid="sum mean min",
    limit="sum",
    annuity="sum",
    monthly_debt="sum",
    worst_overdue="max mean",
    term_days="mean",
    late_share="mean",
)
CLOSED = statistics(
    days_opened="max mean",
    days_closed="max mean",
    days_updated="max",
    closed_early_days="mean min max",
    credit="sum mean max",
    worst_overdue="max mean",
    term_days="mean",
)
BY_KIND = COUNT | DEBT_BURDEN | statistics(credit="sum", debt="sum", days_opened="max")
CARD_USE = statistics(debt_to_credit="max")
RECENT = COUNT | DEBT_BURDEN | statistics(credit="sum", debt="sum", worst_overdue="max")
LATEST = statistics(days_opened="mean", debt_to_credit="mean", credit="mean", days_to_end="mean")

SLICES = [
    Slice("bureau_{}", COUNT | DEBT_BURDEN | OVERALL | STANDING),
    # Arrears month by month.
    Slice("bureau_balance_{}", ARREARS),
    # What is owed now competes with the new loan for the same income.
    Slice("bureau_active_{}", COUNT | DEBT_BURDEN | ACTIVE, active),
    # Loans seen through, and how early.
    Slice("bureau_closed_{}", COUNT | CLOSED, pl.col("status") == "Closed"),
    # A mortgage was vetted by a bank; a microloan is a last resort.
    *(Slice(f"bureau_{name}_{{}}", BY_KIND, kind == level) for name, level in KINDS.items()),
    Slice("bureau_active_card_{}", DEBT_BURDEN | CARD_USE, active & (kind == KINDS["card"])),
    # A burst of new borrowing comes before a default.
    *(Slice(f"bureau_{{}}_{days}d", RECENT, opened >= -days) for days in WINDOW_DAYS),
    Slice("bureau_{}_last3", LATEST, last_rows(3, APPLICANT)),
]


def features(bureau: pl.DataFrame, balance: pl.DataFrame) -> pl.DataFrame:
    described, statuses = _describe_credits(bureau), _summarise_statuses(balance)
    history = described.join(statuses, on=BUREAU_CREDIT, how="left", maintain_order="left")
    return aggregate(history, [APPLICANT], *SLICES)


def credits(bureau: pl.DataFrame) -> pl.DataFrame:
    """Return one row per credit, oldest first."""
    return _describe_credits(bureau).drop(BUREAU_CREDIT)


def _describe_credits(bureau: pl.DataFrame) -> pl.DataFrame:
    credit, debt = pl.col("AMT_CREDIT_SUM"), pl.col("AMT_CREDIT_SUM_DEBT")
    start = pl.col("DAYS_CREDIT")
    end, closed, updated = (
        pl.when(pl.col(name) > EARLIEST_CREDIBLE_DAY).then(pl.col(name))
        for name in ("DAYS_CREDIT_ENDDATE", "DAYS_ENDDATE_FACT", "DAYS_CREDIT_UPDATE")
    )
    return sort_rows(bureau, APPLICANT, start, BUREAU_CREDIT).select(
        APPLICANT,
        BUREAU_CREDIT,
        status="CREDIT_ACTIVE",
        kind="CREDIT_TYPE",
        days_opened=start,
        days_to_end=end,
        days_closed=closed,
        days_updated=updated,
        days_between=change(start, APPLICANT),
        term_days=end - start,
        closed_early_days=end - closed,
        credit=credit,
        debt=debt,
        repaid=credit - debt,
        debt_to_credit=ratio(debt, credit),
        # The annuity is mostly missing, so spread the debt over the months that remain.
        monthly_debt=pl.when(end > 0).then(debt / (end / DAYS_PER_MONTH).ceil()),
        limit="AMT_CREDIT_SUM_LIMIT",
        annuity="AMT_ANNUITY",
        overdue="AMT_CREDIT_SUM_OVERDUE",
        overdue_days="CREDIT_DAY_OVERDUE",
        worst_overdue="AMT_CREDIT_MAX_OVERDUE",
        worst_overdue_to_credit=ratio(pl.col("AMT_CREDIT_MAX_OVERDUE"), credit),
        prolongations="CNT_CREDIT_PROLONG",
    )


def _summarise_statuses(balance: pl.DataFrame) -> pl.DataFrame:
    """Return one row per credit. Whole numbers add up exactly, so the table needs no sort."""
    month = pl.col("MONTHS_BALANCE")
    # 0 is on time and 1 to 5 are months behind; C (closed) and X (unknown) become null.
    behind = pl.col("STATUS").cast(pl.Int8, strict=False)
    arrears, unknown = pl.col("arrears"), pl.col("STATUS") == "X"
    months = balance.select(BUREAU_CREDIT, month, arrears=behind, unknown=unknown)
    overall = {
        "months": Statistic(),
        "late_share": Statistic("late", "mean"),
        "unknown_share": Statistic("unknown", "mean"),
        "worst_arrears": Statistic("arrears", "max"),
    }
    recent = {
        "recent_late_months": Statistic("late", "sum"),
        "recent_arrears": Statistic("arrears", "max"),
    }
    return summarise(
        months.with_columns(late=arrears > 0),
        BUREAU_CREDIT,
        Slice("{}", overall),
        Slice("{}", {"late_month": Statistic("MONTHS_BALANCE", "max")}, pl.col("late")),
        Slice("{}", recent, month >= -RECENT_MONTHS),
    )

"""Six monthly statements of one card: lateness, use of the limit, and the share of bills paid.

Lists run from the latest month (September 2005) back to the first (April).
"""

from collections.abc import Sequence

import polars as pl

from foldstack.blocks.expressions import ratio

# The latest status is called PAY_0, and there is no PAY_1.
STATUS_COLUMNS = ["PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
BILL_COLUMNS = [f"BILL_AMT{month}" for month in range(1, 7)]
PAYMENT_COLUMNS = [f"PAY_AMT{month}" for month in range(1, 7)]
# A status above 0 counts months late. The data's description explains only -1 of the rest.
NOT_USED, PAID_IN_FULL, REVOLVING = -2, -1, 0
# A payment may exceed its bill many times over, which says no more than paying it twice.
MAX_SHARE_PAID = 2

limit = pl.col("LIMIT_BAL")
statuses, bills, payments = (
    [pl.col(name) for name in names] for names in (STATUS_COLUMNS, BILL_COLUMNS, PAYMENT_COLUMNS)
)


def lateness(rows: pl.DataFrame) -> pl.DataFrame:
    late = [status.clip(lower_bound=0) for status in statuses]
    return rows.select(
        months_late=pl.sum_horizontal(delay > 0 for delay in late),
        delay_max=pl.max_horizontal(late),
        # Each month counts half as much as the next.
        delay_recent=pl.sum_horizontal(delay / 2**age for age, delay in enumerate(late)),
        delay_trend=_fit_slope(late),
        months_since_late=pl.coalesce(
            *(pl.when(delay > 0).then(age) for age, delay in enumerate(late)), len(late)
        ),
        months_not_used=pl.sum_horizontal(status == NOT_USED for status in statuses),
        months_paid_in_full=pl.sum_horizontal(status == PAID_IN_FULL for status in statuses),
        months_revolving=pl.sum_horizontal(status == REVOLVING for status in statuses),
    )


def limit_use(rows: pl.DataFrame) -> pl.DataFrame:
    use = [ratio(bill, limit) for bill in bills]
    return rows.select(
        use_latest=use[0],
        use_before=use[1],
        use_mean=pl.mean_horizontal(use),
        use_max=pl.max_horizontal(use),
        use_trend=_fit_slope(use),
        limit_left=limit - bills[0],
        bill_mean=pl.mean_horizontal(bills),
        bill_range=pl.max_horizontal(bills) - pl.min_horizontal(bills),
    )


def repayment(rows: pl.DataFrame) -> pl.DataFrame:
    """Compare each month's payment with the bill of the month before, which it settles."""
    settled = list(zip(payments, bills[1:], strict=False))
    shares = [pl.when(due > 0).then(paid / due).clip(0, MAX_SHARE_PAID) for paid, due in settled]
    spent = [bill - due + paid for bill, (paid, due) in zip(bills, settled, strict=False)]
    return rows.select(
        share_paid_latest=shares[0],
        share_paid_before=shares[1],
        share_paid_mean=pl.mean_horizontal(shares),
        share_paid_trend=_fit_slope([share.fill_null(1) for share in shares]),
        bills_unpaid=pl.sum_horizontal((due > 0) & (paid == 0) for paid, due in settled),
        payment_mean=pl.mean_horizontal(payments),
        payment_min=pl.min_horizontal(payments),
        payment_to_limit=ratio(pl.mean_horizontal(payments), limit),
        spent_latest=spent[0],
        spent_mean=pl.mean_horizontal(spent),
    )


def _fit_slope(latest_first: Sequence[pl.Expr]) -> pl.Expr:
    """Fit the least-squares change per month."""
    times = [(len(latest_first) - 1) / 2 - age for age in range(len(latest_first))]
    weighted = (time * value for time, value in zip(times, latest_first, strict=True))
    return pl.sum_horizontal(weighted, ignore_nulls=False) / sum(time**2 for time in times)

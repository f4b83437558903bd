"""Features of a transaction's time and amount. Its other 28 columns are anonymous."""

import polars as pl

SECONDS_PER_HOUR = 3600
HOURS_PER_DAY = 24


def features(rows: pl.DataFrame) -> pl.DataFrame:
    amount = pl.col("Amount")
    return rows.select(
        # Time counts from the file's first transaction, so this is the hour but for a fixed shift.
        hour_of_day=pl.col("Time") / SECONDS_PER_HOUR % HOURS_PER_DAY,
        log_amount=amount.log1p(),
        # A stolen card is often tried first with a round sum.
        cents=(amount * 100).round() % 100,
    )

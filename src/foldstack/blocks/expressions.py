"""Polars expressions for ratios, flags and trends, and for rows that are sorted by a key."""

import polars as pl


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide, giving null for a zero denominator: one NaN or infinity would spoil a whole mean."""
    return pl.when(denominator != 0).then(numerator / denominator)


def flag(condition: pl.Expr) -> pl.Expr:
    """Turn a condition into 1, 0 or null, so that a sum is a count and a mean is a share."""
    return condition.cast(pl.Int8)


def total(values: pl.Expr) -> pl.Expr:
    """Sum the values, giving null where none is known. Polars would give zero."""
    return pl.when(values.count() > 0).then(values.sum())


def trend(values: pl.Expr, time: pl.Expr) -> pl.Expr:
    """Fit the least-squares slope per unit of time. It is null without two different times."""
    known = values.is_not_null() & time.is_not_null()
    values, time = (pl.when(known).then(each.cast(pl.Float64)) for each in (values, time))
    covariance = (values * time).mean() - values.mean() * time.mean()
    variance = (time * time).mean() - time.mean() * time.mean()
    # Rounding would give a flat series a tiny slope of either sign, which trees would split on.
    slope = pl.when(values.max() > values.min()).then(covariance / variance).otherwise(0.0)
    return pl.when(time.max() > time.min()).then(slope)


def first_rows(count: int, key: str) -> pl.Expr:
    """Mark each key's earliest `count` rows."""
    return pl.col(key).ne_missing(pl.col(key).shift(count))


def last_rows(count: int, key: str) -> pl.Expr:
    """Mark each key's latest `count` rows."""
    return first_rows(-count, key)


def change(values: pl.Expr, key: str) -> pl.Expr:
    """Subtract the value of the row before, giving null on each key's first row."""
    return pl.when(~first_rows(1, key)).then(values.diff())

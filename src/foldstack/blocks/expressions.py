"""Polars expressions for ratios and flags, and for rows that are sorted by a key."""

import polars as pl


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide, giving null for a zero denominator: one NaN or infinity would spoil a whole mean."""
    return pl.when(denominator != 0).then(numerator / denominator)


def flag(condition: pl.Expr) -> pl.Expr:
    """Turn a condition into 1, 0 or null, so that a sum is a count and a mean is a share."""
    return condition.cast(pl.Int8)


def first_rows(count: int, key: str) -> pl.Expr:
    """Mark each key's earliest `count` rows."""
    return pl.col(key).ne_missing(pl.col(key).shift(count))


def last_rows(count: int, key: str) -> pl.Expr:
    """Mark each key's latest `count` rows."""
    return first_rows(-count, key)


def change(values: pl.Expr, key: str) -> pl.Expr:
    """Subtract the value of the row before, giving null on each key's first row."""
    return pl.when(~first_rows(1, key)).then(values.diff())

"""The kernel's features as foldstack blocks.

A block gives the same columns for any rows, so it is told the `levels` of each text column.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from benchmarks.simple_features import definition as kernel
from benchmarks.simple_features.definition import APPLICANT, CREDIT
from foldstack.blocks.aggregates import COUNT, Slice, statistics, summarise

SPELT = {"nunique": "distinct"}
Levels = Mapping[str, Sequence[str]]


def application(rows: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    codes = (pl.col(name).cast(pl.Enum(levels[name])).to_physical() for name in kernel.CODED)
    flags = _flags(rows, {n: own for n, own in levels.items() if n not in kernel.CODED}, False)
    rows = rows.with_columns(pl.col("DAYS_EMPLOYED").replace(kernel.PLACEHOLDER_DAY, None))
    ratios = {name: pl.col(a) / pl.col(b) for name, (a, b) in kernel.RATIOS.items()}
    return rows.select("DAYS_EMPLOYED", *codes, **ratios).hstack(flags)


def bureau(credits: pl.DataFrame, balance: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    statuses, flags = _flags(balance, levels), _flags(credits, levels)
    monthly = _slice("", kernel.BALANCE, statuses.columns)
    balance = _summary(balance.hstack(statuses), CREDIT, monthly)
    credits = credits.hstack(flags).join(balance, on=CREDIT, how="left", maintain_order="left")
    averaged = flags.columns + [f"{status}_mean" for status in statuses.columns]
    parts = _by_status("CREDIT_ACTIVE", ("Active", "Closed"), kernel.BUREAU)
    return _summary(credits, APPLICANT, _slice("bureau_", kernel.BUREAU, averaged), *parts)


def previous(rows: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    ratio = pl.col("AMT_APPLICATION") / pl.col("AMT_CREDIT")
    flags = _flags(rows, levels)
    rows = rows.with_columns(*flags, asked_to_given=ratio.fill_nan(None))
    parts = _by_status("NAME_CONTRACT_STATUS", ("Approved", "Refused"), kernel.PREVIOUS)
    return _summary(rows, APPLICANT, _slice("previous_", kernel.PREVIOUS, flags.columns), *parts)


def pos(rows: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    flags = _flags(rows, levels)
    whole = _slice("pos_", kernel.POS, flags.columns)
    return _summary(rows.hstack(flags), APPLICANT, whole, counted=True)


def instalments(rows: pl.DataFrame) -> pl.DataFrame:
    paid, due = pl.col("AMT_PAYMENT"), pl.col("AMT_INSTALMENT")
    delay = (pl.col("DAYS_ENTRY_PAYMENT") - pl.col("DAYS_INSTALMENT")).fill_null(0)
    rows = rows.with_columns(
        paid_to_due=(paid / due).fill_nan(None),
        unpaid=due - paid,
        days_late=delay.clip(0),
        days_early=(-delay).clip(0),
    )
    return _summary(rows, APPLICANT, _slice("instalment_", kernel.INSTALMENTS), counted=True)


def cards(rows: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    rows = rows.drop("SK_ID_PREV", pl.selectors.string()).hstack(_flags(rows, levels))
    wanted = dict.fromkeys(rows.drop(APPLICANT).columns, kernel.EVERY_CARD_COLUMN)
    return _summary(rows, APPLICANT, _slice("card_", wanted), counted=True)


def _flags(rows: pl.DataFrame, levels: Levels, missing: bool = True) -> pl.DataFrame:
    texts = {name: own for name, own in levels.items() if name in rows}
    coded = rows.select(pl.col(name).cast(pl.Enum(own)) for name, own in texts.items())
    return coded.select(
        pl.col(name).eq_missing(level).alias(f"{name}={level or 'nan'}")
        for name, own in texts.items()
        for level in [*own, *[None] * missing]
    )


def _slice(
    prefix: str,
    wanted: Mapping[str, str],
    averaged: Sequence[str] = (),
    where: pl.Expr | None = None,
) -> Slice:
    features = dict(COUNT)
    for column, names in {**wanted, **dict.fromkeys(averaged, "mean")}.items():
        for name in names.split():
            own = COUNT if name == "size" else statistics(**{column: SPELT.get(name, name)})
            (features[f"{column}_{name}"],) = own.values()
    return Slice(prefix + "{}", features, where)


def _by_status(column: str, values: Sequence[str], wanted: Mapping[str, str]) -> list[Slice]:
    return [_slice(f"{value}_", wanted, where=pl.col(f"{column}={value}")) for value in values]


def _summary(rows: pl.DataFrame, key: str, *slices: Slice, counted: bool = False) -> pl.DataFrame:
    """As pandas has it, the sum of a key's rows is 0 where no value is known."""
    summary = summarise(rows, key, *slices)
    zeroed = (
        pl.when(pl.col(part.name.format("count")) > 0).then(pl.col(name).fill_null(0)).alias(name)
        for part in slices
        for name in map(part.name.format, part.features)
        if name.endswith("_sum") and summary[name].has_nulls()
    )
    counts = [] if counted else [part.name.format("count") for part in slices]
    return summary.with_columns(zeroed).drop(counts)

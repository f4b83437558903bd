"""Vectors for types of renter and of car, in one space, from bookings and rejections.

One car or renter has too few bookings to learn from, but a type has many.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from foldstack.errors import UserError, suggest
from foldstack.ranking.options import Buckets, Embedding
from foldstack.ranking.sessions import Sequences
from foldstack.ranking.skipgram import NO_MARKET, fit, normalise_rows

UNKNOWN = "?"


@dataclass(frozen=True)
class TypeVectors:
    """The names of the renter types and car types, and a unit row for each name."""

    renter_types: pl.Series
    car_types: pl.Series
    renter_vectors: np.ndarray
    car_vectors: np.ndarray

    def similarity(self, renter_types: pl.Series, car_types: pl.Series) -> np.ndarray:
        """Return the cosine of each pair, or NaN if either type was in no booking."""
        renters = _look_up(renter_types, self.renter_types)
        cars = _look_up(car_types, self.car_types)
        known = (renters >= 0) & (cars >= 0)
        # Pairs repeat, so computing each once saves holding two vectors for every row.
        width = max(len(self.car_types), 1)
        pairs, back = np.unique(renters[known] * width + cars[known], return_inverse=True)
        vectors = self.renter_vectors[pairs // width], self.car_vectors[pairs % width]
        cosines = np.full(len(known), np.nan, np.float32)
        cosines[known] = np.einsum("ij,ij->i", *vectors)[back]
        return cosines


def types_of(rows: pl.DataFrame, rules: Buckets) -> pl.Series:
    """Name each row's type, such as `fuel=petrol|40<=price<70`, the same way in any table."""
    conditions = []
    for name, edges in rules.columns.items():
        if name not in rows.columns:
            raise UserError(f"A type needs the column {name}. {suggest(name, rows.columns)}")
        column, kind = pl.col(name), rows.schema[name]
        if edges == "categorical":
            # A column of whole numbers is read as floats from some files and not from others.
            text = column.cast(pl.String)
            if kind.is_float():
                text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
            condition = pl.lit(f"{name}=") + text.str.replace_all(r"[\\|?]", r"\$0")
        elif kind.is_numeric() or rows[name].null_count() == rows.height:
            shown = [np.format_float_positional(edge, trim="-") for edge in edges]
            between = [f"{low}<={name}<{high}" for low, high in pairwise(shown)]
            labels = [f"{name}<{shown[0]}", *between, f"{name}>={shown[-1]}"]
            number = column.cast(kind if kind.is_float() else pl.Float64).fill_nan(None)
            bucket = pl.sum_horizontal([number >= edge for edge in edges], ignore_nulls=False)
            condition = pl.lit(pl.Series(labels)).gather(bucket)
        else:
            raise UserError(f"{name} holds {kind}, so it cannot have edges. Make it categorical.")
        conditions.append(condition.fill_null(f"{name}={UNKNOWN}"))
    return rows.select(type=pl.concat_str(conditions, separator="|")).to_series()


def train(events: pl.DataFrame, options: Embedding) -> TypeVectors:
    """Fit type vectors to the bookings and rejections among the events, in any order.

    `events` has renter, time, action, renter_type and car_type. Types are names or integers.
    """
    columns = ["renter", "time", "renter_type", "car_type"]
    events = events.filter(pl.col("action").is_in(["booking", "rejection"]))
    events = events.select(*columns, rejected=pl.col("action") == "rejection")
    events = events.drop_nulls().sort(pl.all())
    bookings = events.filter(~pl.col("rejected"))
    renter_types, car_types = (bookings[side].unique().sort() for side in columns[2:])
    renters = _look_up(events["renter_type"], renter_types)
    cars = _look_up(events["car_type"], car_types)
    tokens = pl.Series(np.c_[renters, cars + len(renter_types)]).arr.to_list()
    pairs = events.select("renter", "rejected", tokens=tokens).filter((renters >= 0) & (cars >= 0))
    booked, rejected = pairs.filter(~pl.col("rejected")), pairs.filter("rejected")
    histories = booked.explode("tokens").group_by("renter", maintain_order=True).agg("tokens")
    histories = histories.select("tokens", rejected=False, repeats=1)
    rejections = rejected.select("tokens", "rejected", repeats=options.rejection_negatives)
    rows = pl.concat([histories, rejections]).with_columns(booked=pl.lit(None, pl.Int32))
    markets = np.full(len(renter_types) + len(car_types), NO_MARKET)
    weights = fit(Sequences.from_frame(rows), markets, options)
    # Centres are close for types with similar contexts. The sum is also close if they co-occur.
    vectors = normalise_rows(weights.centres + weights.contexts)
    return TypeVectors(renter_types, car_types, *np.split(vectors, [len(renter_types)]))


def _look_up(types: pl.Series, names: pl.Series) -> np.ndarray:
    """Return each type's index in `names`, or -1."""
    if names.is_empty() or types.is_empty():
        return np.full(len(types), -1)
    rows = pl.int_range(len(names), eager=True)
    return types.replace_strict(names, rows, default=-1, return_dtype=pl.Int64).to_numpy()

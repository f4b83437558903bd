"""Sequences for skip-gram, and how a log of events is cut into sequences of clicks."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.ranking.options import Embedding

NO_BOOKING = -1
MICROSECONDS_A_MINUTE = 60_000_000


class Sequences(NamedTuple):
    """Token sequences, where sequence `i` is `tokens[bounds[i]:bounds[i + 1]]`."""

    tokens: np.ndarray
    bounds: np.ndarray
    booked: np.ndarray  # the token that the sequence led to, or NO_BOOKING
    rejected: np.ndarray  # whether its tokens repel each other
    repeats: np.ndarray  # how often a pass visits it

    @classmethod
    def from_frame(cls, rows: pl.DataFrame) -> "Sequences":
        """Convert a frame with a row for each sequence, whose `tokens` are lists."""
        lengths = rows["tokens"].list.len().to_numpy()
        return cls(
            np.array(rows["tokens"].explode().drop_nulls(), np.int32),
            np.concatenate([[0], lengths.cumsum(dtype=np.int64)]),
            np.array(rows["booked"].fill_null(NO_BOOKING), np.int32),
            np.array(rows["rejected"], np.bool_),
            np.array(rows["repeats"], np.int64),
        )


def build_click_sequences(events: pl.DataFrame, options: Embedding) -> Sequences:
    """Return the cars clicked in each session, whatever the order of the rows.

    `events` has renter, car, time (microseconds), action and dwell (seconds; null is kept).
    A session ends at a booking, or at a gap in the renter's actions. A null or negative car
    is unknown: its events hold a session open and add nothing to it.
    """
    renter, car, time, action = map(pl.col, ("renter", "car", "time", "action"))
    booking, session = pl.col("booking"), pl.col("session")
    gap = options.gap_minutes * MICROSECONDS_A_MINUTE
    opens = (renter != renter.shift()) | (time.diff() > gap) | booking.shift()
    is_long = pl.col("dwell").fill_nan(None).ge(options.shortest_dwell).fill_null(True)
    rows = (
        events.lazy()
        .filter(action != "rejection", renter.is_not_null(), time.is_not_null())
        .select(renter, time, car, booking=action == "booking", click=is_long & action.eq("click"))
        .sort(renter, time, booking, car)
        .with_columns(session=opens.fill_null(True).cum_sum())
        .filter(car >= 0)
    )
    # A reload says nothing about which cars are alike.
    moved_on = ((car != car.shift()) | (session != session.shift())).fill_null(True)
    sessions = (
        rows.filter("click")
        .filter(moved_on)
        .group_by(session, maintain_order=True)
        .agg(tokens=car)
        .filter(pl.col("tokens").list.len() >= 2)
        .join(rows.filter(booking).select(session, booked=car), "session", "left")
        .sort(session)
        .with_columns(
            rejected=False,
            repeats=pl.when(pl.col("booked") >= 0).then(options.booked_oversampling).otherwise(1),
        )
    )
    return Sequences.from_frame(sessions.collect())

"""The features that stay off a card unless the user names them, whatever their IV."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from foldstack.binning.sample import Feature
from foldstack.binning.selection import Dropped
from foldstack.blocks import codes, dates, sentences, text
from foldstack.config.competition import Competition
from foldstack.core.sampling import sample_rows
from foldstack.scorecard.inputs import Inputs

FRAGMENT_MODULES = {module.__name__ for module in (codes, sentences, text)}
SAMPLE_ROWS, TIME_SLICES = 20_000, 100
# A column tracks time if time explains this share of its variance, or it of time's.
MAX_EXPLAINED = 0.9


def find_unsuitable(
    features: Sequence[Feature],
    inputs: Inputs,
    given: Competition,
    time: np.ndarray | None,
    named: Collection[str],
) -> Iterator[Dropped]:
    """Yield what no lender could give as a reason. `given` has the blocks that the user wrote."""
    blocks = inputs.plan.competition.blocks
    for feature in (feature for feature in features if feature.name not in named):
        name, source = feature.name, inputs.origins[feature.name]
        is_automatic = source in blocks and source not in given.blocks
        module = blocks[source].target.rpartition(".")[0] if is_automatic else None
        if module in FRAGMENT_MODULES:
            yield Dropped(name, 0.0, "fragment", "a fragment of a text or code")
        elif module == dates.__name__ and not name.startswith(dates.GAP_PREFIX):
            yield Dropped(name, 0.0, "calendar", "a part of a date")
        elif time is not None and _tracks_time(feature, time):
            yield Dropped(name, 0.0, "time", "only tracks time")


def _tracks_time(feature: Feature, time: np.ndarray) -> bool:
    """Find a serial number, a year, a rate that all loans of a month share, or a batch."""
    rows = sample_rows(len(time), SAMPLE_ROWS)
    pairs = pl.DataFrame({"value": feature.take(rows).values(), "time": time[rows]})
    if (pairs := pairs.fill_nan(None).drop_nulls()).height < TIME_SLICES:
        return False
    value, moment = pl.col("value").rank(), pl.col("time").rank()
    if feature.kind == "number":
        slices = min(TIME_SLICES, pairs.height // 10)
        ranks = pairs.select(outcome=value, group=moment * slices // (pl.len() + 1))
    else:
        ranks = pairs.select(outcome=moment, group=value)
    outcome, freedom = pl.col("outcome"), pl.len() - pl.col("group").n_unique()
    within = (outcome - outcome.mean().over("group")).pow(2).sum() / freedom
    unexplained, rows_to_spare = ranks.select(within / outcome.var(), spare=freedom).row(0)
    return bool(rows_to_spare >= pairs.height / 2 and unexplained < 1 - MAX_EXPLAINED)

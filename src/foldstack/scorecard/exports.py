"""Exporting a card as tables and editable bins, and each applicant's score and reasons."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from foldstack.binning.bins import Characteristic
from foldstack.scorecard.card import Card
from foldstack.scorecard.card_file import BinRecord
from foldstack.scorecard.cutoffs import APPROVE, DECLINE
from foldstack.scorecard.reasons import rank_reasons
from foldstack.scorecard.saved import SavedCard

CSV, SQL, PAGE, MONITORING = "scorecard.csv", "scorecard.sql", "scorecard.html", "monitoring.html"
APPLICANTS, INPUTS, CHECKS = "applicants.csv", "scorecard_inputs.parquet", "scorecard_checks.csv"
BINS, WOE, COEFFICIENTS, CUTOFFS = "bins.yaml", "woe.parquet", "coefficients.csv", "cutoffs.csv"
TEXT_COLUMNS = ("reason_code", "feature", "kind", "bin", "levels")
NUMBER_COLUMNS = ("low", "high", "value", "points", "goods", "bads", "woe", "iv", "coefficient")


def tabulate_card(saved: SavedCard) -> pl.DataFrame:
    """Return a row for the base points, three for the scale, any cut-off, and one for each bin."""
    card = saved.card
    rows: list[dict[str, object]] = [{"kind": "base", "points": card.base_points}]
    for key in ("base_score", "base_odds", "pdo"):
        rows.append({"kind": "scale", "bin": key, "value": getattr(card.scale, key)})
    if saved.cutoff is not None:
        rows.append({"kind": "cutoff", "value": saved.cutoff})
    rows += [
        {
            **BinRecord.model_validate(bin_, from_attributes=True).model_dump(),
            "reason_code": saved.reason_codes[feature.name].code,
            "feature": feature.name,
            "bin": bin_.label,
            "levels": json.dumps(bin_.levels, ensure_ascii=False) if bin_.levels else None,
            "coefficient": feature.coefficient,
        }
        for feature in card.characteristics
        for bin_ in feature.bins
    ]
    schema = {**dict.fromkeys(TEXT_COLUMNS, pl.String), **dict.fromkeys(NUMBER_COLUMNS, pl.Float64)}
    return pl.DataFrame(rows, schema=schema)


def list_applicants(saved: SavedCard, ids: pl.DataFrame, bins: np.ndarray) -> pl.DataFrame:
    """Return each row's id, score, probability of bad, decision, and costliest reasons."""
    card, scores = saved.card, saved.card.score(bins)
    points = pl.Float64 if card.scale.decimals else pl.Int64
    columns = [
        pl.Series("score", scores).cast(points),
        pl.Series("probability", card.scale.to_probability(scores)),
    ]
    if saved.cutoff is not None:
        is_approved = (scores >= saved.cutoff).astype(np.uint8)
        columns.append(pl.Series("decision", [DECLINE, APPROVE]).gather(is_approved))
    features = card.characteristics
    texts = [saved.reason_codes[f.name].describe(f.name, b) for f in features for b in f.bins]
    starts = np.cumsum([0, *(len(feature.bins) for feature in features)])
    reasons, lost = rank_reasons(card, bins, saved.reasons)
    for rank, reason in enumerate(reasons, 1):
        text_index = starts[reason] + bins[reason, np.arange(len(reason))]
        column = pl.Series(f"reason_{rank}", [*texts, None])
        columns.append(column.gather(np.where(reason < 0, len(texts), text_index)))
    for rank, row in enumerate(np.where(reasons < 0, np.nan, lost), 1):
        columns.append(pl.Series(f"points_lost_{rank}", row, nan_to_null=True).cast(points))
    return add_columns(ids, columns)


def tabulate_woe(card: Card, rows: pl.DataFrame, bins: np.ndarray) -> pl.DataFrame:
    """Add each feature's WOE to these rows, from which the regression can be fitted again."""
    by_feature = zip(card.characteristics, bins, strict=True)
    return add_columns(
        rows, [pl.Series(f"woe_{f.name}", f.column("woe")[at]) for f, at in by_feature]
    )


def add_columns(frame: pl.DataFrame, columns: list[pl.Series]) -> pl.DataFrame:
    """Add the card's columns to the user's, under another name where theirs has taken one."""
    return frame.hstack([c.alias(f"card_{c.name}") if c.name in frame else c for c in columns])


def list_bins(features: Iterable[Characteristic]) -> dict[str, Any]:
    """Return the features' bins as the scorecard's keys that give them again."""
    keys: dict[str, dict[str, list[Any]]] = {"cuts": {}, "special": {}, "groups": {}}
    for feature in features:
        name, bins = feature.name, feature.bins
        if feature.kind == "number":
            keys["cuts"][name] = [b.low for b in bins if b.low is not None]
            keys["special"][name] = [b.value for b in bins if b.value is not None]
        else:
            keys["groups"][name] = [list(b.levels) for b in bins if b.levels]
    return keys

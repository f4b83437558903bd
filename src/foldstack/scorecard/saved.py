"""Saving a card in a run's fitted/card.json, and opening it again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldstack.runs.saved import FITTED, read_versioned_json
from foldstack.scorecard.card import Card
from foldstack.scorecard.card_file import FORMAT_VERSION, SavedCardRecord, upgrade
from foldstack.scorecard.performance import Bands
from foldstack.scorecard.reasons import Reason

FILE = "card.json"


@dataclass(frozen=True)
class SavedCard:
    """A card with all that scoring new rows needs. `origins` maps its features to their blocks.

    `reasons` is how many an applicant is given, and `cutoff` is the lowest approved score.
    """

    card: Card
    bands: Bands
    origins: dict[str, str]
    reasons: int
    period: str | None
    period_unit: str
    reason_codes: dict[str, Reason]
    cutoff: float | None = None
    infinity_is_missing: bool = False

    def save(self, run: Path) -> None:
        content = SavedCardRecord.model_validate(self, from_attributes=True).model_dump()
        text = json.dumps({"format": FORMAT_VERSION, **content}, indent=1, ensure_ascii=False)
        (run / FITTED / FILE).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def open(cls, run: Path) -> "SavedCard":
        with read_versioned_json(run / FITTED / FILE, FORMAT_VERSION) as content:
            record = SavedCardRecord.model_validate(upgrade(content))
        card, bands = Card.from_plain(content["card"]), Bands(record.bands.cuts, record.bands.rows)
        codes = {name: Reason(**dict(reason)) for name, reason in record.reason_codes.items()}
        fields: dict[str, Any] = {"card": card, "bands": bands, "reason_codes": codes}
        return cls(**dict(record) | fields)

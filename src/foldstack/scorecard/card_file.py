"""The stored form of a card, in fitted/card.json and in the fold models of `model=scorecard`.

Every name here is a promise to cards that users have saved.
"""

from typing import Any, Literal

from foldstack.runs.run_file import Record

FORMAT_VERSION = 4


class BinRecord(Record):
    kind: Literal["range", "special", "levels", "other", "missing"]
    low: float | None
    high: float | None
    value: float | None
    levels: tuple[str, ...]
    goods: float
    bads: float
    woe: float
    iv: float
    points: float


class CharacteristicRecord(Record):
    name: str
    kind: Literal["number", "category", "flag"]
    bins: tuple[BinRecord, ...]
    freedom: int
    coefficient: float


class DroppedRecord(Record):
    name: str
    iv: float
    cause: str
    reason: str


class ScaleRecord(Record):
    base_score: int | float
    base_odds: int | float
    pdo: int | float
    decimals: int


class CardRecord(Record):
    scale: ScaleRecord
    base_points: float
    characteristics: tuple[CharacteristicRecord, ...]
    dropped: tuple[DroppedRecord, ...]


class BandsRecord(Record):
    cuts: list[float]
    rows: list[int | float]


class ReasonRecord(Record):
    code: str
    text: str | None


class SavedCardRecord(Record):
    card: CardRecord
    bands: BandsRecord
    origins: dict[str, str]
    reasons: int
    period: str | None
    period_unit: str
    reason_codes: dict[str, ReasonRecord]
    cutoff: float | None
    infinity_is_missing: bool


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Return a saved card in today's format. Earlier ones numbered the reasons in order."""
    if "reason_codes" in content:
        return content
    names = [characteristic["name"] for characteristic in content["card"]["characteristics"]]
    codes = {name: {"code": f"R{at:02}", "text": None} for at, name in enumerate(names, 1)}
    return content | {"reason_codes": codes, "cutoff": None, "infinity_is_missing": True}

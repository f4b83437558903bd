"""Reason codes: the features on which an applicant loses most points."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from foldstack.binning.bins import Bin
from foldstack.binning.options import Options
from foldstack.errors import UserError, suggest
from foldstack.scorecard.card import Card

# Points lost are counted from the best bin with this share; a rare bin would fault everybody.
MIN_REFERENCE_SHARE = 0.05


@dataclass(frozen=True)
class Reason:
    """A feature's code, and the user's wording for it, if any."""

    code: str
    text: str | None = None

    def describe(self, name: str, bin_: Bin) -> str:
        return f"{self.code} {self.text or f'{name}: {bin_.label}'}"


def check_reasons(options: Options, features: Collection[str]) -> None:
    for key in ("reason_codes", "reason_texts"):
        if unknown := [name for name in getattr(options, key) if name not in features]:
            raise UserError(
                f"scorecard.{key} names {unknown[0]}, which is not a feature that a card can use. "
                f"{suggest(unknown[0], features)}"
            )
    # The codes name columns in SQL, where letter case does not tell names apart.
    codes = [code.upper() for code in options.reason_codes.values()]
    if repeated := [code for code in codes if codes.count(code) > 1]:
        raise UserError(f"scorecard.reason_codes has {repeated[0]} twice. Give each its own.")


def assign_reasons(names: Sequence[str], options: Options) -> dict[str, Reason]:
    """Give each feature the user's code, or one made from its name, which no rebuild changes."""
    codes = dict(options.reason_codes)
    for name in sorted({*names} - codes.keys()):
        taken = {code.upper() for code in codes.values()}
        proposed = (f"R{number % 16**4:04X}" for number in count(zlib.crc32(name.encode())))
        codes[name] = next(code for code in proposed if code not in taken)
    return {name: Reason(codes[name], options.reason_texts.get(name)) for name in names}


def rank_reasons(card: Card, positions: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the features that lose most points, or -1, and those points, each as (most, rows)."""
    lost = np.empty(positions.shape)
    for row, characteristic, bins in zip(lost, card.characteristics, positions, strict=True):
        points, rows = characteristic.column("points"), characteristic.column("rows")
        best = points[rows >= min(MIN_REFERENCE_SHARE * rows.sum(), rows.max())].max()
        row[:] = (best - points).round(card.scale.decimals)[bins]
    order = np.argsort(-lost, axis=0, kind="stable")[:most]
    lost = np.take_along_axis(lost, order, axis=0)
    return np.where(lost > 0, order, -1), lost

"""Weights of evidence as features, and selection by information value."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from foldstack.binning.bins import Characteristic
from foldstack.binning.fitting import bin_feature, check_params
from foldstack.binning.options import Binning, Screening, read_params
from foldstack.binning.sample import Feature, Outcomes, check_binary, from_view
from foldstack.binning.selection import screen
from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.fold_steps.choosing import Names, chosen
from foldstack.fold_steps.contract import Features
from foldstack.learners.contract import Context

# Fewer than other steps use, since each part is binned afresh.
INNER_PARTS = 5
MOST_SHOWN = 20


class WOE:
    """`woe_NAME` for each of `columns`, which go if `replace`. `params` say how to bin.

    Cuts are chosen by the labels too, so a training row gets both its bins and their weights from
    the other inner parts.
    """

    takes_patterns = True
    reshapes = True

    def __init__(
        self, columns: Names = None, replace: bool = False, params: Mapping[str, Any] | None = None
    ) -> None:
        self.columns, self.replace = columns, replace
        self.options: Binning = read_params(Binning, params, "The WOE step")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        features = _features(self, rows, labels)
        part = labels.partition(INNER_PARTS, context.seed)
        encoded = {f"woe_{one.name}": np.zeros(len(rows), np.float32) for one in features}
        for number in np.unique(part):
            context.check_clock()
            own, others = np.flatnonzero(part == number), np.flatnonzero(part != number)
            outcomes = Outcomes.of(labels.take(others))
            for feature in features if len(others) else ():
                bins, _ = bin_feature(feature.take(others), outcomes, self.options)
                encoded[f"woe_{feature.name}"][own] = _woe(bins, feature.take(own))
        outcomes = Outcomes.of(labels)
        tables = [asdict(bin_feature(feature, outcomes, self.options)[0]) for feature in features]
        return {"tables": tables, "dropped": [f.name for f in features if self.replace]}, encoded

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        tables = [Characteristic.from_plain(table) for table in state["tables"]]
        features = from_view(rows, [rows.columns[rows.position[one.name]] for one in tables])
        return {f"woe_{f.name}": _woe(one, f) for one, f in zip(tables, features, strict=True)}


class IVSelection:
    """Drops those of `columns` with a low IV, or whose WOE follows a stronger one's."""

    takes_patterns = True
    reshapes = True

    def __init__(self, columns: Names = None, params: Mapping[str, Any] | None = None) -> None:
        self.columns = columns
        self.options: Screening = read_params(Screening, params, "The IVSelection step")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        kept, dropped = screen(_features(self, rows, labels), Outcomes.of(labels), self.options)
        if len(dropped) == len(rows.columns):
            raise UserError(
                f"No feature has an IV of {self.options.min_iv:g}, so IVSelection would leave "
                "none. Lower its params.min_iv."
            )
        best = [one.characteristic for one in kept[:MOST_SHOWN]]
        shown = {"feature": [one.name for one in best], "IV": [one.iv for one in best]}
        return {"dropped": [one.name for one in dropped], "shown": shown}, {}

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        return {}


def _features(step: WOE | IVSelection, rows: View, labels: Labels) -> list[Feature]:
    name = type(step).__name__
    check_binary(labels.task, f"The {name} step")
    features = from_view(rows, chosen(rows, step.columns, "all"))
    check_params(rows, features, step.options, f"The {name} step's params")
    return features


def _woe(bins: Characteristic, feature: Feature) -> np.ndarray:
    return np.asarray(bins.column("woe")[bins.locate(feature)])

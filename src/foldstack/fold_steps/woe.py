"""Weights of evidence as features, and selection by information value."""

from dataclasses import asdict

import numpy as np

from foldstack.binning.bins import Characteristic
from foldstack.binning.fitting import bin_features, check_params
from foldstack.binning.options import Binning, Params, Screening, read_params
from foldstack.binning.sample import Feature, Outcomes, check_binary, read_view
from foldstack.binning.selection import screen
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.fold_steps.columns import Names, ReshapingStep, match_columns
from foldstack.fold_steps.contract import Features, State, split_folds
from foldstack.learners.contract import Context

# Other steps use more inner folds, but here each fold is binned afresh.
INNER_FOLDS = 5
MAX_SHOWN = 20


class WOE(ReshapingStep):
    """The weight of evidence of each of `columns`, binned as `params` say.

    The labels choose the cuts too, so a training row gets both its bins and their weights from the
    other inner folds.
    """

    def __init__(self, columns: Names = None, replace: bool = False, params: Params = None) -> None:
        self.columns, self.replace = columns, replace
        self.options: Binning = read_params(Binning, params, "The WOE step")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        features = _read_features(self, rows, labels)
        encoded = {f"woe_{f.name}": np.zeros(len(rows), np.float32) for f in features}
        for others, held in split_folds(labels.partition(INNER_FOLDS, context.seed)):
            context.check_clock()
            outcomes = Outcomes.of(labels.take(others))
            taken = [feature.take(others) for feature in features if len(others)]
            fitted = bin_features(taken, outcomes, self.options)
            for feature, (bins, _) in zip(features, fitted, strict=False):
                encoded[f"woe_{feature.name}"][held] = _encode(bins, feature.take(held))
        outcomes = Outcomes.of(labels)
        tables = [asdict(bins) for bins, _ in bin_features(features, outcomes, self.options)]
        return {"tables": tables, "dropped": [f.name for f in features if self.replace]}, encoded

    def transform(self, rows: View, state: State, context: Context) -> Features:
        tables = [Characteristic.from_plain(table) for table in state["tables"]]
        features = read_view(rows, [rows.get_column(table.name) for table in tables])
        return {f"woe_{f.name}": _encode(t, f) for t, f in zip(tables, features, strict=True)}


class IVSelection(ReshapingStep):
    """A selector that drops columns with a low IV, or whose WOE correlates with a stronger's."""

    def __init__(self, columns: Names = None, params: Params = None) -> None:
        self.columns = columns
        self.options: Screening = read_params(Screening, params, "The IVSelection step")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        features = _read_features(self, rows, labels)
        kept, dropped = screen(features, Outcomes.of(labels), self.options)
        if len(dropped) == len(rows.columns):
            raise UserError(
                f"No feature has an IV of {self.options.min_iv:g}, so IVSelection would leave "
                "none. Lower its params.min_iv."
            )
        best = [binned.characteristic for binned in kept[:MAX_SHOWN]]
        shown = {"feature": [c.name for c in best], "IV": [c.iv for c in best]}
        return {"dropped": [feature.name for feature in dropped], "shown": shown}, {}

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return {}


def _read_features(step: WOE | IVSelection, rows: View, labels: Labels) -> list[Feature]:
    name = type(step).__name__
    check_binary(labels.task, f"The {name} step")
    features = read_view(rows, [*map(rows.get_column, match_columns(rows, step.columns, "all"))])
    check_params(rows, features, step.options, f"The {name} step's params")
    return features


def _encode(bins: Characteristic, feature: Feature) -> np.ndarray:
    return np.asarray(bins.column("woe")[bins.locate(feature)])

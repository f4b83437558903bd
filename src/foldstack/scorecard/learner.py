"""The scorecard as a learner, so that it can join a stack."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldstack.binning.fitting import check_params
from foldstack.binning.options import Fitting, Params, read_params
from foldstack.binning.sample import Outcomes, check_binary, read_view
from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import Job, Learner, Shape
from foldstack.learners.search_space import log_range
from foldstack.scorecard.card import Card, fit_card


@dataclass(frozen=True)
class FittedCard:
    """A card, and the positions of its features among the columns."""

    card: Card
    positions: list[int]


class Scorecard(Learner):
    """A learner whose `params` are the `scorecard.*` keys for binning, selection and points."""

    search_space = {
        "bins": log_range(3, 15),
        "max_features": log_range(2, 40),
        "min_iv": log_range(0.005, 0.2),
    }

    def __init__(self, params: Params = None) -> None:
        self.options: Fitting = read_params(Fitting, params, "The scorecard model")
        if self.options.max_psi:
            raise UserError("model.params.max_psi is for step=scorecard alone. Remove it.")

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """The user's own cuts, and a special value's bin, may have any bad rate."""
        options = self.options
        if options.cuts.keys() & signs.keys():
            return None
        trend = {name: "up" if sign > 0 else "down" for name, sign in signs.items()}
        special = {name: list(values) for name, values in options.special.items()}
        return {"trend": options.trend | trend, "special": special | {name: [] for name in signs}}

    def fit(self, job: Job) -> tuple[FittedCard, list[float]]:
        check_binary(job.labels.task, "The scorecard model")
        job.context.check_clock()
        features = read_view(job.rows, job.rows.columns)
        check_params(job.rows, features, self.options, "model.params")
        card = fit_card(features, Outcomes.of(job.labels), self.options)
        return FittedCard(card, [job.rows.position[name] for name in card.names]), []

    def predict(self, model: FittedCard, rows: View, task: Task, threads: int) -> np.ndarray:
        card, features = model.card, read_view(rows, [rows.columns[at] for at in model.positions])
        return card.scale.to_probability(card.score(card.locate(features, len(rows))))[:, None]

    def importance(self, model: FittedCard, width: int) -> np.ndarray:
        """Return the variance of each feature's points."""
        sizes = np.zeros(width)
        for position, feature in zip(model.positions, model.card.characteristics, strict=True):
            points, rows = feature.column("points"), feature.column("rows")
            deviations = points - np.average(points, weights=rows)
            sizes[position] = np.average(deviations**2, weights=rows)
        return sizes

    def save(self, model: FittedCard) -> Artifacts:
        return {"card": model.card.to_plain(), "places": model.positions}

    def load(self, artifacts: Artifacts) -> FittedCard:
        return FittedCard(Card.from_plain(artifacts["card"]), artifacts["places"])

    def memory(self, shape: Shape) -> int:
        return shape.rows * (8 * shape.width + 64) + shape.width * 400_000

    def seconds(self, shape: Shape) -> float:
        return 0.01 + shape.width * (1e-3 + shape.rows * 8e-8)

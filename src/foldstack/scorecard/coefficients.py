"""The table of the regression that a validator asks for: errors, p-values and VIFs."""

import math
from typing import TypedDict

import numpy as np

from foldstack.binning.sample import Outcomes
from foldstack.binning.selection import Binned, fit_logistic
from foldstack.scorecard.card import Card


class CoefficientFigures(TypedDict):
    """A feature's `coefficient` on the card, and the plain maximum-likelihood fit's figures.

    A penalised coefficient has no textbook p-value, and any statistics package gives the plain one.
    """

    feature: str
    coefficient: float
    unpenalised: float
    standard_error: float
    p_value: float
    vif: float


def measure_coefficients(
    card: Card, positions: np.ndarray, outcomes: Outcomes
) -> list[CoefficientFigures]:
    binned = list(map(Binned, card.characteristics, positions))
    intercept = (card.base_points - card.scale.offset) / card.scale.factor
    start = np.array([intercept, *(feature.coefficient for feature in card.characteristics)])
    solution, covariance = fit_logistic(binned, outcomes, start, ridge_per_freedom=0)
    errors = np.sqrt(np.abs(covariance.diagonal()) / outcomes.efficiency)
    woe = np.array([item.take_woe(slice(None)) for item in binned])
    spread = np.atleast_2d(np.cov(woe, aweights=outcomes.weight))
    # Kept features may be copies of each other, whose VIF is then huge but finite.
    vifs = np.linalg.inv(spread + 1e-12 * np.eye(len(woe))).diagonal() * spread.diagonal()
    return [
        {
            "feature": feature.name,
            "coefficient": feature.coefficient,
            "unpenalised": float(value),
            "standard_error": float(error),
            "p_value": math.erfc(abs(value / error) / math.sqrt(2)),
            "vif": float(vif),
        }
        for feature, value, error, vif in zip(
            card.characteristics, solution[1:], errors[1:], vifs, strict=True
        )
    ]

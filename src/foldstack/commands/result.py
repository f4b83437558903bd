"""What a step returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from foldstack.runs.scores import RunScores

Frame = TypeVar("Frame")


@dataclass(frozen=True)
class Result(Generic[Frame]):
    """A step's folder, its scores.json, and its frames: pandas if it was given pandas, or polars.

    `table` is whatever else the step printed, such as the leaderboard or a scorecard.
    """

    folder: Path | None = None
    scores: RunScores = field(default_factory=RunScores)
    oof: Frame | None = None
    submission: Frame | None = None
    table: Frame | None = None

    @property
    def score(self) -> float | None:
        """The stack's OOF score, or after `step=predict` the score on the new rows' labels."""
        if "predicted_from" in self.scores:
            return self.scores.get("new_rows", {}).get("scores", {}).get(self.scores["metric"])
        return self.scores.get("stack", {}).get("oof")


StepResult = Result[pl.DataFrame]

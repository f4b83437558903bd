"""What a step returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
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


@dataclass
class RowOrigins:
    """What a step notes of its rows, so that a caller can line the results up with its frames.

    `test_order` has the test row of each row of the submission, whose `submitted_ids` each come
    from a test column or from none. The OOF table's ids join the training columns `ids`.
    """

    ids: tuple[str, ...] | None = None
    test_order: np.ndarray | None = None
    submitted_ids: dict[str, str | None] = field(default_factory=dict)

"""Writing a submission, and beside it the decisions of the run's threshold."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.runs.folders import SUBMISSION
from foldstack.runs.saved import SavedRun

DECISIONS = "decisions.csv"


def write_submission(
    submission: pl.DataFrame, run: SavedRun, scores: Mapping[str, Any], folder: Path
) -> None:
    """Under a metric on labels, the submission already holds the decisions."""
    submission.write_csv(folder / SUBMISSION)
    if "threshold" in scores and run.thresholds is None:
        decided = run.form.decided(submission, run.stack.model.task, scores["threshold"]["at"])
        decided.write_csv(folder / DECISIONS)

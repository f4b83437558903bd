"""The last day of a competition: how alike the runs' submissions are, and which two to select."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.runs.folders import TEST_PREDICTIONS, RunFolder
from foldstack.validation.intervals import estimate_fold_error

MAX_ROWS_CORRELATED = 50_000
MAX_STANDARD_ERRORS = 2
# An equally good run loses this many folds in a row once in 32 times.
MIN_FOLDS_ALL_BEHIND = 5


@dataclass(frozen=True)
class Submission:
    """A sample of a run's test predictions, with keys for their ids and for their values.

    Each column of `ranks` is centred and of length 1.
    """

    ids_key: str
    values_key: str
    ranks: np.ndarray = field(repr=False)

    def correlate(self, other: "Submission") -> float | None:
        """Return Spearman's correlation, averaged over the outputs, if the rows are the same."""
        if self.ids_key != other.ids_key or self.ranks.shape != other.ranks.shape:
            return None
        by_output = np.einsum("ro,ro->o", self.ranks, other.ranks)
        return float(by_output[known].mean()) if (known := np.isfinite(by_output)).any() else None


@dataclass(frozen=True)
class Pick:
    run: RunFolder
    reason: str


def read_submission(run: RunFolder) -> Submission | None:
    """Read what a run predicted, unless it had no test file or is of format 1."""
    if not (run.path / TEST_PREDICTIONS).exists():
        return None
    table = run.read_table(TEST_PREDICTIONS)
    stacks = [name for name in table.columns if name.rpartition("/")[2] == "stack"]
    table = pl.DataFrame([table[name] for name in ("id", *stacks)]).sort("id")
    values = np.column_stack([table[name].to_numpy() for name in stacks])
    sample = pl.from_numpy(values[:: math.ceil(len(values) / MAX_ROWS_CORRELATED)], orient="row")
    ranks = sample.select(pl.all().rank()).to_numpy()
    ranks = ranks - ranks.mean(axis=0)
    with np.errstate(invalid="ignore"):
        ranks = ranks / np.linalg.norm(ranks, axis=0)
    values_key = digest(values, run.scores["stack"].get("thresholds"))
    return Submission(digest(table["id"].str.join("\n").item()), values_key, ranks)


def suggest_picks(
    rivals: Sequence[RunFolder],
    submissions: Mapping[RunFolder, Submission],
    public: Mapping[RunFolder, float],
) -> list[Pick]:
    """Suggest the best of the `rivals`, which are ranked, and a hedge against its being wrong.

    Only the better of the two counts, so the second is worth most where it differs from the first.
    """
    first, ours = rivals[0], submissions[rivals[0]]
    picks = [Pick(first, "has the best OOF score, which rests on more rows than a public score")]
    others = [
        run
        for run, theirs in submissions.items()
        if theirs.ids_key == ours.ids_key
        and theirs.values_key != ours.values_key
        and run.scores["metric"] == first.scores["metric"]
    ]
    sign = 1 if first.scores["higher_is_better"] else -1
    scored = [run for run in (first, *others) if run in public]
    if len(scored) > 1 and (best := max(scored, key=lambda run: sign * public[run])) != first:
        reason = "has the best public score, in case the test rows differ from the training rows"
        return [*picks, Pick(best, reason)]
    behind = [run for run in rivals if run in others]
    folds = {run: run.scores["stack"]["folds"] for run in (first, *behind)}
    if close := [run for run in behind if is_within_noise(folds[run], folds[first])]:
        unlike = min(close, key=lambda run: ours.correlate(submissions[run]) or 0)
        reason = "is the least like the first among the runs whose OOF score is within noise of it"
        return [*picks, Pick(unlike, reason)]
    reason = "has the next best OOF score among different submissions"
    reason += ", though it is clearly behind" if len(folds[first]) > 1 else ""
    return [*picks, *(Pick(run, reason) for run in behind[:1])]


def is_within_noise(folds: Sequence[float | None], best: Sequence[float | None]) -> bool:
    """Tell whether a run's fold scores are evidently as good as the `best` run's.

    Erratic folds widen a run's own standard error, so that is capped at the best run's, and a run
    that is behind in all of several folds is behind however much its gaps vary.
    """
    gaps = np.array(best, dtype=float) - np.array(folds, dtype=float)
    if len(gaps := gaps[~np.isnan(gaps)]) < 2:
        return False
    if len(gaps) >= MIN_FOLDS_ALL_BEHIND and abs(np.sign(gaps).sum()) == len(gaps):
        return False
    error = min(estimate_fold_error(best, folds), estimate_fold_error(best))
    return bool(abs(gaps.mean()) <= MAX_STANDARD_ERRORS * error)

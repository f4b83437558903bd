"""Choosing each split's number of rounds, by early stopping on the other folds' curves.

A fold that stopped on its own validation rows would flatter its score. `validation/folds.py` says
which folds those are: under forward folds, only the latest earlier ones.
"""

import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.learners.contract import RoundLearner, TimeLimit
from foldstack.training.fold_fit import FoldFit, fit_with_early_stopping
from foldstack.training.fold_inputs import FoldInputs
from foldstack.training.scheduler import Unit, Work
from foldstack.validation.folds import Split

MAX_STRETCH = 1.5
Rounds = dict[str, int]


def find_best_round(fits: Sequence[FoldFit]) -> int:
    """Return the round with the lowest mean loss, as far as the first fit that stopped early.

    Beyond the end of a curve that a time limit cut short, the others carry the mean on.
    """
    curves = [fit.curve for fit in fits]
    complete = (len(curve) for curve, fit in zip(curves, fits, strict=True) if not fit.was_cut)
    length = min(complete, default=max(map(len, curves)))
    changes, counts = np.zeros((2, max(length, 1)))
    for curve in curves:
        steps = np.diff(curve[:length])
        changes[1 : len(steps) + 1] += steps
        counts[1 : len(steps) + 1] += 1
    mean = np.cumsum(changes / np.maximum(counts, 1))
    return int(np.argmin(np.nan_to_num(mean, nan=np.inf))) + 1


class RoundSelection:
    """One model's early-stopping fits, by their splits' keys, and the rounds that they choose."""

    def __init__(self, inputs: FoldInputs) -> None:
        self.inputs, self.splits, keys = inputs, inputs.stopping_splits, inputs.keys
        self.entries = {key: keys.locate_early_stopping_fit(s) for key, s in self.splits.items()}
        self.cut_short: set[str] = set()
        self.stored_rounds = keys.locate_rounds(inputs.splits)

    def find_known_rounds(self) -> Rounds | None:
        given = self.inputs.model.rounds
        if not self.splits or all(split.name in given for split in self.inputs.splits):
            return given
        return dict(self.stored_rounds["rounds"]) if self.stored_rounds.exists() else None

    def select(self, seconds_per_row: float) -> Generator[list[Unit], None, Rounds | None]:
        """Run the early-stopping fits, and return each split's rounds, or None if a fit fails."""
        yield [self.plan_fit(split, seconds_per_row) for split in self.splits.values()]
        if not all(entry.exists() for entry in self.entries.values()):
            return None
        rounds, is_forward = {}, self.inputs.data.folds.is_forward
        count_rows = cache(self.inputs.data.count_rows)
        for split in self.inputs.splits:
            their_rows = np.mean([count_rows(other) for other in split.stopping_splits])
            is_as_large = split.key in self.splits and not is_forward
            row_ratio = 1.0 if is_as_large else float(count_rows(split) / their_rows)
            chosen = self.choose_rounds(split.stopping_splits, row_ratio)
            if split.key in self.cut_short:  # There is no time to fit it again for more rounds.
                chosen = min(chosen, max(len(FoldFit(self.entries[split.key]).curve), 1))
            rounds[split.name] = chosen
        if not self.cut_short:
            self.stored_rounds.write({"rounds": rounds})
        return rounds

    def choose_rounds(self, splits: Sequence[Split], row_ratio: float = 1) -> int:
        """Choose from these splits' curves, for a fit on `row_ratio` times as many rows."""
        assert isinstance(self.inputs.learner, RoundLearner)
        best = find_best_round([FoldFit(self.entries[split.key]) for split in splits])
        return self.inputs.learner.stretched(best, min(max(row_ratio, 1), MAX_STRETCH))

    def plan_fit(self, split: Split, seconds_per_row: float) -> Unit:
        """Plan a fit that is cut short after `seconds_per_row` for each of its training rows."""

        def prepare() -> Work:
            job, eval_set = self.inputs.build_job(split), self.inputs.take_labelled(split, "valid")
            limit = TimeLimit(time.time() + seconds_per_row * len(job.rows))
            job = replace(job, watched=eval_set, context=replace(job.context, time_limit=limit))
            return partial(fit_with_early_stopping, self.inputs.learner, job)

        def keep(artifacts: Artifacts) -> None:
            if FoldFit(artifacts).was_cut:
                self.entries[split.key] = self.inputs.keys.locate_early_stopping_fit(split, True)
                self.cut_short.add(split.key)
            self.entries[split.key].write(artifacts)

        return replace(self.inputs.plan_fit(split, self.entries[split.key], prepare), keep=keep)

"""Early predictions for one fold, by which a sweep prunes a trial before its other folds."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from foldstack.training.cross_validate import Training
from foldstack.training.fold_fit import FoldFit
from foldstack.training.scheduler import Unit
from foldstack.validation.folds import Split


def preview(training: Training, split: Split) -> Generator[Sequence[Unit], None, np.ndarray | None]:
    """Predict the split's validation rows at their own best round, or return None if a fit fails.

    That flatters the model, so it serves only to compare it with others treated alike.
    """
    yield from training.inputs.fit_steps([split.key])
    rounds, selection = None, training.selection
    if selection.splits and not training.errors:
        yield [selection.plan_fit(split, math.inf)]
        rounds = None if training.errors else selection.choose_rounds([split])
    if not training.errors:
        yield [unit := training.plan_final_fit(split, rounds)]
    return None if training.errors else FoldFit(unit.entry).valid_predictions

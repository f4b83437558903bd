"""Cutting training lists after their last click, as Grbovic and Cheng (KDD 2018) do."""

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import Context


class CutAfterLastClick:
    """A sampler that drops the cars below the last outcome, which a renter may never have seen.

    Rows must be in the order shown. Validation lists stay whole, or they would leak the last click.
    """

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        if labels.group is None or not labels.task.is_ranking:
            raise UserError("CutAfterLastClick needs a ranking task. Remove it.")
        last, touched = np.full(labels.group.max() + 1, -1), np.flatnonzero(labels.y)
        np.maximum.at(last, labels.group[touched], touched)
        kept = np.flatnonzero(np.arange(len(labels)) <= last[labels.group])
        return rows.take(kept), labels.take(kept)

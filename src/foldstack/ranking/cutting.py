"""A sampler that cuts each training list after its last car with an outcome."""

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import Context


class CutAfterLastClick:
    """A renter may never have seen what lay lower. The rows must be in the order shown.

    As a sampler it leaves validation lists whole: cut, they would give the last click away.
    """

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        if labels.group is None or not labels.task.ranks:
            raise UserError("CutAfterLastClick needs a ranking task. Remove it.")
        last, touched = np.full(labels.group.max() + 1, -1), np.flatnonzero(labels.y)
        np.maximum.at(last, labels.group[touched], touched)
        kept = np.flatnonzero(np.arange(len(labels)) <= last[labels.group])
        return rows.take(kept), labels.take(kept)

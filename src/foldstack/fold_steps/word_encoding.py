"""The mean labels of a text's words."""

from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, State, summarise_by_owner
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context

ENCODING = TargetEncoding(["word"])


class WordEncoding:
    """A target encoding of the words in `details`, where a text's words share one inner fold."""

    def __init__(self, details: str) -> None:
        self.details = details

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        if self.details not in rows.matrix.details:
            return {}, {}
        words, owner = rows.details(self.details)
        if len(words) == 0:
            return {}, {}
        group = np.arange(len(rows)) if labels.group is None else labels.group
        state, encoded = ENCODING.fit(words, replace(labels, group=group).take(owner), context)
        return state, summarise_by_owner(self.details, encoded, owner, len(rows))

    def transform(self, rows: View, state: State, context: Context) -> Features:
        words, owner = rows.details(self.details)
        encoded = ENCODING.transform(words, state, context)
        return summarise_by_owner(self.details, encoded, owner, len(rows))

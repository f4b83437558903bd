"""The mean labels of a text's words."""

from dataclasses import replace

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, by_owner
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context

ENCODING = TargetEncoding(["word"])


class WordEncoding:
    """`details` has a row for each word of each text. A text's words share one inner part."""

    def __init__(self, details: str) -> None:
        self.details = details

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        if self.details not in rows.matrix.details:
            return {}, {}
        words, owner = rows.details(self.details)
        if len(words) == 0:
            return {}, {}
        whole = np.arange(len(rows)) if labels.group is None else labels.group
        state, encoded = ENCODING.fit(words, replace(labels, group=whole).take(owner), context)
        return state, self._by_text(encoded, owner, len(rows))

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        words, owner = rows.details(self.details)
        return self._by_text(ENCODING.transform(words, state, context), owner, len(rows))

    def _by_text(self, encoded: Features, owner: np.ndarray, size: int) -> Features:
        return by_owner({f"{self.details}_{n}": v for n, v in encoded.items()}, owner, size)

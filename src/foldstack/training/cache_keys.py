"""Where the cache keeps each piece of a model's training, and what its key depends on."""

import uuid
from collections.abc import Sequence

from foldstack.cache.store import Entry, digest
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.training.split_rows import SplitRows
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Split


class CacheKeys:
    def __init__(self, model: Model, data: Dataset, workspace: Workspace, code_key: str) -> None:
        self.model, self.workspace = model, workspace
        self.rows = SplitRows(data, model, workspace.features)
        rows = data.train.key, data.labels.key, self.rows.key
        self.common = digest(*rows, workspace.seed, code_key)

    def locate_step(self, name: str, split: Split, earlier: Sequence[Entry]) -> Entry:
        """Leave the learner out of the key, so that models share their fold steps."""
        keys = (self.model.steps[name].key, split.key, *(entry.key for entry in earlier))
        return self.workspace.features.entry(f"step_{name}", self.common, *keys)

    def locate_early_stopping_fit(self, split: Split, is_cut_short: bool = False) -> Entry:
        """Give a fit that was cut short a new key, so that it never passes for the full fit."""
        return self._locate("early_stopping", uuid.uuid4().hex if is_cut_short else split.key)

    def locate_rounds(self, splits: Sequence[Split]) -> Entry:
        keys = [(s.name, s.key, [other.key for other in s.stopping_splits]) for s in splits]
        return self._locate("rounds", keys)

    def locate_final_fit(self, split: Split, rounds: int | None) -> Entry:
        return self._locate("folds", split.key, rounds)

    def digest_rows(self, split: Split) -> str | None:
        """Return the key under which fits share their binned rows, if they keep them."""
        key = digest(self.common, self.model.rows_key, split.key)
        return key if self.workspace.keeps_bins else None

    def _locate(self, stage: str, *inputs: object) -> Entry:
        namespace = f"{self.model.learner.name.lower()}_{stage}"
        return self.workspace.models.entry(namespace, self.common, self.model.key, *inputs)

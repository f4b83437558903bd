"""Everything that step=eda measures, before it is put into findings and charts."""

import polars as pl

from foldstack.blocks.text import find_free_text
from foldstack.eda import drift
from foldstack.eda.associations import correlate_columns, measure_associations
from foldstack.eda.frames import Frames
from foldstack.eda.joins import measure_joins
from foldstack.features.findings import is_id_like
from foldstack.features.leaks import explain_leak, find_leaks

MAX_CORRELATED = 200


class Analysis:
    """The measurements. `strong` omits leaks, and `correlations` are between the `numeric`."""

    def __init__(self, frames: Frames, threads: int) -> None:
        self.frames, self.joins = frames, measure_joins(frames)
        self.leaks = find_leaks(frames.train, frames.data.labels)
        labels = frames.data.labels
        test = pl.DataFrame() if frames.test is None else frames.test
        self.leak_reasons = {
            name: explain_leak(frames.train[name], test.get_column(name, default=None), labels)
            for name in self.leaks
        }
        self.associations = measure_associations(frames)
        usable = [column for column in self.associations if column.name not in self.leaks]
        self.strong = [column for column in usable if column.strength > 0]
        self.numeric = [c.name for c in usable if c.pearson is not None][:MAX_CORRELATED]
        self.correlations = correlate_columns(frames, self.numeric)
        # An amount or a sentence may also be unique in every row, without being an id.
        meaningful = {column.name for column in self.associations if column.is_significant}
        meaningful |= {n for n, is_prose in find_free_text(frames.train.lazy()).items() if is_prose}
        self.id_like = [c.name for c in frames.train if c.name not in meaningful and is_id_like(c)]
        self.psi = {n: psi for n, psi in drift.compute_psi(frames).items() if n not in self.id_like}
        self.adversarial = drift.validate_adversarially(frames, self.id_like, threads)
        self.new_levels = [n for n in drift.find_new_levels(frames) if n.name not in self.id_like]

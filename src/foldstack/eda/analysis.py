"""Everything that step=eda measures, before it is put into findings and charts."""

from typing import NamedTuple

import numpy as np

from foldstack.blocks.text import find_free_text
from foldstack.eda import drift
from foldstack.eda.associations import Association, correlate_columns, measure_associations
from foldstack.eda.frames import Frames
from foldstack.eda.joins import Join, measure_joins
from foldstack.features.findings import is_id_like
from foldstack.features.leaks import find_leaks

MAX_CORRELATED = 200


class Analysis(NamedTuple):
    """The measurements. `strong` omits leaks, and `correlations` are between the `numeric`."""

    frames: Frames
    joins: list[Join]
    leaks: dict[str, float]
    id_like: list[str]
    associations: list[Association]
    strong: list[Association]
    numeric: list[str]
    correlations: np.ndarray
    psi: dict[str, float]
    adversarial: drift.AdversarialValidation | None
    new_levels: list[drift.NewLevels]


def analyse(frames: Frames, threads: int) -> Analysis:
    leaks, associations = find_leaks(frames.train, frames.data.labels), measure_associations(frames)
    usable = [column for column in associations if column.name not in leaks]
    numeric = [column.name for column in usable if column.pearson is not None][:MAX_CORRELATED]
    # An amount or a sentence may also be unique in every row, without being an id.
    meaningful = {column.name for column in associations if column.is_significant}
    meaningful |= {
        name for name, is_prose in find_free_text(frames.train.lazy()).items() if is_prose
    }
    id_like = [c.name for c in frames.train if c.name not in meaningful and is_id_like(c)]
    return Analysis(
        frames=frames,
        joins=measure_joins(frames),
        leaks=leaks,
        id_like=id_like,
        associations=associations,
        strong=[column for column in usable if column.strength > 0],
        numeric=numeric,
        correlations=correlate_columns(frames, numeric) if numeric else np.empty((0, 0)),
        psi={name: psi for name, psi in drift.compute_psi(frames).items() if name not in id_like},
        adversarial=drift.validate_adversarially(frames, id_like, threads),
        new_levels=[new for new in drift.find_new_levels(frames) if new.name not in id_like],
    )

"""Everything that exploring measures, before any of it is put into words or pictures."""

from dataclasses import dataclass

import numpy as np

from foldstack.blocks.text import free_text
from foldstack.eda import drift, joins, relations
from foldstack.eda.relations import Relation
from foldstack.eda.study import Study
from foldstack.features.findings import is_id_like
from foldstack.features.leaks import leaking

MOST_COMPARED = 200


@dataclass(frozen=True)
class Survey:
    """`strong` leaves out the leaks. `correlations` are between the `compared` numbers."""

    study: Study
    joins: list[joins.Join]
    leaks: dict[str, float]
    id_like: list[str]
    relations: list[Relation]
    strong: list[Relation]
    compared: list[str]
    correlations: np.ndarray
    shifts: dict[str, float]
    adversary: drift.Adversary | None
    new_levels: list[drift.NewLevels]


def take_survey(study: Study, threads: int) -> Survey:
    leaks, found = leaking(study.train, study.contest.labels), relations.relations(study)
    strong = [one for one in found if one.name not in leaks and one.strength > 0]
    compared = [one.name for one in found if one.pearson is not None and one.name not in leaks]
    compared = compared[:MOST_COMPARED]
    # An amount or a sentence may also be new in every row.
    meaningful = {one.name for one in found if one.is_clear}
    meaningful |= {name for name, is_wordy in free_text(study.train.lazy()).items() if is_wordy}
    id_like = [c.name for c in study.train if c.name not in meaningful and is_id_like(c)]
    return Survey(
        study,
        joins.joins(study),
        leaks,
        id_like,
        found,
        strong,
        compared,
        relations.between(study, compared) if compared else np.empty((0, 0)),
        {name: psi for name, psi in drift.shifts(study).items() if name not in id_like},
        drift.adversary(study, id_like, threads),
        [one for one in drift.new_levels(study) if one.name not in id_like],
    )

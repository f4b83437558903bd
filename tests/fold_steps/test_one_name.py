import pytest

from foldstack.core.matrix import View
from foldstack.fold_steps.group_statistics import GroupStatistics
from foldstack.fold_steps.neighbours import NeighbourLabels
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context
from matrices import sample


@pytest.mark.parametrize(
    ("step", "names"),
    [
        (TargetEncoding, ["city"]),
        (GroupStatistics, ["city", "noise"]),
        (NeighbourLabels, ["noise"]),
    ],
)
def test_one_name_needs_no_list_round_it(step, names):
    matrix, labels = sample(rows=200)
    bare, listed = (
        step(*given).fit(View.of(matrix), labels, Context(200))[1]
        for given in (names, [[name] for name in names])
    )
    assert list(bare) == list(listed) != []

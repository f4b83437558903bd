import pytest

from foldstack.runs.final_picks import is_within_noise

BEST = [10.0, 10.4, 9.8, 10.2, 9.6]


@pytest.mark.parametrize(
    ("folds", "expected"),
    [
        ([10.1, 10.3, 9.9, 10.1, 9.7], True),
        ([9.9, 10.4, 20.0, 10.3, 9.9], False),
        ([10.01, 10.41, 10.4, 10.21, 9.61], False),
        ([10.0, None, None, None, None], False),
    ],
)
def test_erratic_folds_do_not_bring_a_worse_run_within_noise(folds, expected):
    assert is_within_noise(folds, BEST) == expected


def test_one_far_worse_fold_counts_even_where_the_best_runs_folds_vary():
    assert not is_within_noise([34.3, 16.8, 21.9, 25.4, 27.8], [18.7, 16.7, 19.1, 25.9, 24.9])

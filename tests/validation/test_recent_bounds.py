import numpy as np
import pytest

from foldstack.core.target_range import drop_recent_bounds, find_bounds

TIME = np.arange(400)
RISING = np.linspace(40, 99, 400)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (RISING, (0, None)),
        (RISING[::-1], (0, 100)),
        (np.minimum(RISING, 95), (0, None)),
        (np.minimum(RISING + 5, 100), (0, 100)),
        (np.maximum(RISING[::-1] - 10, 35), (0, None)),
    ],
)
def test_a_trend_may_pass_a_limit_that_only_its_latest_rows_come_to(y, expected):
    assert drop_recent_bounds(find_bounds(y), y, TIME) == expected

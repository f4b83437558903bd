import numpy as np
import pandas as pd

from foldstack.fold_steps.encoding import Count, Rank
from foldstack.learners.contract import Context
from foldstack.matrix import View
from matrices import sample


def test_counts_and_ranks_are_pandas():
    matrix, labels = sample()
    rows = View.of(matrix)
    frame = pd.DataFrame(matrix.values, columns=[c.name for c in matrix.columns])
    state, made = Count(["shop", ["city", "shop"]]).fit(rows, labels, Context(600))
    sizes = frame.groupby(["city", "shop"])["x"].transform("size")
    np.testing.assert_array_equal(made["city_and_shop_count"], sizes - 1)
    np.testing.assert_array_equal(
        Count().transform(rows, state, None)["city_and_shop_count"], sizes
    )
    made = Rank(["noise", "shop"], "city").fit(rows, labels, Context(600))[1]
    groups = frame.groupby("city")["noise"]
    expected = (groups.rank() - 0.5) / groups.transform("count")
    np.testing.assert_allclose(made["noise_rank_in_city"], expected, rtol=1e-6)

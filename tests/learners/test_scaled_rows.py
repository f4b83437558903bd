import numpy as np

import matrices
from foldstack.core.matrix import Matrix, View
from foldstack.learners.scaled_view import Scaling


def test_the_compiled_scaling_follows_its_definition():
    matrix = matrices.sample()[0]
    scaling, values = Scaling.fit(View.of(matrix), bins=8), matrix.values.copy()
    values[:, 0] *= np.geomspace(1e-9, 1e30, len(values), dtype=np.float32)
    values[::5, 1], values[::3, 3] = scaling.centre[1], np.nan
    scaled = scaling.apply(View.of(Matrix(values, matrix.columns)))

    distances = (values[:, scaling.numbers].astype(float) - scaling.centre) / scaling.spread
    numbers = np.arcsinh(np.nan_to_num(distances).clip(-200, 200))
    flags = np.isclose(values[:, scaling.flag_column], scaling.flag_value, equal_nan=True)
    pairs = zip(scaling.ramp_number, scaling.ramp_edges.T, strict=True)
    ramps = [np.interp(numbers[:, number], edges, [0, 1]) for number, edges in pairs]
    expected = np.column_stack([numbers, flags, *ramps]) - scaling.mean
    assert len(ramps) > 8 and flags.any()
    np.testing.assert_allclose(scaled, expected, rtol=0, atol=3e-6)

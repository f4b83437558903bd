"""Applying a Scaling in one compiled pass over the rows."""

import numpy as np

from foldstack.learners.elementary import OPTIONS, F, arcsinh
from foldstack.system.compiling import compile_kernel

MAX_SPREADS = F(200)


@compile_kernel(**OPTIONS)
def scale_rows(
    values: np.ndarray, numbers: np.ndarray, centre: np.ndarray, spread: np.ndarray,
    flag_column: np.ndarray, flag_value: np.ndarray, ramp_number: np.ndarray,
    ramp_edges: np.ndarray, mean: np.ndarray, scaled: np.ndarray,
) -> None:  # fmt: skip
    """Fill `scaled`. Values are picked first, so that the loops that change them are vectorised."""
    picked, ramps = np.empty(len(numbers), F), np.empty(len(ramp_number), F)
    low, high, first_ramp = ramp_edges[0], ramp_edges[1], len(numbers) + len(flag_column)
    for row in range(len(values)):
        for at in range(len(numbers)):
            picked[at] = values[row, numbers[at]]
        for at in range(len(numbers)):
            distance = (picked[at] - centre[at]) / spread[at]
            distance = distance if distance == distance else F(0)
            distance = distance if distance < MAX_SPREADS else MAX_SPREADS
            picked[at] = arcsinh(distance if distance > -MAX_SPREADS else -MAX_SPREADS)
        for at in range(len(numbers)):
            scaled[row, at] = picked[at] - mean[at]
        for at in range(len(flag_column)):
            value, wanted = values[row, flag_column[at]], flag_value[at]
            is_set = (value == wanted) | ((value != value) & (wanted != wanted))
            scaled[row, len(numbers) + at] = F(is_set) - mean[len(numbers) + at]
        for at in range(len(ramps)):
            ramps[at] = picked[ramp_number[at]]
        own, own_mean = scaled[row, first_ramp:], mean[first_ramp:]
        for at in range(len(ramps)):
            height = (ramps[at] - low[at]) / (high[at] - low[at])
            height = height if height < F(1) else F(1)
            own[at] = (height if height > F(0) else F(0)) - own_mean[at]

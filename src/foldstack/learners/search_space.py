"""The ranges that a learner offers to a sweep. One is of whole numbers if both its ends are."""

from foldstack.config.sweep import Dimension

Space = dict[str, Dimension]


def log_range(low: float, high: float, group: str | None = None) -> Dimension:
    return Dimension(low=low, high=high, log=True, group=group)


def linear_range(low: float, high: float, group: str | None = None) -> Dimension:
    return Dimension(low=low, high=high, group=group)

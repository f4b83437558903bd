"""What scikit-learn's estimators cost, told by their names so that nothing is imported."""

import math
from collections.abc import Mapping
from typing import Any

from foldstack.learners.contract import Shape
from foldstack.learners.estimators import FORESTS

KERNELS = ("SVC", "SVR", "NuSV")
BYTES_PER_NODE = 64
# These are the estimator, its saved form, and the copy made on the way.
COPIES_OF_A_MODEL = 3


def _count_trees(name: str, params: Mapping[str, Any]) -> int:
    default = 1 if "Tree" in name and not name.startswith(FORESTS) else 100
    return int(params.get("n_estimators") or default)


def estimate_memory(name: str, params: Mapping[str, Any], shape: Shape) -> int:
    """Estimate the bytes of the fitted model, or of a kernel's cache."""
    if name.startswith(KERNELS):
        return int(min(params.get("cache_size", 200) * 2**20, 4 * shape.rows**2))
    if not name.startswith(FORESTS):
        return 0
    leaves = shape.rows / max(1, params.get("min_samples_leaf") or 1)
    nodes = min(leaves, 2 ** ((params.get("max_depth") or 40) + 1))
    node = BYTES_PER_NODE + 8 * max(1, len(shape.task.classes))
    return int(COPIES_OF_A_MODEL * _count_trees(name, params) * nodes * node)


def estimate_seconds(name: str, params: Mapping[str, Any], shape: Shape) -> float:
    """Estimate one fit and its predictions, on a noisy target."""
    rows, width = shape.rows, shape.width
    if name.startswith(KERNELS):
        # Beyond some 10,000 rows the kernel no longer fits in its cache.
        return 0.01 + rows**2 * (width + 20) * 7e-10 * max(1, rows / 10_000) ** 0.3
    if name.startswith("GaussianProcess"):
        return 0.01 + rows**3 * 1e-10
    if "Neighbors" in name:
        return 0.01 + rows**2 * (width + 20) * 3e-11
    if name.startswith(FORESTS) or "Tree" in name or "Boost" in name or "Bagging" in name:
        default_depth = 3 if "Boost" in name else 1.3 * math.log2(rows)
        depth = min(params.get("max_depth") or default_depth, 2 * math.log2(rows))
        tried = math.sqrt(width) if name.startswith(FORESTS) else width
        step = 2e-9 if name.startswith("Hist") else 3e-8 if name.startswith("Extra") else 8e-8
        return _count_trees(name, params) * (0.002 + rows * tried * depth * step)
    passes = 30 if params.get("solver") in ("saga", "liblinear") else 3
    return 0.01 + rows * width * shape.task.outputs * passes * 3e-8

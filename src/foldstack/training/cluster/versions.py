"""Whether workers would compute what this process would. Their results are kept under its keys."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from foldstack.cache.source_code import library_version
from foldstack.training.scheduler import ClusterLost

LIBRARIES = ("distributed", "numpy", "scipy", "sklearn", "lightgbm", "xgboost", "catboost")
# Sent as text, since a worker that lacks foldstack could not even unpack a function of ours.
VERSIONS_SOURCE = (
    "__import__('foldstack.training.cluster.versions', fromlist=['versions']).versions() "
    "if __import__('importlib.util').util.find_spec('foldstack') else {}"
)


@cache
def versions() -> dict[str, str]:
    """Read once: a worker keeps the code that it imported, whatever is installed afterwards."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    source = "".join(file.read_text("utf-8") for file in files)
    return {
        "foldstack": f"source {hashlib.sha256(source.encode()).hexdigest()[:8]}",
        "Python": ".".join(platform.python_version_tuple()[:2]),
        **{name: library_version(name) for name in LIBRARIES},
    }


def check_versions(wanted: Mapping[str, str], by_worker: Mapping[str, Mapping[str, str]]) -> None:
    for name, ours in wanted.items():
        for address, theirs in by_worker.items():
            if theirs.get(name) != ours:
                raise ClusterLost(
                    f"{name} differs: {ours} here, and {theirs.get(name) or 'none'} on the worker "
                    f"{address}. Install the same versions on every worker, and restart them."
                )

"""Checking that workers compute what this process would, since their results get its keys."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from foldstack.cache.source_code import library_version
from foldstack.learners.discovery import find_shipped_libraries
from foldstack.training.scheduler import ClusterLost

CORE_LIBRARIES = ("distributed", "numpy", "scipy")
# This is sent as text, since a worker that lacks foldstack could not unpack a function of ours.
VERSIONS_SOURCE = (
    "__import__('foldstack.training.cluster.versions', fromlist=['versions']).versions() "
    "if __import__('importlib.util').util.find_spec('foldstack') else {}"
)


@cache
def versions() -> dict[str, str]:
    """Read the versions once, since a worker keeps the code that it first imported."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    source = "".join(file.read_text("utf-8") for file in files)
    return {
        "foldstack": f"source {hashlib.sha256(source.encode()).hexdigest()[:8]}",
        "Python": ".".join(platform.python_version_tuple()[:2]),
        **{name: library_version(name) for name in (*CORE_LIBRARIES, *find_shipped_libraries())},
    }


def check_versions(wanted: Mapping[str, str], by_worker: Mapping[str, Mapping[str, str]]) -> None:
    for name, ours in wanted.items():
        for address, theirs in by_worker.items():
            if theirs.get(name) != ours:
                raise ClusterLost(
                    f"{name} differs: {ours} here, and {theirs.get(name) or 'none'} on the worker "
                    f"{address}. Install the same versions on every worker, and restart them."
                )

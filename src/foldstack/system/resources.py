"""The threads and memory that the process may use."""

import ctypes
import math
import os
import sys
import time
from pathlib import Path

import psutil

POLARS_RELEASE_SECONDS = 1.6
CGROUP = Path("/sys/fs/cgroup")


def _container_limit(*files: str) -> list[int]:
    """The numbers in the first of these cgroup files that exists; none if it sets no limit."""
    for file in files:
        if (CGROUP / file).is_file():
            words = (CGROUP / file).read_text().split()
            return [int(word) for word in words] if words[0].isdigit() else []
    return []


def usable_threads() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max", "cpu/cpu.cfs_quota_us")
    quota += _container_limit("cpu/cpu.cfs_period_us") if len(quota) == 1 else []
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def usable_memory() -> int:
    quota = _container_limit("memory.max", "memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *quota])


def memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)


def peak_memory() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def release_freed_memory() -> None:
    """glibc keeps what a worker thread frees, where the next library's allocator cannot use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def settled_memory() -> int:
    """What is in use once polars' allocator, which waits a while, has given back what is free."""
    release_freed_memory()
    time.sleep(POLARS_RELEASE_SECONDS)
    return memory_in_use()


def limit_polars_threads(threads: int) -> None:
    """polars sizes its thread pool on import, so call this before."""
    if "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(threads)


def format_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

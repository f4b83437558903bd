"""The threads and memory that the process may use."""

import ctypes
import math
import os
import sys
import time
from pathlib import Path

import psutil

M_ARENA_MAX = -8  # From glibc's malloc.h.
POLARS_RELEASE_SECONDS = 1.6
CGROUP = Path("/sys/fs/cgroup")


def _read_container_limit(*files: str) -> list[int]:
    """Read the numbers in the first of these cgroup files that exists, if it sets a limit."""
    for file in files:
        if (CGROUP / file).is_file():
            words = (CGROUP / file).read_text().split()
            return [int(word) for word in words] if words[0].isdigit() else []
    return []


def usable_threads() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    quota = _read_container_limit("cpu.max", "cpu/cpu.cfs_quota_us")
    quota += _read_container_limit("cpu/cpu.cfs_period_us") if len(quota) == 1 else []
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def usable_memory() -> int:
    quota = _read_container_limit("memory.max", "memory/memory.limit_in_bytes")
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
    """Return to the system what glibc keeps of freed memory, which other allocators cannot use."""
    _call_glibc("malloc_trim", 0)


def measure_memory_after_release() -> int:
    """Wait for polars' allocator to give back what is free, then return the memory in use."""
    release_freed_memory()
    time.sleep(POLARS_RELEASE_SECONDS)
    return memory_in_use()


def limit_polars_threads(threads: int) -> None:
    """Set the size of polars' thread pool, which works only before polars is imported."""
    if "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(threads)


def make_allocators_frugal(threads: int) -> None:
    """Have them keep little of what is freed. This too must precede the import of polars."""
    if "polars" not in sys.modules:
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
        # glibc opens up to eight arenas for each core, and each keeps as much as 64 MB.
        _call_glibc("mallopt", M_ARENA_MAX, threads)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and (found := getattr(ctypes.CDLL(None), function, None)):
        found(*arguments)


def format_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

"""Running something in a process of its own, to measure its time and peak memory (POSIX only)."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
MB_PER_RSS_UNIT = 1e-6 if sys.platform == "darwin" else 1024e-6


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in a new process, so that the caller stays small.

    A child's peak memory starts from its parent's.
    """
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measured(command: Sequence[object], folder: Path | None = None) -> tuple[float, float]:
    """Run a command, and return its seconds and peak megabytes."""
    words = list(map(str, command))
    start = time.perf_counter()
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(words)}")
    return time.perf_counter() - start, usage.ru_maxrss * MB_PER_RSS_UNIT


def foldstack_command(keys: dict[str, Any], checkout: Path = ROOT) -> list[object]:
    return [sys.executable, checkout / "run.py", *(f"{key}={value}" for key, value in keys.items())]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

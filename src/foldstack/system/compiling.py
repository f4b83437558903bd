"""Compiling the numba kernels that predicting may need."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit

# Python takes about as long over this many steps of a kernel as numba needs to load its first one.
MAX_INTERPRETED_STEPS = 50_000
_interpreted_steps = 0


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Keep the machine code on disk if possible, since a server may have nowhere to write."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return njit(nogil=True, **options)(function)

    return decorate


def choose_form(kernel: Any, steps: int) -> Callable[..., Any]:
    """Return a kernel as plain Python until the work so far is worth loading it.

    The kernel must give the same values either way, and call no other.
    """
    global _interpreted_steps
    _interpreted_steps += steps
    is_worth_it = kernel.signatures or _interpreted_steps > MAX_INTERPRETED_STEPS
    return cast(Callable[..., Any], kernel if is_worth_it else kernel.py_func)

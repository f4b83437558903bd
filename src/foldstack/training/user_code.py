"""Running a user's fold step, sampler or learner, whose faults become one message each."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from foldstack.cache.source_code import PACKAGE, blame_user_code
from foldstack.errors import UserError
from foldstack.learners.contract import FitFailed, OutOfTime

ROWS_COMPARED = 200
# Saving in fewer bits is allowed, since the OOF score includes its effect.
MAX_SHARE_OF_SPREAD, MAX_SHARE_OF_SIZE = 0.05, 1e-3


def is_users(code: object) -> bool:
    return not _find_class(code).__module__.startswith(f"{PACKAGE}.")


def describe(kind: str, code: object) -> str:
    return f"The {kind} {_find_class(code).__name__}"


@contextmanager
def blame(kind: str, code: object, remedy: str = "Mend that code.") -> Iterator[None]:
    """Turn an error in a user's object into a UserError, unless the scheduler acts on it."""
    try:
        yield
    except (OutOfTime, FitFailed):
        raise
    except Exception:
        if not is_users(code):
            raise
        with blame_user_code(describe(kind, code), _find_class(code).__module__, remedy):
            raise


def check_nothing_is_lost(
    owner: str, from_memory: Callable[[], np.ndarray], from_store: Callable[[], np.ndarray]
) -> None:
    """Refuse code whose values change once it is saved and loaded, unless they always change."""
    stored = from_store()
    if _differ(from_memory(), stored) and not _differ(from_store(), stored):
        raise UserError(
            f"{owner} gives other values once it is saved and loaded. Put all that fit learns in "
            "what it returns and saves, and nothing on self."
        )


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    if (np.isfinite(first) != np.isfinite(second)).any():
        return True
    first, second = (np.where(np.isfinite(v), v, 0).astype(np.float64) for v in (first, second))
    allowed = MAX_SHARE_OF_SPREAD * first.std(0) + MAX_SHARE_OF_SIZE * np.abs(first).mean(0)
    return bool((np.abs(first - second).mean(0) > allowed).any())


def _find_class(code: object) -> type:
    """Look behind the Learner that completes an object with no base class."""
    return type(getattr(getattr(code, "fit", None), "__self__", code))

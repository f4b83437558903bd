"""What the learners share in using a GPU."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from foldstack.errors import UserError
from foldstack.learners.contract import Context

_in_use = threading.Lock()


@contextmanager
def reserve(context: Context) -> Iterator[None]:
    """Give the GPU to one fit at a time, since CatBoost reserves much of its memory."""
    if context.device != "cuda":
        yield
        return
    asked = time.time()
    with _in_use:
        context.check_clock()
        # Waiting for the GPU must not use up a fit's time for early stopping.
        context.time_limit.ends_at += time.time() - asked
        yield


def explain_unusable(reason: str, remedy: str = "Check the driver with nvidia-smi") -> UserError:
    return UserError(f"device=cuda, but {reason}. {remedy}, or set device=cpu.")

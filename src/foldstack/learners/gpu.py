"""What the learners share in using a GPU."""

import threading
from contextlib import AbstractContextManager, nullcontext

from foldstack.errors import UserError
from foldstack.learners.contract import Context

_in_use = threading.Lock()


def reserve(context: Context) -> AbstractContextManager[object]:
    """Give the GPU to one fit at a time, since CatBoost takes nearly all its memory."""
    return _in_use if context.device == "cuda" else nullcontext()


def explain_unusable(reason: str, remedy: str = "Check the driver with nvidia-smi") -> UserError:
    return UserError(f"device=cuda, but {reason}. {remedy}, or set device=cpu.")

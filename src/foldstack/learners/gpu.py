"""What the learners share in using a GPU."""

import threading
from contextlib import AbstractContextManager, nullcontext

from foldstack.errors import UserError
from foldstack.learners.contract import Context

_in_use = threading.Lock()


def turn(context: Context) -> AbstractContextManager[object]:
    """One fit at a time has the GPU: CatBoost takes nearly all its memory, and refuses company."""
    return _in_use if context.device == "cuda" else nullcontext()


def unusable(reason: str, remedy: str = "Check the driver with nvidia-smi") -> UserError:
    return UserError(f"device=cuda, but {reason}. {remedy}, or set device=cpu.")

"""Keeping Python's garbage collector out of the way."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pause garbage collection, and keep other threads out of any such block.

    Whatever calls `ast.parse` beside other threads needs this, as NumPy does to read an array.
    Before Python 3.11.8, a finaliser may switch threads in mid-parse, which ends in a SystemError.
    """
    with _lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()

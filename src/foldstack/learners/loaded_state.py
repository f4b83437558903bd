"""A fitted state that is used many times, and so keeps what is worked out from it."""

from collections.abc import Callable
from typing import Any, TypeVar

from foldstack.cache.store import Artifacts

# With no more rows than this, a call's fixed cost outweighs the cost of its rows.
FEW_ROWS = 32
Derived = TypeVar("Derived")


class LoadedState(dict[str, Any]):
    def __init__(self, state: Artifacts) -> None:
        super().__init__(state)
        self.derived: dict[object, Any] = {}


def derive(state: Artifacts, make: Callable[[Artifacts], Derived]) -> Derived:
    """Return `make(state)`, which a loaded state computes only once."""
    if not isinstance(state, LoadedState):
        return make(state)
    if make not in state.derived:
        state.derived[make] = make(state)
    found: Derived = state.derived[make]
    return found

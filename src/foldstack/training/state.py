"""The fitted state of a fold step or a learner, which has a namespace of its own in an entry."""

import json
from collections.abc import Mapping
from typing import Any

from foldstack.cache.store import Artifacts
from foldstack.cache.values import UnstorableValue, round_trip
from foldstack.errors import UserError

STATE = "foldstack_state"


def pack_state(state: object, owner: str) -> dict[str, Any]:
    """Return the artifacts that hold a copy of the state, or refuse what cannot be stored."""
    if not isinstance(state, Mapping):
        raise UserError(f"{owner} gave a {type(state).__name__} to be saved. Return a dict.")
    try:
        packed = {STATE: round_trip(dict(state))}
    except UnstorableValue as error:
        raise UserError(f"{owner} gave a state that cannot be stored. {error}") from None
    if "shown" in state:
        packed["shown"] = _to_table(state["shown"], owner)
    return packed


def read_state(artifacts: Artifacts) -> Artifacts:
    """Return the state in an entry. In format 1 it lay among the entry's other artifacts."""
    return artifacts.get(STATE, artifacts)


def _to_table(shown: Any, owner: str) -> Any:
    try:
        return json.loads(json.dumps(shown, default=lambda array: array.tolist()))
    except (AttributeError, TypeError):
        raise UserError(
            f"{owner} gave a shown that is no table. Make it a dict of lists, or rename that key."
        ) from None

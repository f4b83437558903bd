"""Checks of a step's arguments, each of which returns the value or raises a UserError."""

import math
from collections.abc import Sequence

from foldstack.errors import UserError, suggest


def check_choice(step: object, key: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        hint = suggest(str(value), choices)
        raise UserError(f"{type(step).__name__} has no {key} {value}. {hint}")
    return value


def check_positive(step: object, key: str, value: float, maximum: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= maximum:
        limit = f" and at most {maximum}" if maximum < math.inf else ""
        raise UserError(f"{type(step).__name__}'s {key} must be above 0{limit}, not {value}.")
    return value


def check_integer(step: object, key: str, value: int, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        owner = type(step).__name__
        raise UserError(f"{owner}'s {key} must be a whole number from {minimum}, not {value}.")
    return value


def check_size(step: object, key: str, value: float) -> float:
    is_share = isinstance(value, float) and value < 1
    return check_positive(step, key, value) if is_share else check_integer(step, key, value)  # type: ignore[arg-type]

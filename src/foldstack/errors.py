"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_NAMES_SHOWN = 12


class UserError(Exception):
    """A mistake in the input. The message says what is wrong, where, and what to do."""


def check_format(found: int, newest: int, what: object) -> None:
    """Refuse what was saved in a format that is newer than this release knows."""
    if found > newest:
        raise UserError(
            f"{what} was saved by a newer foldstack, in format {found}; this one reads up to "
            f"format {newest}. Upgrade foldstack to open it."
        )


def format_names(names: Iterable[object]) -> str:
    """Join the first few names, for a message."""
    texts = [str(name) for name in names]
    more = f", and {len(texts) - MAX_NAMES_SHOWN:,} more" if len(texts) > MAX_NAMES_SHOWN else ""
    return ", ".join(texts[:MAX_NAMES_SHOWN]) + more


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the nearest choice, or with all the choices if none is near."""
    names = list(choices)
    if nearest := get_close_matches(word, names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {format_names(names)}."

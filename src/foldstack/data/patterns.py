"""Matching the names and patterns in `include`, `exclude` and `allow`."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from foldstack.data.tables.names import normalise_name, strip_companion
from foldstack.errors import UserError, format_names, suggest


def matches_column(patterns: Sequence[str], name: str, *owners: str) -> bool:
    """Return whether a pattern fits the name or `owner.name`, or names its block or table.

    What names a column names its companion too.
    """
    if strip_companion(name) != name and matches_column(patterns, strip_companion(name), *owners):
        return True
    return matches_table(patterns, *owners) or any(
        _is_match(pattern, name)
        or ("." in pattern and any(_is_match(pattern, f"{owner}.{name}") for owner in owners))
        for pattern in patterns
    )


def matches_table(patterns: Sequence[str], *owners: str) -> bool:
    """Return whether a block or table is named in full. Otherwise r* would take all of `rows`."""
    return any(
        normalise_name(pattern) == normalise_name(owner) for pattern in patterns for owner in owners
    )


def _is_match(pattern: str, name: str) -> bool:
    """Match a name. Only * and ? are wild, and with them underscores count: *_id is not paid.

    In brackets, as [*] and [?], they stand for themselves.
    """
    if "*" not in pattern and "?" not in pattern:
        return normalise_name(name) == normalise_name(pattern)
    name, pattern = (re.sub("[ _]+", "_", text.casefold()) for text in (name, pattern))
    return fnmatchcase(name, re.sub(r"\[(?![*?]\])", "[[]", pattern))


def escape_pattern(name: str) -> str:
    """Return the pattern that fits this name and no other."""
    return re.sub(r"[*?]", r"[\g<0>]", name)


def check_patterns(key: str, patterns: Sequence[str], names: Iterable[tuple[str, str]]) -> None:
    """Refuse a pattern that fits none of the (name, owner) pairs, or has two meanings."""
    pairs = list(names)
    for pattern in patterns:
        fitting = {name for name, owner in pairs if matches_column([pattern], name, owner)}
        if pattern != escape_pattern(pattern) and pattern in fitting and len(fitting) > 1:
            raise UserError(
                f"{key} names {pattern}, which is a column, but as a pattern also fits "
                f"{format_names(sorted(fitting - {pattern}))}. For that column alone, write "
                f"{escape_pattern(pattern)}; for all of them, list their names."
            )
        if not fitting:
            hint = suggest(pattern, dict.fromkeys(word for pair in pairs for word in pair[::-1]))
            raise UserError(f"{key} names {pattern}, which is no column, block or table. {hint}")

"""Which columns, features, blocks and tables the user's `include` and `exclude` name."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from foldstack.data.tables.names import fold_name
from foldstack.errors import UserError, suggestion


def matches_column(patterns: Sequence[str], name: str, *owners: str) -> bool:
    """Whether a pattern fits the name or `owner.name`, or is an owner: a block or a table."""
    return matches_table(patterns, *owners) or any(
        _fits(pattern, name)
        or ("." in pattern and any(_fits(pattern, f"{owner}.{name}") for owner in owners))
        for pattern in patterns
    )


def matches_table(patterns: Sequence[str], *owners: str) -> bool:
    """A block or table is named in full, or r* would take every column of `rows`."""
    return any(fold_name(pattern) == fold_name(owner) for pattern in patterns for owner in owners)


def _fits(pattern: str, name: str) -> bool:
    """Only * and ? are wild. With them an underscore counts, or *_id would take paid."""
    if "*" not in pattern and "?" not in pattern:
        return fold_name(name) == fold_name(pattern)
    name, pattern = (re.sub("[ _]+", "_", text.casefold()) for text in (name, pattern))
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def check_patterns(key: str, patterns: Sequence[str], names: Iterable[tuple[str, str]]) -> None:
    """`names` are (name, owner) pairs."""
    pairs = list(names)
    for pattern in patterns:
        if not any(matches_column([pattern], name, owner) for name, owner in pairs):
            hint = suggestion(pattern, dict.fromkeys(part for pair in pairs for part in pair[::-1]))
            raise UserError(f"{key} names {pattern}, which is no column, block or table. {hint}")

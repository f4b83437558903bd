"""Which columns, features, blocks and tables the user's `include` and `exclude` name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from foldstack.errors import UserError, suggestion
from foldstack.tables.names import folded


def named_by(patterns: Sequence[str], name: str, *owners: str) -> bool:
    """Whether a pattern fits the name, `owner.name`, or one of its owners: a block or a table."""
    spellings = [name, *owners, *(f"{owner}.{name}" for owner in owners)] if patterns else []
    return any(
        folded(spelling) == folded(pattern) or fnmatchcase(folded(spelling), folded(pattern))
        for pattern in patterns
        for spelling in spellings
    )


def check_patterns(key: str, patterns: Sequence[str], names: Iterable[tuple[str, str]]) -> None:
    """`names` are (name, owner) pairs."""
    pairs = list(names)
    for pattern in patterns:
        if not any(named_by([pattern], name, owner) for name, owner in pairs):
            hint = suggestion(pattern, dict.fromkeys(part for pair in pairs for part in pair[::-1]))
            raise UserError(f"{key} names {pattern}, which is no column, block or table. {hint}")

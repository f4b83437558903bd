"""The columns that the names and patterns in a step's arguments stand for."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from foldstack.core.matrix import View
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError

Names = str | Sequence[str] | None
Kind = Literal["numbers", "categories", "all"]
Item = TypeVar("Item")


def match_columns(rows: View, names: Names, kind: Kind, strict: bool = True) -> list[str]:
    """Return the columns that match these names and patterns, or by default all of the kind.

    A pattern takes only columns of the kind. A category named in full is refused where numbers
    are needed, if `strict`. A name that is absent was excluded or constant: the plan checked it.
    """
    of_kind = [c for c in rows.columns if kind == "all" or bool(c.levels) == (kind == "categories")]
    if names is None:
        return [column.name for column in of_kind]
    matched: list[str] = []
    for name in [names] if isinstance(names, str) else map(str, names):
        if name in rows:
            if strict and kind == "numbers" and rows.get_column(name).levels:
                raise UserError(
                    f"A fold step needs numbers, but {name} is a category. "
                    "Take it out of the step's columns, or encode it in an earlier step."
                )
            matched.append(name)
        else:
            matched += [c.name for c in of_kind if matches_column([name], c.name, c.source)]
    return list(dict.fromkeys(matched))


def as_list(names: str | Sequence[Item]) -> list[str | Item]:
    return [names] if isinstance(names, str) else list(names)


def filter_groups(rows: View, groups: Sequence[str | Sequence[str]]) -> list[list[str]]:
    """Return the combinations whose columns are in the matrix, not excluded or constant."""
    combinations = [as_list(group) for group in groups]
    return [names for names in combinations if all(name in rows for name in names)]

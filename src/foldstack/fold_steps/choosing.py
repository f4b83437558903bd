"""Which columns a step's `columns` stands for."""

from collections.abc import Sequence
from typing import Literal

from foldstack.blocks.selection import named_by
from foldstack.errors import UserError, suggestion
from foldstack.matrix import Column, View

Names = str | Sequence[str] | None
Kind = Literal["numbers", "categories", "all"]


def chosen(rows: View, names: Names, kind: Kind, strict: bool = True) -> list[Column]:
    """The columns that names and patterns fit; by default, all of the kind.

    A pattern takes only columns of the kind. A category named in full is refused where numbers
    are needed, if `strict`. A name that is absent was excluded or constant: the plan checked it.
    """
    usual = [c for c in rows.columns if kind == "all" or bool(c.levels) == (kind == "categories")]
    if names is None:
        return usual
    found: list[Column] = []
    for name in [names] if isinstance(names, str) else map(str, names):
        if name in rows:
            column = rows.columns[rows.position[name]]
            if strict and kind == "numbers" and column.levels:
                raise UserError(
                    f"A fold step needs numbers, but {name} is a category. "
                    "Take it out of the step's columns, or encode it in an earlier step."
                )
            found.append(column)
        else:
            found += [column for column in usual if named_by([name], column.name, column.source)]
    return list(dict.fromkeys(found))


def one_of(step: object, key: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        hint = suggestion(str(value), choices)
        raise UserError(f"{type(step).__name__} has no {key} {value}. {hint}")
    return value

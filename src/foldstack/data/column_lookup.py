"""Finding the column that a user's name for it means."""

from collections.abc import Collection

from foldstack.data.tables.names import normalise_name
from foldstack.errors import UserError, suggest


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column of this name, whatever its letter case and spacing."""
    return (
        name
        if name in columns
        else {normalise_name(c): c for c in columns}.get(normalise_name(name))
    )


def require_column(name: str, key: str, columns: Collection[str], file: str) -> str:
    # R writes the spaces in a name as dots.
    undotted = {normalise_name(column.replace(".", " ")): column for column in columns}
    if column := find_column(name, columns) or undotted.get(normalise_name(name.replace(".", " "))):
        return column
    raise UserError(f"{file} has no column {name}, which {key} names. {suggest(name, columns)}")

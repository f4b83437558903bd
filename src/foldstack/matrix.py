"""The float32 matrix that all models share, and one fold's view of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foldstack.store import Parts

ROWS_PER_COPY = 4096


@dataclass(frozen=True)
class Column:
    """A feature and the block or fold step that made it.

    A category has `levels` > 0 and holds codes: 0 for the commonest level, and so on; `levels` for
    one unseen in training; NaN for missing. A number holds its value less `offset`.
    """

    name: str
    source: str
    levels: int = 0
    offset: float = 0.0


@dataclass(frozen=True)
class Matrix:
    """Rows by features. In a matrix of `details`, `owner` is the main row that each belongs to."""

    values: np.ndarray
    columns: tuple[Column, ...]
    owner: np.ndarray | None = None
    details: Mapping[str, "Matrix"] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def parts(self) -> Parts:
        columns = [asdict(column) for column in self.columns]
        return {"_values": self.values, "_owner": self.owner, "columns": columns}

    @classmethod
    def from_parts(cls, parts: Parts, details: Mapping[str, "Matrix"] | None = None) -> "Matrix":
        return cls(parts["_values"], stored_columns(parts), parts["_owner"], details or {})


def stored_columns(parts: Parts) -> tuple[Column, ...]:
    return tuple(Column(**column) for column in parts["columns"])


@dataclass(frozen=True)
class View:
    """Some rows of the shared matrix, beside the columns that fold steps made for those rows."""

    matrix: Matrix
    rows: np.ndarray
    own: Sequence[Matrix] = ()

    @classmethod
    def of(cls, matrix: Matrix, own: Sequence[Matrix] = ()) -> "View":
        return cls(matrix, np.arange(len(matrix)), own)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for part in (self.matrix, *self.own) for column in part.columns)

    @cached_property
    def position(self) -> dict[str, int]:
        """Where each of the shared matrix's columns is."""
        return {column.name: index for index, column in enumerate(self.matrix.columns)}

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What has been worked out for these rows, to share among the parts of one fold step."""
        return {}

    def __contains__(self, name: str) -> bool:
        return name in self.position

    def __getitem__(self, name: str) -> np.ndarray:
        """One column of the shared matrix. It is kept for the next caller, so do not change it."""
        if name not in self.memo:
            self.memo[name] = self.matrix.values[self.rows, self.position[name]]
        return np.asarray(self.memo[name])

    def take(self, positions: np.ndarray | slice) -> "View":
        own = [Matrix(part.values[positions], part.columns) for part in self.own]
        return View(self.matrix, self.rows[positions], own)

    def dense(self) -> np.ndarray:
        """A new C-ordered array of all the columns."""
        if not self.own:
            return self.matrix.values[self.rows]
        dense = np.empty((len(self), len(self.columns)), dtype=np.float32)
        for start in range(0, len(self), ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            pieces = [self.matrix.values[self.rows[chunk]], *(m.values[chunk] for m in self.own)]
            np.concatenate(pieces, axis=1, out=dense[chunk])
        return dense

    def details(self, name: str) -> tuple["View", np.ndarray]:
        """These rows' details, and for each the position here of the row that owns it."""
        details = self.matrix.details[name]
        position = np.full(len(self.matrix), -1)
        position[self.rows] = np.arange(len(self))
        owner = position[details.owner]
        return View(details, np.flatnonzero(owner >= 0)), owner[owner >= 0]

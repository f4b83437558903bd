"""The float32 matrix that all models share, and one fold's view of it."""

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts, Entry, digest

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
    """Rows by features. In a matrix of `details`, `owner` is the main row that each belongs to.

    A fold step's matrix names the earlier columns that it has `dropped`.
    """

    values: np.ndarray
    columns: tuple[Column, ...]
    owner: np.ndarray | None = None
    details: Mapping[str, "Matrix"] = field(default_factory=dict)
    dropped: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def key(self) -> str:
        details = {name: matrix.key for name, matrix in self.details.items()}
        return digest(self.values, self.owner, repr(self.columns), list(self.dropped), details)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(matrix.nbytes for matrix in self.details.values())

    def bring_in(self) -> None:
        """Read each page of a mapped file, so that it counts as the memory that it will take."""
        self.values.reshape(-1)[:: mmap.PAGESIZE // self.values.itemsize].copy()

    def parts(self) -> Artifacts:
        columns = [asdict(column) for column in self.columns]
        return {"_values": self.values, "_owner": self.owner, "columns": columns}

    @classmethod
    def from_parts(
        cls, parts: Artifacts, details: Mapping[str, "Matrix"] | None = None
    ) -> "Matrix":
        return cls(parts["_values"], stored_columns(parts), parts["_owner"], details or {})


def stored_columns(parts: Artifacts) -> tuple[Column, ...]:
    return tuple(Column(**column) for column in parts["columns"])


def step_matrix(values: np.ndarray, step: Artifacts) -> Matrix:
    return Matrix(values, stored_columns(step), dropped=step.get("dropped", ()))


def columns_after(columns: Sequence[Column], steps: Sequence[Artifacts]) -> tuple[Column, ...]:
    """The columns that a learner sees after these fitted steps."""
    nothing = np.empty((0, 0))
    own = [step_matrix(nothing, step) for step in steps]
    return View.of(Matrix(nothing, tuple(columns)), own).columns


@dataclass(frozen=True)
class View:
    """Some rows of the shared matrix, beside the columns that fold steps made for those rows.

    What a step dropped is in none of `columns`, `view[name]` and `dense()`.
    """

    matrix: Matrix
    rows: np.ndarray
    own: Sequence[Matrix] = ()

    @classmethod
    def of(cls, matrix: Matrix, own: Sequence[Matrix] = ()) -> "View":
        return cls(matrix, np.arange(len(matrix)), own)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _places(self) -> list[tuple[Matrix, int]]:
        places: list[tuple[Matrix, int]] = []
        for part in (self.matrix, *self.own):
            if dropped := set(part.dropped):
                places = [(m, index) for m, index in places if m.columns[index].name not in dropped]
            places += [(part, index) for index in range(len(part.columns))]
        return places

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(part.columns[index] for part, index in self._places)

    @cached_property
    def position(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}

    @cached_property
    def memo(self) -> dict[object, Any]:
        """What has been worked out for these rows, to share among the parts of one fold step."""
        return {}

    def __contains__(self, name: str) -> bool:
        return name in self.position

    def __getitem__(self, name: str) -> np.ndarray:
        """One column. It is kept for the next caller, so do not change it."""
        if name not in self.memo:
            part, index = self._places[self.position[name]]
            is_shared = part is self.matrix
            values = part.values[self.rows if is_shared else slice(None), index]
            self.memo[name] = np.ascontiguousarray(values)
        return np.asarray(self.memo[name])

    def take(self, positions: np.ndarray | slice) -> "View":
        own = [replace(part, values=part.values[positions]) for part in self.own]
        return View(self.matrix, self.rows[positions], own)

    def dense(self) -> np.ndarray:
        """A new C-ordered array of all the columns."""
        if not self.own:
            return self.matrix.values[self.rows]
        kept: list[slice | list[int]] = [slice(None)] * (1 + len(self.own))
        if any(part.dropped for part in self.own):
            kept = [[i for m, i in self._places if m is part] for part in (self.matrix, *self.own)]
        dense = np.empty((len(self), len(self.columns)), dtype=np.float32)
        for start in range(0, len(self), ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            pieces = [self.matrix.values[self.rows[chunk]], *(m.values[chunk] for m in self.own)]
            pieces = [piece[:, columns] for piece, columns in zip(pieces, kept, strict=True)]
            np.concatenate(pieces, axis=1, out=dense[chunk])
        return dense

    def details(self, name: str) -> tuple["View", np.ndarray]:
        """These rows' details, and for each the position here of the row that owns it."""
        details = self.matrix.details[name]
        position = np.full(len(self.matrix), -1)
        position[self.rows] = np.arange(len(self))
        owner = position[details.owner]
        return View(details, np.flatnonzero(owner >= 0)), owner[owner >= 0]


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix known by its key, and read only if some unit has to run."""

    main: Entry
    details: dict[str, Entry] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest(self.main.key, {name: entry.key for name, entry in self.details.items()})

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return stored_columns(self.main)

    @cached_property
    def loaded(self) -> Matrix:
        details = {name: Matrix.from_parts(entry) for name, entry in self.details.items()}
        return Matrix.from_parts(self.main, details)

    def unload(self) -> None:
        """Pages of its files that were read count as memory for as long as they stay mapped."""
        vars(self).pop("loaded", None)

"""The float32 matrix that all models share, and one fold's view of it."""

import mmap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.store import Artifacts, Entry, digest, frame_digest
from foldstack.core.arrays import CELLS_PER_COPY, find_stretches
from foldstack.core.term_counts import TermCounts
from foldstack.errors import UserError

ROWS_PER_COPY, MIN_ROWS_PER_COPY = 4096, 256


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
    """The features of some rows, as rows by columns.

    In a matrix of `details`, `owner` is the main row that each row belongs to, and `terms` has the
    features that list a text's terms. In a fold step's matrix, `dropped` names the earlier columns
    that the step removes. `raw` has the main table's own columns, if a model asks for them.
    """

    values: np.ndarray
    columns: tuple[Column, ...]
    owner: np.ndarray | None = None
    details: Mapping[str, "Matrix"] = field(default_factory=dict)
    dropped: Sequence[str] = ()
    terms: Mapping[str, TermCounts] = field(default_factory=dict)
    raw: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def key(self) -> str:
        details = {name: matrix.key for name, matrix in self.details.items()}
        terms = [digest(name, *vars(counts).values()) for name, counts in self.terms.items()]
        terms += [] if self.raw is None else [frame_digest(self.raw)]
        columns = repr(self.columns)
        return digest(self.values, self.owner, columns, list(self.dropped), details, *terms)

    @property
    def nbytes(self) -> int:
        parts: list[Matrix | TermCounts] = [*self.details.values(), *self.terms.values()]
        return self.values.nbytes + sum(part.nbytes for part in parts)

    def preload(self) -> None:
        """Read each page of a mapped file, so that it counts as the memory that it will take."""
        self.values.reshape(-1)[:: mmap.PAGESIZE // self.values.itemsize].copy()

    def to_artifacts(self) -> Artifacts:
        columns = [asdict(column) for column in self.columns]
        stored: dict[str, Any] = {"_values": self.values, "_owner": self.owner, "columns": columns}
        stored |= {} if self.raw is None else {"_raw": self.raw}
        terms = {name: vars(counts) for name, counts in self.terms.items()}
        total = sum(len(counts.terms) for counts in self.terms.values())
        return stored | {"_terms": terms, "total_terms": total} if terms else stored

    @classmethod
    def from_artifacts(
        cls, stored: Artifacts, details: Mapping[str, "Matrix"] | None = None
    ) -> "Matrix":
        terms = {name: TermCounts(**counts) for name, counts in stored.get("_terms", {}).items()}
        columns, raw = load_columns(stored), stored.get("_raw")
        return cls(stored["_values"], columns, stored["_owner"], details or {}, (), terms, raw)


def load_columns(stored: Artifacts) -> tuple[Column, ...]:
    return tuple(Column(**column) for column in stored["columns"])


def make_step_matrix(values: np.ndarray, step: Artifacts) -> Matrix:
    return Matrix(values, load_columns(step), dropped=step.get("dropped", ()))


def list_columns_after(columns: Sequence[Column], steps: Sequence[Artifacts]) -> tuple[Column, ...]:
    """Return the columns that a learner sees after these fitted steps."""
    nothing = np.empty((0, 0))
    outputs = [make_step_matrix(nothing, step) for step in steps]
    return View.of(Matrix(nothing, tuple(columns)), outputs).columns


@dataclass(frozen=True)
class View:
    """Some rows of the shared matrix, beside the columns that fold steps made for those rows.

    `step_outputs` holds each step's output. Dropped columns are in none of `columns`, `view[name]`
    and `dense()`. Views of the same rows share their work through one `plain` view, with no steps.
    """

    matrix: Matrix
    rows: np.ndarray
    step_outputs: Sequence[Matrix] = ()
    plain: "View | None" = field(default=None, kw_only=True, compare=False, repr=False)

    @classmethod
    def of(cls, matrix: Matrix, step_outputs: Sequence[Matrix] = ()) -> "View":
        return cls(matrix, np.arange(len(matrix)), step_outputs)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _places(self) -> list[tuple[Matrix, int]]:
        places: list[tuple[Matrix, int]] = []
        for source in (self.matrix, *self.step_outputs):
            if dropped := set(source.dropped):
                places = [(m, index) for m, index in places if m.columns[index].name not in dropped]
            places += [(source, index) for index in range(len(source.columns))]
        return places

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(source.columns[index] for source, index in self._places)

    @cached_property
    def position(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}

    @cached_property
    def memo(self) -> dict[object, Any]:
        """A cache of results for these rows, shared by the code of one fold step."""
        return {}

    def narrow(self, names: Iterable[str]) -> "View":
        """Return the `plain` view if no step made any of these columns, and otherwise this one."""
        sources = (self._places[self.position[name]][0] for name in names)
        if self.plain is None or any(source is not self.matrix for source in sources):
            return self
        return self.plain

    def __contains__(self, name: str) -> bool:
        return name in self.position

    def __getitem__(self, name: str) -> np.ndarray:
        """Return one column, which is cached and so must not be changed."""
        if name not in self.memo:
            if (owner := self.narrow([name])) is not self:
                return owner[name]
            source, index = self._places[self.position[name]]
            is_shared = source is self.matrix
            values = source.values[:, index][self._selection if is_shared else slice(None)]
            self.memo[name] = values if values.flags.owndata else values.copy()
        return np.asarray(self.memo[name])

    def get_column(self, name: str) -> Column:
        return self.columns[self.position[name]]

    def read_columns(self, names: Sequence[str]) -> np.ndarray:
        """Return a new array of columns by rows, in which each column is contiguous."""
        values = np.empty((len(names), len(self)), dtype=np.float32)
        # For a few of the columns, picking each from the rows beats copying them all.
        if len(names) * 8 < len(self.columns):
            for index, name in enumerate(names):
                values[index] = self[name]
            return values
        positions = [self.position[name] for name in names]
        size = CELLS_PER_COPY // len(self.columns) + MIN_ROWS_PER_COPY
        for start in range(0, len(self), size):
            chunk = slice(start, start + size)
            dense = self._fill(chunk) if self.step_outputs else self._read_shared(chunk)
            values[:, chunk] = dense.T[positions]
        return values

    def preload(self, names: Iterable[str]) -> None:
        """Cache these columns in one pass over the rows, and not in a pass for each."""
        rows = self.narrow(names := dict.fromkeys(names))
        wanted = [name for name in names if name not in rows.memo]
        rows.memo.update(zip(wanted, rows.read_columns(wanted), strict=True))

    def take(self, positions: np.ndarray | slice) -> "View":
        if isinstance(positions, slice) and positions.indices(len(self)) == (0, len(self), 1):
            return self
        outputs = [replace(source, values=source.values[positions]) for source in self.step_outputs]
        return View(self.matrix, self.rows[positions], outputs)

    def dense(self) -> np.ndarray:
        """Return a new C-ordered array of all the columns."""
        if not self.step_outputs:
            return self._take_shared(self.rows)
        return self._fill(slice(None))

    def _fill(self, rows: slice) -> np.ndarray:
        first, end, _ = rows.indices(len(self))
        dense = np.empty((end - first, self._runs[-1][-1].stop if self._runs else 0), np.float32)
        size = CELLS_PER_COPY // max(dense.shape[1], 1) + MIN_ROWS_PER_COPY
        for start in range(0, len(dense), size):
            chunk = slice(first + start, min(first + start + size, end))
            sources = [self._read_shared(chunk), *(out.values[chunk] for out in self.step_outputs)]
            for source, origin, target in self._runs:
                dense[start : start + size, target] = sources[source][:, origin]
        return dense

    @cached_property
    def _runs(self) -> list[tuple[int, slice, slice]]:
        """Each stretch of columns that no step dropped: its source, its place there and here."""
        sources, runs, width = (self.matrix, *self.step_outputs), [], 0
        drops_any = any(source.dropped for source in self.step_outputs)
        for number, source in enumerate(sources):
            stretches = [(0, len(source.columns))]
            if drops_any:
                stretches = find_stretches([index for m, index in self._places if m is source])
            for start, end in stretches:
                runs.append((number, slice(start, end), slice(width, width := width + end - start)))
        return runs

    @cached_property
    def _selection(self) -> slice | np.ndarray:
        """The rows as a slice if they lie together, as new rows do, since that copies nothing."""
        rows = self.rows
        is_stretch = len(rows) > 1 and rows[-1] - rows[0] == len(rows) - 1
        return slice(rows[0], rows[-1] + 1) if is_stretch and (np.diff(rows) == 1).all() else rows

    def _read_shared(self, chunk: slice) -> np.ndarray:
        """Return some of the rows' values in the shared matrix, which must not be changed."""
        if isinstance(self._selection, slice):
            return self.matrix.values[self._selection][chunk]
        return self._take_shared(self.rows[chunk])

    def _take_shared(self, rows: np.ndarray) -> np.ndarray:
        # `take` is the quicker, but would first copy a matrix that is not in C order.
        values = self.matrix.values
        return values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]

    def read_raw(self) -> pl.DataFrame:
        """Return these rows' own columns as they were read, with text as text."""
        if self.matrix.raw is None:
            raise UserError(
                "These rows have no raw columns. Set reads_raw = True on the class that reads "
                "them, and use it with no sampler that makes new rows."
            )
        return self.matrix.raw[self.rows]

    def details(self, name: str) -> tuple["View", np.ndarray]:
        """Return these rows' details, and for each the position here of the row that owns it."""
        details = self.matrix.details[name]
        position = np.full(len(self.matrix), -1)
        position[self.rows] = np.arange(len(self))
        owner = position[details.owner]
        return View(details, np.flatnonzero(owner >= 0)), owner[owner >= 0]

    def count_terms(self, details: str, feature: str) -> Any:
        """Return a sparse array of these rows by the feature's terms."""
        return self.matrix.details[details].terms[feature].take(self.rows)


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix known by its key, and read only if something has to be fitted or predicted."""

    main: Entry
    details: dict[str, Entry] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest(self.main.key, {name: entry.key for name, entry in self.details.items()})

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return load_columns(self.main)

    @cached_property
    def total_terms(self) -> int:
        """The number of different terms in a row's free text, summed over the rows."""
        return sum(entry.get("total_terms", 0) for entry in self.details.values())

    @cached_property
    def loaded(self) -> Matrix:
        details = {name: Matrix.from_artifacts(entry) for name, entry in self.details.items()}
        return Matrix.from_artifacts(self.main, details)

    def unload(self) -> None:
        """Unmap the files, whose pages count as memory for as long as they stay mapped."""
        vars(self).pop("loaded", None)

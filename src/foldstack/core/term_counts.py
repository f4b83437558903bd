"""How often each term of a vocabulary is in each row, as a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TermCounts:
    """Compressed sparse rows: row `i` has `terms[starts[i] : starts[i + 1]]`, all below `width`."""

    starts: np.ndarray
    terms: np.ndarray
    counts: np.ndarray
    width: int

    @classmethod
    def join(cls, parts: Sequence["TermCounts"]) -> "TermCounts":
        """Put rows of one vocabulary end to end."""
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        # SciPy gives both index arrays the wider one's type, by copying the other.
        starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        terms = np.concatenate([part.terms for part in parts])
        return cls(starts, terms, np.concatenate([part.counts for part in parts]), parts[0].width)

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.terms.nbytes + self.counts.nbytes

    def take(self, rows: np.ndarray) -> Any:
        """Return a copy of these rows, as a SciPy array."""
        from scipy.sparse import csr_array

        shape = (len(self.starts) - 1, self.width)
        return csr_array((self.counts, self.terms, self.starts), shape)[rows]

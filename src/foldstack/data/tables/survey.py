"""Quick searches of separated text, for what polars' parser passes over in silence."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl

from foldstack.data.tables.dialect import Head

# Small enough to stay in the processor's cache.
PIECE_BYTES = 2**18
ZERO_LED = "0[0-9]+"


@dataclass(frozen=True)
class Survey:
    """The rows of a UTF-8 file. Nothing is searched until it is asked for."""

    data: Path | bytes
    head: Head

    def stream(self) -> IO[bytes]:
        return self.data.open("rb") if isinstance(self.data, Path) else io.BytesIO(self.data)

    def separators(self) -> int:
        return self._summary[0]

    def blank_lines(self) -> int:
        pattern = r"(?m)^\r?\n" if self.head.separator == " " else r"(?m)^ *\r?\n"
        return sum(_count(piece, pattern) for piece in self._read_pieces())

    def has_cell(self, value: str) -> bool:
        """Return whether some cell seems to match the regular expression `value`."""
        if value == ZERO_LED:
            return self._summary[1]
        return any(self._has_cell(piece, value) for piece in self._read_pieces())

    @cached_property
    def _summary(self) -> tuple[int, bool]:
        """The count of separators, and whether a cell has a leading zero, from one pass."""
        import numpy as np

        separators, is_zero_led = 0, False
        for piece in self._read_pieces():
            signs = np.frombuffer(b"\n" + piece, np.uint8)
            is_edge = signs == ord(self.head.separator)
            separators += int(np.count_nonzero(is_edge))
            if not is_zero_led:
                is_edge |= signs <= ord('"')  # line breaks, spaces and quotes
                starts = is_edge[:-2] & (signs[1:-1] == ord("0")) & (signs[2:] - ord("0") < 10)
                is_zero_led = bool(starts.any()) and self._has_cell(piece, ZERO_LED)
        return separators, is_zero_led

    def _has_cell(self, piece: bytes, value: str) -> bool:
        edge = rf'[\x{ord(self.head.separator):02x}\n"]'
        return _count(b"\n" + piece, rf"{edge} ?{value}(?:{edge}|\r|$)") > 0

    def _read_pieces(self) -> Iterator[bytes]:
        with self.stream() as stream:
            for _ in range(self.head.lines_above):
                stream.readline()
            while piece := stream.read(PIECE_BYTES):
                yield piece + stream.readline()


def _count(piece: bytes, pattern: str) -> int:
    # Polars' regular expressions are far quicker than Python's.
    return int(pl.Series([piece]).cast(pl.String).str.count_matches(pattern)[0])

"""Sets of positions in text, one bit to a byte, so that NumPy handles 64 bytes at a step."""

import numpy as np
from numpy.typing import NDArray

Bitmap = np.ndarray  # Its words are unsigned, with the first position in the lowest bit.


def pack(is_found: NDArray[np.bool_]) -> Bitmap:
    bits = np.packbits(is_found, bitorder="little")
    return np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)]).view("<u8")


def locate(bitmap: Bitmap) -> NDArray[np.intp]:
    """List the marked positions. If they are few, only the words that have any are unpacked."""
    words = np.flatnonzero(bitmap != 0)
    is_dense = len(words) > 0.75 * len(bitmap)
    kept = bitmap if is_dense else bitmap[words]
    bits = np.flatnonzero(np.unpackbits(kept.view(np.uint8), bitorder="little").view(bool))
    return bits if is_dense else words[bits >> 6] << 6 | bits & 63


def mark_next(bitmap: Bitmap) -> Bitmap:
    moved = bitmap << 1
    moved[1:] |= bitmap[:-1] >> 63
    return moved


def mark_previous(bitmap: Bitmap) -> Bitmap:
    moved = bitmap >> 1
    moved[:-1] |= bitmap[1:] << 63
    return moved


def mark_enclosed(bitmap: Bitmap) -> Bitmap:
    """Mark from the first position up to the second, from the third up to the fourth, and so on."""
    for step in (1, 2, 4, 8, 16, 32):
        bitmap = bitmap ^ (bitmap << step)
    is_open = bitmap >> 63
    return bitmap ^ -(np.bitwise_xor.accumulate(is_open) ^ is_open)


def count_before(bitmap: Bitmap, positions: NDArray[np.intp]) -> NDArray[np.int64]:
    """Count the marks before each of the positions."""
    if not positions.size:
        return positions
    word, bit = positions >> 6, (positions & 63).view(np.uintp)
    totals = np.cumsum(np.bitwise_count(bitmap), dtype=np.int64)
    return totals.take(word) - np.bitwise_count(bitmap.take(word) >> bit)

"""The word and character n-grams of free text, which are found once and weighted in each fold."""

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER

# Scripts that have no spaces give a word for each character. Marks are the vowels of many others.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
WORD = rf"{UNSPACED}|[[\p{{L}}\p{{M}}]--{UNSPACED}]+|\d+"
# In prose, a link's path is mostly noise. In a text that is only a link, it is all there is.
LINK = r"(https?://[^/\s]+)\S*"
MAX_CHARACTERS_IN_TERM = 5
CHARACTERS_PER_CHUNK = 200_000
SPACE = ord(" ")
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def ngrams(
    rows: pl.DataFrame, column: str, characters: bool = True, max_length: int | None = None
) -> pl.DataFrame:
    """List each text's words and pairs of words, and its runs of 2 to 5 characters in a word.

    The terms are hashed to 32 bits. Only a text's first `max_length` characters are read.
    """
    text = rows[column].cast(pl.String).fill_null("").str.slice(0, max_length)
    text = text.str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace_all(LINK, "$1").zip_with(text.str.contains(r"\S\s+\S"), text)
    size = len(text) // (int(text.str.len_chars().cast(pl.Int64).sum()) // CHARACTERS_PER_CHUNK + 1)
    chunks = [text.slice(start, size + 1) for start in range(0, len(text) + 1, size + 1)]
    terms = {f"{column}_word_ngrams": pl.concat(map(_list_word_terms, chunks))}
    if characters:
        terms[f"{column}_character_ngrams"] = pl.concat(map(_list_character_terms, chunks))
    return pl.DataFrame(terms).with_row_index(OWNER)


def _list_word_terms(text: pl.Series) -> pl.Series:
    lists = text.str.extract_all(WORD)
    counts = lists.list.len().to_numpy()
    words = lists.filter(counts > 0).explode()
    row = np.repeat(np.arange(len(text)), counts)
    # A word's hash is the sum of a hash of each character and its position.
    codes, lengths = _read_code_points(words)
    starts = lengths.cumsum() - lengths
    position = np.arange(len(codes)) - np.repeat(starts, lengths)
    single = np.add.reduceat(_mix(codes + (position << 32).astype(np.uint64)), starts)
    hashes = np.column_stack([single, _mix(single) + np.roll(single, -1)])
    has_next = np.diff(row, append=-1) == 0
    is_term = np.column_stack([np.ones_like(has_next), has_next])
    return _gather_lists(hashes, is_term, counts)


def _list_character_terms(text: pl.Series) -> pl.Series:
    """Hash the runs that have spaces only at their ends, as scikit-learn's `char_wb` takes them."""
    codes, lengths = _read_code_points(" " + text.str.replace_all(r"\s", " ") + " ")
    padded = np.pad(codes, (0, MAX_CHARACTERS_IN_TERM), constant_values=SPACE)
    hashes = np.empty((len(codes), MAX_CHARACTERS_IN_TERM - 1), np.uint64)
    is_term = np.empty(hashes.shape, bool)
    run, is_inside = _mix(codes), np.ones(len(codes), bool)
    for offset in range(1, MAX_CHARACTERS_IN_TERM):
        last = padded[offset : offset + len(codes)]
        hashes[:, offset - 1] = run = (run + last) * MULTIPLIER
        is_term[:, offset - 1] = is_inside
        is_inside &= last != SPACE
    is_term[:, 0] = (codes != SPACE) | (padded[1 : len(codes) + 1] != SPACE)
    return _gather_lists(hashes, is_term, lengths)


def _read_code_points(text: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the characters of all the texts as numbers, and each text's length."""
    codes = np.frombuffer(text.str.join().item().encode("utf-32-le"), "<u4")
    return codes.astype(np.uint64), text.str.len_chars().to_numpy().astype(np.int64)


def _mix(values: np.ndarray) -> np.ndarray:
    """Hash by hand, since runs keep the results and polars' hashes change between versions."""
    values = values * MULTIPLIER
    return (values ^ (values >> np.uint64(32))) * MULTIPLIER


def _gather_lists(hashes: np.ndarray, is_term: np.ndarray, lengths: np.ndarray) -> pl.Series:
    """Make a list of each text's terms, given the candidates at each of its `lengths` positions."""
    from pyarrow import LargeListArray

    terms = (hashes[is_term] >> np.uint64(32)).astype(np.uint32)
    ends = np.searchsorted(np.flatnonzero(is_term), lengths.cumsum() * is_term.shape[1])
    return pl.Series(LargeListArray.from_arrays(np.append(0, ends).astype(np.int64), terms))

"""Submissions that list several classes for each row, with spaces between them."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from foldstack.data.classes import find_class, spell_labels
from foldstack.errors import UserError, format_names, suggest

SPACE_STAND_INS = ("_", "-", ".", "")
MAX_CELLS_READ = 1000


def count_listed_classes(shown: pl.Series, classes: Sequence[str]) -> int:
    """Count the classes in the sample's first cell, or return 0 if it is no list of classes."""
    cell = next(iter(shown.drop_nulls().head(1)), "")
    spellings = [*classes, *_join_words(classes, "_")]
    is_list = all(find_class(word, spellings) for word in cell.split())
    return len(cell.split()) if is_list and not find_class(cell, classes) else 0


def spell_listed_labels(
    typed: Sequence[str], given: Mapping[str, str], shown: pl.Series | None
) -> tuple[str, ...]:
    """Return the one word that a list says for each class.

    A class with spaces in it is written as the sample shows, or without a sample with underscores.
    `given` need name only the classes that it respells.
    """
    for name in given:
        if find_class(name, typed) is None:
            raise UserError(f"submission.labels has {name}, no class. {suggest(name, typed)}")
    if given:
        respelt = {find_class(name, typed): text for name, text in given.items()}
        words = _join_words(typed, "_")
        return tuple(respelt.get(name, word) for name, word in zip(typed, words, strict=True))
    if shown is None:
        return _join_words(typed, "_")
    cells = shown.drop_nulls().unique(maintain_order=True).head(MAX_CELLS_READ)
    seen = pl.Series(list(dict.fromkeys(" ".join(cells).split())), dtype=pl.String)
    if not (spaced := [name for name in typed if len(name.split()) > 1]):
        return spell_labels(typed, {}, seen)
    for stand_in in SPACE_STAND_INS:
        if any(find_class(word, seen.to_list()) for word in _join_words(spaced, stand_in)):
            return spell_labels(_join_words(typed, stand_in), {}, seen)
    raise UserError(
        "The submission puts spaces between a row's labels, but some classes hold spaces "
        f"themselves ({format_names(spaced)}), and the sample shows no other way to write them. "
        f"Say what to submit, as in 'submission.labels={{{spaced[0]}:"
        f"{_join_words(spaced, '_')[0]}}}'; classes that it leaves out get underscores. "
        "Rows with several true labels are not supported."
    )


def _join_words(classes: Sequence[str], stand_in: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\s+", stand_in, name.strip()) for name in classes)

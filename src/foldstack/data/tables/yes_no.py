"""Answers of yes and no, which one file may spell Yes and No and another 1 and 0."""

import polars as pl

from foldstack.core.schema import ColumnSchema

PAIRS = [("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("0", "1"), ("否", "是")]
ANSWERS = {word: answer for pair in PAIRS for answer, word in enumerate(pair)}
MAX_LEVELS = 5


def find_yes_no(levels: pl.Series) -> ColumnSchema:
    """Record the distinct levels if two of them, and no others, are a no and its yes."""
    if len(levels) > MAX_LEVELS:
        return {}
    answers = [level for level in levels if level.lower() in ANSWERS]
    answers.sort(key=lambda level: ANSWERS[level.lower()])
    if tuple(level.lower() for level in answers) not in PAIRS:
        return {}
    return {"yes_no": [*answers, *sorted(set(levels) - set(answers))]}


def respell_yes_no(words: pl.Series, like: ColumnSchema) -> pl.Series:
    """Spell these distinct words' answers as the training file did, where that is certain."""
    levels = like.get("yes_no", ["0", "1"] if "boolean" in like else [])
    if not levels:
        return words
    plain = words.str.to_lowercase().str.replace(r"^([01])[.,]0+$", "${1}")
    others = words.filter(~plain.is_in(list(ANSWERS)) & ~words.is_in(levels))
    # Beside a 2, a 1 may well mean no, and beside an M, an F does not.
    is_coded = len(levels) > 2 or others.str.contains("^-?[0-9]").any()
    is_lettered = others.str.contains("^[A-Za-z]$").any()
    spelling = {
        word: levels[answer]
        for word, answer in ANSWERS.items()
        if not (is_coded if word.isdigit() else is_lettered and len(word) == 1)
    }
    return plain.replace_strict(spelling, default=None, return_dtype=pl.String).fill_null(words)

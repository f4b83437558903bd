"""Features of free text, such as names and titles, where most values are too rare to be levels."""

from collections.abc import Sequence

import polars as pl

from foldstack.blocks.building import OWNER

# A Chinese character, or a run of other letters.
LETTERS = r"\p{Han}|[\p{L}--\p{Han}]+"
WORD = rf"{LETTERS}|\d+"
FEWEST_LEVELS = 100
MOST_COLUMNS = 5
MOST_WORDS = 100
SAMPLE_ROWS = 50_000


def free_text(rows: pl.LazyFrame) -> dict[str, bool]:
    """The columns with many different texts, and whether each often has several words."""
    sample = rows.select(pl.selectors.string()).head(SAMPLE_ROWS).collect()
    levels = {column.name: column.drop_nulls().unique() for column in sample}
    richest = sorted(levels, key=lambda name: (-len(levels[name]), name.casefold()))[:MOST_COLUMNS]
    return {
        name: (levels[name].str.count_matches(LETTERS) > 1).sum() > len(levels[name]) / 5
        for name in richest
        if len(levels[name]) >= FEWEST_LEVELS
    }


def features(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    made: dict[str, pl.Expr] = {}
    for name in columns:
        text = pl.lit(rows[name])
        lower = text.str.to_lowercase()
        found = lower.str.extract_all(WORD)
        made |= {
            f"{name}_length": text.str.len_chars(),
            f"{name}_word_count": found.list.len(),
            f"{name}_capital_share": text.str.count_matches(r"\p{Lu}") / text.str.len_chars(),
            f"{name}_first_number": text.str.extract(r"([0-9]+(?:\.[0-9]+)?)").cast(pl.Float64),
            f"{name}_first_word": found.list.first(),
            f"{name}_last_word": found.list.last(),
            f"{name}_start": lower.str.head(3),
            f"{name}_ending": lower.str.tail(2),
        }
    return rows.select(**made)


def words(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """One row for each different word of each text."""
    found = rows[column].str.to_lowercase().str.extract_all(WORD).list.head(MOST_WORDS)
    listed = found.list.unique(maintain_order=True).to_frame("word").with_row_index(OWNER)
    return listed.explode("word", empty_as_null=False).drop_nulls()

"""Features of free text, such as names and titles, where most values are too rare to be levels."""

from collections.abc import Mapping

import polars as pl

from foldstack.blocks.column_names import OWNER

# A Chinese character, or a run of other letters or of digits.
WORD = r"\p{Han}|[\p{L}--\p{Han}]+|\d+"
SEVERAL_WORDS = r"\p{L}\W+\p{L}|\p{Han}{2}"
FEWEST_LEVELS = 100
# The parts of a code this short only repeat it.
SHORT_CODE = 3
MOST_COLUMNS = 5
MOST_WORDS = 100
SAMPLE_ROWS = 50_000


def free_text(rows: pl.LazyFrame) -> dict[str, bool]:
    """The columns with many different texts, and whether each often has several words."""
    sample = rows.select(pl.selectors.string()).head(SAMPLE_ROWS).collect()
    found = []
    for column in sample:
        levels = column.drop_nulls().unique()
        is_wordy = levels.str.contains(SEVERAL_WORDS).sum() > len(levels) / 5
        is_long = is_wordy or (levels.str.len_chars() > SHORT_CODE).any()
        if len(levels) >= FEWEST_LEVELS and is_long:
            found.append((-len(levels), column.name.casefold(), column.name, is_wordy))
    return {name: is_wordy for _, _, name, is_wordy in sorted(found)[:MOST_COLUMNS]}


def features(rows: pl.DataFrame, columns: Mapping[str, bool]) -> pl.DataFrame:
    """`columns` is as `free_text` gives it."""
    made: dict[str, pl.Expr] = {}
    for name, is_wordy in columns.items():
        text = pl.lit(rows[name])
        lower = text.str.to_lowercase()
        made |= {
            f"{name}_length": text.str.len_chars(),
            f"{name}_first_number": text.str.extract(r"([0-9]+(?:\.[0-9]+)?)").cast(pl.Float64),
            f"{name}_start": lower.str.head(2),
            f"{name}_ending": lower.str.tail(2),
        }
        if is_wordy:
            found = lower.str.extract_all(WORD)
            made |= {
                f"{name}_word_count": found.list.len(),
                f"{name}_capital_share": text.str.count_matches(r"\p{Lu}") / text.str.len_chars(),
                f"{name}_first_word": found.list.first(),
                f"{name}_last_word": found.list.last(),
            }
    return rows.select(**made)


def words(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """One row for each different word of each text."""
    found = rows[column].str.to_lowercase().str.extract_all(WORD).list.head(MOST_WORDS)
    listed = found.list.unique(maintain_order=True).to_frame("word").with_row_index(OWNER)
    return listed.explode("word", empty_as_null=False).drop_nulls()

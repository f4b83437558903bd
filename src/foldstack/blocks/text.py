"""Features of free text, such as names and titles, where most values are too rare to be levels."""

from collections.abc import Mapping

import polars as pl

from foldstack.blocks.column_names import OWNER

# A word is a Chinese character, or a run of other letters or of digits.
WORD = r"\p{Han}|[\p{L}--\p{Han}]+|\d+"
SEVERAL_WORDS = r"\p{L}\W+\p{L}|\p{Han}{2}"
MIN_LEVELS = 100
# The start and the ending of a code this short only repeat it.
SHORT_CODE = 3
MAX_COLUMNS = 5
MAX_WORDS = 100
SAMPLE_ROWS = 50_000


def find_free_text(rows: pl.LazyFrame) -> dict[str, bool]:
    """Find the columns with many different texts, and whether each often has several words."""
    sample = rows.select(pl.selectors.string()).head(SAMPLE_ROWS).collect()
    candidates = []
    for column in sample:
        levels = column.drop_nulls().unique()
        has_words = levels.str.contains(SEVERAL_WORDS).sum() > len(levels) / 5
        is_long = has_words or (levels.str.len_chars() > SHORT_CODE).any()
        if len(levels) >= MIN_LEVELS and is_long:
            candidates.append((-len(levels), column.name.casefold(), column.name, has_words))
    return {name: has_words for _, _, name, has_words in sorted(candidates)[:MAX_COLUMNS]}


def features(rows: pl.DataFrame, columns: Mapping[str, bool]) -> pl.DataFrame:
    """Describe each text by its length, start and ending, and by its words if `columns` says so."""
    result: dict[str, pl.Expr] = {}
    for name, has_words in columns.items():
        text = pl.lit(rows[name])
        lower = text.str.to_lowercase()
        result |= {
            f"{name}_length": text.str.len_chars(),
            f"{name}_first_number": text.str.extract(r"([0-9]+(?:\.[0-9]+)?)").cast(pl.Float64),
            f"{name}_start": lower.str.head(2),
            f"{name}_ending": lower.str.tail(2),
        }
        if has_words:
            tokens = lower.str.extract_all(WORD)
            result |= {
                f"{name}_word_count": tokens.list.len(),
                f"{name}_capital_share": text.str.count_matches(r"\p{Lu}") / text.str.len_chars(),
                f"{name}_first_word": tokens.list.first(),
                f"{name}_last_word": tokens.list.last(),
            }
    return rows.select(**result)


def words(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Return one row for each different word of each text."""
    tokens = rows[column].str.to_lowercase().str.extract_all(WORD).list.head(MAX_WORDS)
    listed = tokens.list.unique(maintain_order=True).to_frame("word").with_row_index(OWNER)
    return listed.explode("word").drop_nulls()

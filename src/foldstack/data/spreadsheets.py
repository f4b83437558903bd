"""Writing a CSV in which a spreadsheet takes text for text."""

from pathlib import Path

import polars as pl

# A spreadsheet executes a cell that matches FORMULA, unless it is a number. A leading ' is escaped
# too, so that removing one ' from the start always gives the text back.
FORMULA, NUMBER = r"^[=+\-@\t\r']", r"^[-+]?[0-9]*\.?[0-9]+$"


def write_for_spreadsheet(table: pl.DataFrame, file: Path) -> None:
    """Write a CSV with formulas escaped, and the byte-order mark that Excel needs for UTF-8."""

    def escape(text: pl.Series) -> pl.Series:
        is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
        return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)

    safe = pl.DataFrame([escape(c) if c.dtype == pl.String else c for c in table])
    safe.columns = escape(pl.Series(table.columns)).to_list()
    safe.write_csv(file, include_bom=True)

"""The card holder's category codes, as levels."""

import polars as pl

EDUCATION = {1: "graduate school", 2: "university", 3: "high school", 4: "other"}
MARRIAGE = {1: "married", 2: "single", 3: "other"}


def features(rows: pl.DataFrame) -> pl.DataFrame:
    """Name the codes. EDUCATION 0, 5 and 6 and MARRIAGE 0 occur, but are undocumented."""
    return rows.select(
        schooling=_decode("EDUCATION", EDUCATION), marital_status=_decode("MARRIAGE", MARRIAGE)
    )


def _decode(column: str, names: dict[int, str]) -> pl.Expr:
    code = pl.col(column)
    return pl.when(code.is_not_null()).then(code.replace_strict(names, default="undocumented"))

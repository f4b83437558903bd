"""A card as a table and as SQL, and what it says of each applicant."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.bins import Bin, Characteristic, number_text
from foldstack.scorecard.card import Card

CSV, SQL, PAGE = "scorecard.csv", "scorecard.sql", "scorecard.html"
APPLICANTS, INPUTS = "applicants.csv", "scorecard_inputs.parquet"
TEXTS = ("reason_code", "feature", "kind", "bin", "levels")
FIGURES = ("low", "high", "value", "points", "goods", "bads", "woe", "iv", "coefficient")
# A spreadsheet runs a cell that starts so, unless it is a number. ' is itself guarded, so that
# taking one ' off the start always gives the text back.
FORMULA, NUMBER = r"^[=+\-@\t\r']", r"^[-+]?[0-9]*\.?[0-9]+$"
SQL_TYPES = {"number": "number", "category": "text", "flag": "true or false"}


def card_table(card: Card) -> pl.DataFrame:
    """A row for each bin, after one for the base points and three for the scale."""
    rows: list[dict[str, object]] = [{"kind": "base", "points": card.base_points}]
    rows += [
        {"kind": "scale", "bin": key, "value": getattr(card.scale, key)}
        for key in ("base_score", "base_odds", "pdo")
    ]
    rows += [
        {
            **vars(one),
            "reason_code": code,
            "feature": feature.name,
            "bin": one.label,
            "levels": json.dumps(one.levels, ensure_ascii=False) if one.levels else None,
            "coefficient": feature.coefficient,
        }
        for code, feature in card.coded.items()
        for one in feature.bins
    ]
    schema = {**dict.fromkeys(TEXTS, pl.String), **dict.fromkeys(FIGURES, pl.Float64)}
    return pl.DataFrame(rows, schema=schema)


def applicants(card: Card, ids: pl.DataFrame, positions: np.ndarray, reasons: int) -> pl.DataFrame:
    """Each row's id, score, probability of bad, and reasons with the costliest first."""
    scores = card.scores(positions)
    whole = pl.Float64 if card.scale.decimals else pl.Int64
    columns = [
        pl.Series("score", scores).cast(whole),
        pl.Series("probability", card.scale.probability(scores)),
    ]
    texts = [f"{c} {one.name}: {b.label}" for c, one in card.coded.items() for b in one.bins]
    first = np.cumsum([0, *(len(one.bins) for one in card.characteristics)])
    for rank, which in enumerate(card.reasons(positions, reasons), 1):
        own = first[which] + positions[which, np.arange(len(which))]
        worded = pl.Series(f"reason_{rank}", [*texts, None])
        columns.append(worded.gather(np.where(which < 0, len(texts), own)))
    return ids.hstack([c.alias(f"card_{c.name}") if c.name in ids else c for c in columns])


def write_for_spreadsheet(table: pl.DataFrame, file: Path) -> None:
    """With no cell that would run as a formula, and marked as UTF-8, which Excel needs."""

    def guarded(text: pl.Series) -> pl.Series:
        risky = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name)

    safe = pl.DataFrame([guarded(c) if c.dtype == pl.String else c for c in table])
    safe.columns = guarded(pl.Series(table.columns)).to_list()
    safe.write_csv(file, include_bom=True)


def card_sql(card: Card, table: str, ids: Sequence[str], derived: Mapping[str, str]) -> str:
    """One SELECT. `derived` maps the features that are not the user's own columns to their source.

    Columns are qualified, since SQLite reads a quoted name that it cannot find as a text.
    """
    scale = card.scale
    offset, factor = map(number_text, (scale.offset, scale.factor))
    comments = [
        "A scorecard: the higher the score, the lower the risk.",
        f"{scale.base_score:g} points stand for {scale.base_odds:g} goods to one bad, and "
        f"{scale.pdo:g} more double the odds.",
        f"Probability of bad = 1 / (1 + EXP((score - {offset}) / {factor}))",
        "",
        f"It reads the table {_shown(table)}: a row for each applicant, NULL for what is missing.",
        *(f"  id   {_shown(name)}" for name in ids),
        *(
            f"  {code}  {_shown(one.name)}, {SQL_TYPES[one.kind]}"
            + (f", derived by {_shown(derived[one.name])}" if one.name in derived else "")
            for code, one in card.coded.items()
        ),
    ]
    if derived:
        comments += [
            f"Derived columns are not those of your file. {INPUTS}, beside this file,",
            "is that table, and step=predict writes it for new applicants.",
            "For a card on your file's own columns, set scorecard.derived=false.",
        ]
    parts = [f"p.points_{code}" for code in card.coded]
    total = "\n    + ".join([number_text(card.base_points), *parts])
    if scale.decimals:
        total = f"ROUND({total}, {scale.decimals})"
    # An id goes by its position inside, where it could have the name of a column of points.
    inner = [f"    a.{_name(name)} AS id_{index}" for index, name in enumerate(ids)]
    inner += [f"{_case(one)} AS points_{code}" for code, one in card.coded.items()]
    outer = [f"p.id_{index} AS {_name(name)}" for index, name in enumerate(ids)]
    outer += [f"{total} AS score", *parts]
    lines = [
        *(f"-- {line}".rstrip() for line in comments),
        "SELECT",
        ",\n".join(f"  {column}" for column in outer),
        "FROM (\n  SELECT",
        ",\n".join(inner),
        f"  FROM {'.'.join(map(_name, table.split('.')))} a",
        ") p;\n",
    ]
    return "\n".join(lines)


def _case(feature: Characteristic) -> str:
    """Missing and special values go first, and the last range or `other` takes what is left."""
    column = f"a.{_name(feature.name)}"
    if feature.kind == "category":
        column = f"NULLIF(TRIM({column}), '')"
    elif feature.kind == "flag":
        column = f"LOWER(CAST({column} AS VARCHAR(5)))"

    def condition(one: Bin) -> str | None:
        if one.kind == "missing":
            return f"{column} IS NULL"
        if one.value is not None:
            return f"{column} = {number_text(one.value)}"
        if one.high is not None:
            return f"{column} < {number_text(one.high)}"
        levels = list(one.levels)
        if feature.kind == "flag":
            # Databases hold truth values as words or as numbers.
            digits = ["1" if level.lower() == "true" else "0" for level in levels]
            levels = [*map(str.lower, levels), *digits, *(f"{digit}.0" for digit in digits)]
        return f"{column} IN ({', '.join(map(_text, levels))})" if levels else None

    first = {"missing": 0, "special": 1}
    tests = [(condition(b), b) for b in sorted(feature.bins, key=lambda b: first.get(b.kind, 2))]
    lines = [
        f"      {f'WHEN {test} THEN' if test else 'ELSE'} {number_text(one.points)}"
        for test, one in tests
    ]
    return "\n".join(["    CASE", *lines, "    END"])


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _shown(name: str) -> str:
    """With line breaks spelt out, since one would end a comment."""
    return json.dumps(name, ensure_ascii=False)

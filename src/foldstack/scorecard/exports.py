"""Exporting a card as a table and as SQL, and each applicant's score and reasons."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from foldstack.binning.bins import Bin, Characteristic, format_number
from foldstack.scorecard.card import Card
from foldstack.scorecard.card_file import BinRecord

CSV, SQL, PAGE = "scorecard.csv", "scorecard.sql", "scorecard.html"
APPLICANTS, INPUTS = "applicants.csv", "scorecard_inputs.parquet"
TEXT_COLUMNS = ("reason_code", "feature", "kind", "bin", "levels")
NUMBER_COLUMNS = ("low", "high", "value", "points", "goods", "bads", "woe", "iv", "coefficient")
QUERY = "{comments}\nSELECT\n  {outer}\nFROM (\n  SELECT\n{inner}\n  FROM {table} a\n) p;\n"
SQL_TYPES = {"number": "number", "category": "text", "flag": "true or false"}


def tabulate_card(card: Card) -> pl.DataFrame:
    """Return a row for the base points, three for the scale, and one for each bin."""
    rows: list[dict[str, object]] = [{"kind": "base", "points": card.base_points}]
    for key in ("base_score", "base_odds", "pdo"):
        rows.append({"kind": "scale", "bin": key, "value": getattr(card.scale, key)})
    rows += [
        {
            **BinRecord.model_validate(bin_, from_attributes=True).model_dump(),
            "reason_code": code,
            "feature": feature.name,
            "bin": bin_.label,
            "levels": json.dumps(bin_.levels, ensure_ascii=False) if bin_.levels else None,
            "coefficient": feature.coefficient,
        }
        for code, feature in card.by_reason_code.items()
        for bin_ in feature.bins
    ]
    schema = {**dict.fromkeys(TEXT_COLUMNS, pl.String), **dict.fromkeys(NUMBER_COLUMNS, pl.Float64)}
    return pl.DataFrame(rows, schema=schema)


def list_applicants(card: Card, ids: pl.DataFrame, bins: np.ndarray, reasons: int) -> pl.DataFrame:
    """Return each row's id, score, probability of bad, and reasons with the costliest first."""
    scores, features = card.score(bins), card.by_reason_code
    columns = [
        pl.Series("score", scores).cast(pl.Float64 if card.scale.decimals else pl.Int64),
        pl.Series("probability", card.scale.to_probability(scores)),
    ]
    texts = [f"{code} {f.name}: {bin_.label}" for code, f in features.items() for bin_ in f.bins]
    starts = np.cumsum([0, *(len(feature.bins) for feature in card.characteristics)])
    for rank, reason in enumerate(card.rank_reasons(bins, reasons), 1):
        text_index = starts[reason] + bins[reason, np.arange(len(reason))]
        column = pl.Series(f"reason_{rank}", [*texts, None])
        columns.append(column.gather(np.where(reason < 0, len(texts), text_index)))
    return ids.hstack([c.alias(f"card_{c.name}") if c.name in ids else c for c in columns])


def build_sql(card: Card, table: str, ids: Sequence[str], derived: Mapping[str, str]) -> str:
    """Return the card as one SELECT, where `derived` maps each derived feature to its source.

    Columns are qualified, since SQLite reads an unknown quoted name as a string.
    """
    scale = card.scale
    offset, factor = map(format_number, (scale.offset, scale.factor))
    comments = [
        "A scorecard: the higher the score, the lower the risk.",
        f"{scale.base_score:g} points stand for {scale.base_odds:g} goods to one bad, and "
        f"{scale.pdo:g} more double the odds.",
        f"Probability of bad = 1 / (1 + EXP((score - {offset}) / {factor}))",
        "",
        f"It reads the table {_quote_in_comment(table)}: a row for each applicant, NULL for what "
        "is missing.",
        *(f"  id   {_quote_in_comment(name)}" for name in ids),
    ]
    for code, feature in card.by_reason_code.items():
        name, kind = feature.name, SQL_TYPES[feature.kind]
        source = f", derived by {_quote_in_comment(derived[name])}" if name in derived else ""
        comments.append(f"  {code}  {_quote_in_comment(name)}, {kind}{source}")
    if derived:
        comments += [
            f"Derived columns are not those of your file. {INPUTS}, beside this file,",
            "is that table, and step=predict writes it for new applicants.",
            "For a card on your file's own columns, set scorecard.derived=false.",
        ]
    points = [f"p.points_{code}" for code in card.by_reason_code]
    total = "\n    + ".join([format_number(card.base_points), *points])
    if scale.decimals:
        total = f"ROUND({total}, {scale.decimals})"
    # Ids are numbered in the subquery, where their names could clash with the columns of points.
    inner = [f"    a.{_quote_name(name)} AS id_{index}" for index, name in enumerate(ids)]
    inner += [f"{_build_case(each)} AS points_{code}" for code, each in card.by_reason_code.items()]
    outer = [f"p.id_{index} AS {_quote_name(name)}" for index, name in enumerate(ids)]
    outer += [f"{total} AS score", *points]
    return QUERY.format(
        comments="\n".join(f"-- {line}".rstrip() for line in comments),
        outer=",\n  ".join(outer),
        inner=",\n".join(inner),
        table=".".join(map(_quote_name, table.split("."))),
    )


def _build_case(feature: Characteristic) -> str:
    """Return a CASE that tests missing and special values first, and ends with the last bin."""
    column = f"a.{_quote_name(feature.name)}"
    if feature.kind == "category":
        column = f"NULLIF(TRIM({column}), '')"
    elif feature.kind == "flag":
        column = f"LOWER(CAST({column} AS VARCHAR(5)))"

    def build_condition(bin_: Bin) -> str | None:
        if bin_.kind == "missing":
            return f"{column} IS NULL"
        if bin_.value is not None:
            return f"{column} = {format_number(bin_.value)}"
        if bin_.high is not None:
            return f"{column} < {format_number(bin_.high)}"
        levels = list(bin_.levels)
        if feature.kind == "flag":
            # Databases hold truth values as words or as numbers.
            digits = ["1" if level.lower() == "true" else "0" for level in levels]
            levels = [*map(str.lower, levels), *digits, *(f"{digit}.0" for digit in digits)]
        return f"{column} IN ({', '.join(map(_quote_text, levels))})" if levels else None

    lines = []
    for bin_ in sorted(feature.bins, key=lambda b: (b.kind != "missing", b.kind != "special")):
        branch = f"WHEN {condition} THEN" if (condition := build_condition(bin_)) else "ELSE"
        lines.append(f"      {branch} {format_number(bin_.points)}")
    return "\n".join(["    CASE", *lines, "    END"])


def _quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _quote_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _quote_in_comment(name: str) -> str:
    """Quote a name with its line breaks escaped, since one would end the comment."""
    return json.dumps(name, ensure_ascii=False)

"""A card as one SELECT, which gives the card's own points or else NULL."""

import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlglot import exp

from foldstack.binning.bins import Characteristic, format_number
from foldstack.binning.options import Dialect
from foldstack.binning.sample import Feature
from foldstack.config.competition import ROWS
from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.levels import HARD_SPACES, to_levels
from foldstack.data.tables.numbers import NO_VALUE
from foldstack.data.tables.yes_no import ANSWERS, respell_yes_no
from foldstack.scorecard import exports
from foldstack.scorecard.cutoffs import APPROVE, DECLINE
from foldstack.scorecard.dialects import DATABASES
from foldstack.scorecard.inputs import Inputs
from foldstack.scorecard.saved import SavedCard

QUERY = """\
{comments}
SELECT
  {results}
FROM (
  SELECT
    p.*,
    {total} AS score
  FROM (
    SELECT
      {points}
    FROM (
      SELECT
        {values}
      FROM {table} a
      CROSS JOIN (SELECT {padding} AS padding{guard}) k
    ) v
  ) p
) s;
"""
TYPES = {"number": "a numeric column", "category": "text", "flag": "true or false"}


@dataclass(frozen=True)
class Query:
    """The SQL of a card on `table`. `bad` says in words what a bad outcome is."""

    saved: SavedCard
    inputs: Inputs
    table: str
    ids: Sequence[str]
    bad: str
    dialect: Dialect

    def write(self) -> str:
        card, database, cutoff = self.saved.card, DATABASES[self.dialect], self.saved.cutoff
        # The inner names are numbered, since the user's could clash with each other or with ours.
        values = [f"a.{self._quote_name(name)} AS id_{at}" for at, name in enumerate(self.ids)]
        points = [f"v.id_{at}" for at in range(len(self.ids))]
        results = [f"s.id_{at} AS {self._quote_name(name)}" for at, name in enumerate(self.ids)]
        results.append("s.score")
        if cutoff is not None:
            limit = format_number(cutoff)
            cases = f"WHEN s.score >= {limit} THEN '{APPROVE}' WHEN s.score < {limit}"
            results.append(f"CASE {cases} THEN '{DECLINE}' END AS decision")
        terms = [format_number(card.base_points)]
        for feature in card.characteristics:
            code, column = self._get_code(feature), f"a.{self._quote_name(feature.name)}"
            values.append(f"{database.text.format(column)} AS text_{code}")
            if feature.kind == "number":
                values.append(f"{database.number.format(column)} AS number_{code}")
            cases = "".join(f"\n        {case}" for case in self._list_cases(feature, code))
            points.append(f"CASE{cases}\n      END AS points_{code}")
            terms.append(f"p.points_{code}")
            results.append(f"s.points_{code}")
        total, decimals = "\n      + ".join(terms), card.scale.decimals
        return QUERY.format(
            comments="\n".join(f"-- {line}".rstrip() for line in self._list_comments()),
            results=",\n  ".join(results),
            total=f"ROUND({total}, {decimals})" if decimals else total,
            points=",\n      ".join(points),
            values=",\n        ".join(values),
            table=".".join(map(self._quote_name, self.table.split("."))),
            padding=database.padding,
            guard=database.guard,
        )

    def _get_code(self, feature: Characteristic) -> str:
        return self.saved.reason_codes[feature.name].code

    def _get_schema(self, name: str) -> ColumnSchema:
        return {} if name in self.inputs.derived else self.inputs.plan.schemas[ROWS][name]

    def _list_cases(self, feature: Characteristic, code: str) -> Iterator[str]:
        """Yield the branches. Only a category has an ELSE, so any other wrong value gives NULL."""
        text, number, schema = f"v.text_{code}", f"v.number_{code}", self._get_schema(feature.name)
        *bins, missing = feature.bins
        given = list(self.inputs.plan.competition.read.missing) if schema else []
        blanks = [*NO_VALUE, *given] if schema else ["nan", "NaN"] * (feature.kind == "number")
        conditions = [f"{text} IS NULL"]
        conditions += [f"{text} IN ({self._quote_texts(blanks)})"] if blanks else []
        codes = pl.Series(given, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        if feature.kind == "number":
            conditions += [f"{number} = {_write_double(c)}" for c in codes if np.isfinite(c)]
        yield f"WHEN {' OR '.join(conditions)} THEN {format_number(missing.points)}"
        if feature.kind == "flag":
            answers = Feature(feature.name, np.array([0.0, 1.0]), "flag", schema["boolean"])
            for answer, at in enumerate(feature.locate(answers)):
                words = [word for word, meant in ANSWERS.items() if meant == answer]
                listed = self._quote_texts([*words, f"{answer}.0"])
                yield f"WHEN LOWER({text}) IN ({listed}) THEN {format_number(bins[at].points)}"
            return
        spellings = _list_spellings([level for bin_ in bins for level in bin_.levels], schema)
        for bin_ in sorted(bins, key=lambda bin_: bin_.kind != "special"):
            if bin_.value is not None:
                case = f"WHEN {number} = {_write_double(bin_.value)} THEN"
            elif bin_.high is not None:
                case = f"WHEN {number} < {_write_double(bin_.high)} THEN"
            elif bin_.kind == "range":
                case = f"WHEN {number} IS NOT NULL THEN"
            elif bin_.levels:
                words = [word for level in bin_.levels for word in spellings.get(level, [level])]
                case = f"WHEN {text} IN ({self._quote_texts(words)}) THEN"
            else:
                case = "ELSE"
            yield f"{case} {format_number(bin_.points)}"

    def _list_comments(self) -> Iterator[str]:
        scale, derived = self.saved.card.scale, self.inputs.derived
        offset, factor = map(format_number, (scale.offset, scale.factor))
        yield f"A scorecard for {DATABASES[self.dialect].name}. For another, set scorecard.dialect."
        yield f"Bad means {_quote_in_comment(self.bad)}. The higher the score, the lower the risk."
        yield (
            f"{scale.base_score:g} points stand for {scale.base_odds:g} goods to one bad, and "
            f"{scale.pdo:g} more double the odds."
        )
        yield f"Probability of bad = 1 / (1 + EXP((score - {offset}) / {factor}))"
        yield "A value of the wrong type, such as text for a number, makes the score NULL."
        yield f"To test it on your column types, score the rows of {exports.CHECKS}."
        yield ""
        yield f"It reads the table {_quote_in_comment(self.table)}, with a row for each applicant."
        yield from (f"  id     {_quote_in_comment(name)}" for name in self.ids)
        for feature in self.saved.card.characteristics:
            name, unit = feature.name, self._get_schema(feature.name).get("unit")
            line = f"  {self._get_code(feature):6} {_quote_in_comment(name)}, {TYPES[feature.kind]}"
            line += f", without its {_quote_in_comment(unit)}" if unit else ""
            line += f", derived by {_quote_in_comment(derived[name])}" if name in derived else ""
            yield line
        if derived:
            yield f"Derived columns are not those of your file. {exports.INPUTS}, beside this file,"
            yield "is that table, and step=predict writes it for new applicants."
            yield "For a card on your file's own columns, set scorecard.derived=false."

    def _quote_name(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def _quote_texts(self, texts: Sequence[str]) -> str:
        return ", ".join(map(self._quote_text, dict.fromkeys(texts)))

    def _quote_text(self, text: str) -> str:
        # What a backslash means depends on the server's settings, and clients alter line breaks.
        is_plain = "\\" not in text and text.isprintable()
        if self.dialect == "mysql" and not is_plain:
            return f"_utf8mb4 x'{text.encode().hex()}'"
        literal = exp.Literal.string(text).sql(self.dialect)
        return f"_utf8mb4 {literal}" if self.dialect == "mysql" and not text.isascii() else literal


def _list_spellings(levels: Sequence[str], schema: ColumnSchema) -> Mapping[str, list[str]]:
    """Return the usual texts that the reader takes for each level, by asking it about each."""
    if not schema:
        return {}
    answers = [*ANSWERS, "0.0", "1.0"] if "yes_no" in schema else ["true", "false"]
    words = [style(word) for word in answers for style in (str.lower, str.title, str.upper)]
    for level in levels:
        words += [level, unicodedata.normalize("NFD", level), level.replace("\n", "\r\n")]
        words += [level.replace(" ", space) for space in HARD_SPACES[:1]]
        words += [
            f"{short}{end}" for short in (level, level.lstrip("0") or "0") for end in ("", ".0")
        ]
    distinct = pl.Series(list(dict.fromkeys([*levels, *words])), dtype=pl.String)
    # The reader judges a 1 or an F by the other words of a file, so answers are put to it alone.
    is_answer = distinct.str.to_lowercase().is_in(answers)
    answered = respell_yes_no(distinct.filter(is_answer), schema)
    read, _ = to_levels(distinct.clone().scatter(is_answer.arg_true(), answered), schema)
    spellings: dict[str, list[str]] = {}
    for word, level in zip(distinct, read, strict=True):
        spellings.setdefault(level, []).append(word)
    return spellings


def _write_double(value: float) -> str:
    """Write an exponent, without which some databases read a decimal and round it differently."""
    text = format_number(value)
    return f"{text}e0" if "." in text and "e" not in text else text


def _quote_in_comment(name: str) -> str:
    """Quote a name with its line breaks escaped, since one would end the comment."""
    return json.dumps(name, ensure_ascii=False)

"""The blocks and fold steps that free text and compound codes get without asking."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.blocks import codes, sentences, terms, text
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.data.loading import CompetitionData
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError
from foldstack.features import id_parts
from foldstack.features.linking import LinkedTables

WORD_ENCODING = "foldstack.fold_steps.word_encoding.WordEncoding"
# Tokens need not be words: some competitions give numbers in their place.
MIN_TOKENS = 5
# A character makes three or four terms, and a word of six characters makes two.
MAX_CHARACTERS_FOR_NGRAMS, MAX_CHARACTERS = 20_000_000, 200_000_000
# Shorter texts, such as names and places, are embedded only if there are no longer ones.
MIN_EMBEDDED_LENGTH = 20
Keys = dict[str, dict[str, Any]]


@dataclass
class TextFeatures:
    """The keys of the blocks, details and fold steps, each by its name."""

    blocks: Keys = field(default_factory=dict)
    details: Keys = field(default_factory=dict)
    steps: Keys = field(default_factory=dict)


def plan_text_features(tables: LinkedTables, data: CompetitionData) -> TextFeatures:
    planned = TextFeatures()
    if tables.entries[ROWS].is_derived:
        return planned  # Its text is copied from other tables, so it repeats as a category does.
    found = _survey_columns(tables, data.folder.store)

    def drop_excluded(by_column: dict[str, Any]) -> dict[str, Any]:
        exclude = tables.competition.exclude
        return {name: v for name, v in by_column.items() if not matches_column(exclude, name)}

    if columns := drop_excluded(found["columns"]):
        planned.blocks["text"] = {"_target_": f"{text.__name__}.features", "columns": columns}
    for column in (column for column, has_words in columns.items() if has_words):
        name = f"{column}_words"
        planned.details[name] = {"_target_": f"{text.__name__}.words", "column": column}
        planned.steps[name] = {"_target_": WORD_ENCODING, "details": name}
    lengths = drop_excluded(found["mean_lengths"])
    for column in lengths:
        ngrams = {"_target_": f"{terms.__name__}.ngrams", "column": column}
        planned.details[f"{column}_ngrams"] = ngrams | _limit_terms(lengths, len(data.labels))
    if split := drop_excluded(found["codes"] | _find_compound_ids(tables, data)):
        planned.blocks["code_parts"] = {"_target_": f"{codes.__name__}.parts", "columns": split}
    if model := tables.competition.text_model:
        planned.blocks |= _plan_embeddings(model, lengths, data.folder.store)
    return planned


def _survey_columns(tables: LinkedTables, store: Store) -> Artifacts:
    def build() -> Artifacts:
        rows = tables.read_main()
        columns = text.find_free_text(rows.lazy())
        sample = rows.select(pl.selectors.string()).gather_every(len(rows) // text.SAMPLE_ROWS + 1)
        free = [sample[n] for n, has_words in columns.items() if has_words or _is_tokens(sample[n])]
        # A feature would replace a column of the same name.
        unsplit = (
            c for c in sample if not any(n.startswith(f"{c.name}_part_") for n in rows.columns)
        )
        return {
            "columns": columns,
            "mean_lengths": {c.name: c.str.len_chars().fill_null(0).mean() for c in free},
            "codes": {c.name: code for c in unsplit if (code := codes.find_code(c))},
        }

    return store.entry("text_columns", tables.compute_key(ROWS), code_key(__name__), build=build)


def _is_tokens(values: pl.Series) -> bool:
    return (values.str.count_matches(r"\S+") >= MIN_TOKENS).sum() > values.count() / 2


def _limit_terms(mean_lengths: dict[str, float], rows: int) -> dict[str, Any]:
    """Leave out the characters' n-grams of a large corpus, and the ends of a huge one's texts."""
    characters = rows * sum(mean_lengths.values())
    if characters <= MAX_CHARACTERS_FOR_NGRAMS:
        return {}
    if characters <= MAX_CHARACTERS:
        return {"characters": False}
    max_length = MAX_CHARACTERS / characters * max(mean_lengths.values())
    return {"characters": False, "max_length": round(max_length)}


def _find_compound_ids(tables: LinkedTables, data: CompetitionData) -> dict[str, codes.Code]:
    train, test = tables.entries[ROWS], data.test.table if data.test else None
    schema = train.scan_empty().collect_schema() if tables.competition.id else {}
    names = [name for name in tables.competition.id or () if schema.get(name) == pl.String]
    if not names:
        return {}

    def find(name: str) -> codes.Code | None:
        test_ids = test.select([name])[name] if test and name in test.schema else None
        return id_parts.find_id_parts(train.select([name])[name], test_ids, data.labels)

    def build() -> Artifacts:
        return {"codes": {name: code for name in names if (code := find(name))}}

    inputs = (train.key, test and test.key, data.labels.key, names, code_key(__name__))
    return dict(data.folder.store.entry("id_parts", *inputs, build=build)["codes"])


def _plan_embeddings(given: str, mean_lengths: dict[str, float], store: Store) -> Keys:
    """Give each block the model's version, so that new rows get the same vectors as these."""
    if not mean_lengths:
        raise UserError(
            f"text_model is set, but no column in use has free text: {text.MIN_LEVELS} or more "
            "different values, of several words. Remove text_model."
        )
    path, files = Path(given).expanduser(), []
    if path.is_dir() or path.is_absolute() or given.startswith("."):
        model = str(path.resolve())
        files = [
            (str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in sentences.list_files(model)
        ]
    else:
        model = given if "/" in given else f"sentence-transformers/{given}"
    version = store.entry(
        "text_models", model, files, build=lambda: {"version": sentences.find_version(model)}
    )["version"]
    keys = {"_target_": f"{sentences.__name__}.embeddings", "model": model, "version": version}
    min_length = min(MIN_EMBEDDED_LENGTH, max(mean_lengths.values()))
    columns = [name for name, length in mean_lengths.items() if length >= min_length]
    return {f"{column}_embedding": keys | {"column": column} for column in columns}

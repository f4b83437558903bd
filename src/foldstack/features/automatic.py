"""The blocks and fold steps that a competition gets without asking."""

from typing import Any

import polars as pl

from foldstack.blocks import children, dates, text
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS, Block, Competition
from foldstack.config.spec import TargetSpec
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError
from foldstack.features.child_plans import plan_child
from foldstack.features.linking import LinkedTables

WORD_ENCODING = "foldstack.fold_steps.word_encoding.WordEncoding"
PRIORS = "foldstack.fold_steps.priors.Priors"


def add_automatic_features(tables: LinkedTables, store: Store) -> Competition:
    """Return the competition with features of free text, dates and unread child tables.

    A user's block or fold step replaces an automatic one of the same name.
    """
    competition = tables.competition
    blocks: dict[str, dict[str, Any]] = {}
    details, steps = {}, {}
    if columns := _find_text_columns(tables, store):
        blocks["text"] = {"_target_": f"{text.__name__}.features", "columns": columns}
    for column in (column for column, has_words in columns.items() if has_words):
        name, words = f"{column}_words", {"_target_": f"{text.__name__}.words", "column": column}
        details[name] = Block.model_validate(words)
        steps[name] = TargetSpec.model_validate({"_target_": WORD_ENCODING, "details": name})
    if competition.extra_train and competition.extra.use != "rows":
        steps["priors"] = TargetSpec.model_validate({"_target_": PRIORS})
    if pl.Datetime in tables.collect_schema(ROWS).values():
        blocks["dates"] = {"_target_": f"{dates.__name__}.features"}
    read = {name for block in competition.blocks.values() for name in block.tables}
    for name in (name for name in competition.children(ROWS) if name not in read):
        if name in competition.blocks and name != "dates":
            raise UserError(f"The block {name} has a child table's name. Rename it.")
        plan = plan_child(tables, name, store)
        blocks[name] = {
            "_target_": f"{children.__name__}.features",
            "tables": children.list_tables(plan),
            "key": plan["key"],
            "zeros": children.name_counts(plan),
            "plan": plan,
        }
    update = {
        "blocks": {n: Block.model_validate(b) for n, b in blocks.items()} | competition.blocks,
        "details": details | competition.details,
        "fold_steps": steps | competition.fold_steps,
    }
    return competition.model_copy(update=update)


def _find_text_columns(tables: LinkedTables, store: Store) -> dict[str, bool]:
    if tables.entries[ROWS].is_derived:
        return {}  # Its text is copied from other tables, so it repeats as a category does.

    def build() -> Artifacts:
        return {"columns": text.find_free_text(tables.read_main().lazy())}

    key, exclude = tables.compute_key(ROWS), tables.competition.exclude
    columns = store.entry("text_columns", key, code_key(text.__name__), build=build)["columns"]
    return {name: columns[name] for name in columns if not matches_column(exclude, name)}

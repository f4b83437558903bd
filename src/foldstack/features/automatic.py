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
from foldstack.features.linking import LinkedTables

WORD_ENCODING = "foldstack.fold_steps.word_encoding.WordEncoding"


def with_automatic_blocks(tables: LinkedTables) -> Competition:
    """With a block for the main table's dates, and for each child table that no block reads."""
    competition = tables.competition
    read = {name for block in competition.blocks.values() for name in block.tables}
    automatic: dict[str, dict[str, Any]] = {}
    if pl.Datetime in tables.schema(ROWS).values():
        automatic["dates"] = {"_target_": f"{dates.__name__}.features"}
    for name, table in competition.children(ROWS).items():
        if name not in read:
            names: list[str] = []
            plan = _plan(competition, name, names)
            automatic[name] = {
                "_target_": f"{children.__name__}.features",
                "tables": names,
                "key": table.key,
                "zeros": children.counts(plan),
                "plan": plan,
            }
    if taken := automatic.keys() & competition.blocks.keys() - {"dates"}:
        raise UserError(f"The block {min(taken)} has a child table's name. Rename it.")
    blocks = {name: Block.model_validate(block) for name, block in automatic.items()}
    return competition.model_copy(update={"blocks": blocks | competition.blocks})


def with_text_blocks(tables: LinkedTables, store: Store) -> Competition:
    """With features of each column of free text, and a fold step that encodes its words."""
    competition = tables.competition
    if tables.entries[ROWS].is_derived:
        return competition  # Its text is copied from other tables, so it repeats as a level does.

    def build() -> Artifacts:
        return {"columns": text.free_text(tables.features().lazy())}

    found = store.entry("text_columns", tables.key(ROWS), code_key(text.__name__), build=build)
    columns = {
        n: wordy
        for n, wordy in found["columns"].items()
        if not matches_column(competition.exclude, n)
    }
    if not columns:
        return competition
    block = {"_target_": f"{text.__name__}.features", "columns": columns}
    details, steps = {}, {}
    for column in filter(columns.get, columns):
        name = f"{column}_words"
        details[name] = Block.model_validate(
            {"_target_": f"{text.__name__}.words", "column": column}
        )
        steps[name] = TargetSpec.model_validate({"_target_": WORD_ENCODING, "details": name})
    return competition.model_copy(
        update={
            "blocks": {"text": Block.model_validate(block)} | competition.blocks,
            "details": details | competition.details,
            "fold_steps": steps | competition.fold_steps,
        }
    )


def _plan(competition: Competition, name: str, names: list[str]) -> dict[str, Any]:
    table = competition.tables[name]
    names.append(name)
    return {
        **table.model_dump(mode="json", include={"key", "time", "windows", "filters"}),
        "name": name,
        "parent_key": table.joins_on,
        "children": [_plan(competition, child, names) for child in competition.children(name)],
    }

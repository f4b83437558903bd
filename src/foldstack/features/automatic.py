"""The blocks and fold steps that a competition gets without asking."""

import polars as pl

from foldstack.blocks import children, dates
from foldstack.config.competition import ROWS, Block, Competition
from foldstack.config.spec import TargetSpec
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.features.child_plans import plan_child
from foldstack.features.linking import LinkedTables
from foldstack.features.text_features import plan_text_features

PRIORS = "foldstack.fold_steps.priors.Priors"
DATES, DATES_BLOCK = "dates", Block.model_validate({"_target_": f"{dates.__name__}.features"})


def add_automatic_features(tables: LinkedTables, data: CompetitionData) -> Competition:
    """Return the competition with features of text, codes, dates and unread child tables.

    A user's block or fold step replaces an automatic one of the same name.
    """
    competition, store = tables.competition, data.folder.store
    text = plan_text_features(tables, data)
    blocks = text.blocks
    if pl.Datetime in tables.collect_schema(ROWS).values():
        blocks[DATES] = DATES_BLOCK.model_dump(by_alias=True, exclude_unset=True)
    read = {name for block in competition.blocks.values() for name in block.tables}
    for name in (name for name in competition.children(ROWS) if name not in read):
        if name in competition.blocks and name != DATES:
            raise UserError(f"The block {name} has a child table's name. Rename it.")
        plan = plan_child(tables, name, store)
        blocks[name] = {
            "_target_": f"{children.__name__}.features",
            "tables": children.list_tables(plan),
            "key": plan["key"],
            "zeros": children.name_counts(plan),
            "plan": plan,
        }
    details = {name: Block.model_validate(keys) for name, keys in text.details.items()}
    steps = {name: TargetSpec.model_validate(keys) for name, keys in text.steps.items()}
    if competition.extra_train and competition.extra.use != "rows":
        steps["priors"] = TargetSpec.model_validate({"_target_": PRIORS})
    update = {
        "blocks": {n: Block.model_validate(b) for n, b in blocks.items()} | competition.blocks,
        "details": details | competition.details,
        "fold_steps": steps | competition.fold_steps,
    }
    return competition.model_copy(update=update)

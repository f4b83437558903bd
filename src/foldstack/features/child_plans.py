"""Planning the automatic aggregates of a child table."""

from foldstack.blocks.children import ChildPlan
from foldstack.cache.store import Store
from foldstack.features.linking import LinkedTables


def plan_child(tables: LinkedTables, name: str, store: Store) -> ChildPlan:
    table = tables.competition.tables[name]
    below = [plan_child(tables, child, store) for child in tables.competition.children(name)]
    plan = {"key": table.key} | table.model_dump(mode="json", include={"windows", "filters"})
    plan |= {"time": table.time or None}
    return plan | {"name": name, "parent_key": table.joins_on, "children": below}

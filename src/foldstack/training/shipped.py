"""Which learners and fold steps are configured just as foldstack ships them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import yaml

from foldstack.cache.recipe import Recipe
from foldstack.system.installation import CONF


def is_shipped(recipe: Recipe) -> bool:
    """Return whether a shipped YAML file gives this target each of these arguments."""
    given = {"_target_": recipe.target, **recipe.arguments}
    return any(all(spec.get(key) == given[key] for key in given) for spec in _read_specs())


@cache
def _read_specs() -> list[dict[str, Any]]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    files = (yaml.load(file.read_bytes(), loader) for file in CONF.rglob("*.yaml"))
    return [spec for content in files for spec in _find_specs(content)]


def _find_specs(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield node
        for child in node.values():
            yield from _find_specs(child)

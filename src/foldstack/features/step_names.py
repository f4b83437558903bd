"""Checking the names that fold steps are given, before any is fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldstack.cache.source_code import PACKAGE, load
from foldstack.config.spec import TargetSpec
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError, suggest


def check_step_names(
    owner: str,
    steps: Mapping[str, TargetSpec],
    features: Sequence[tuple[str, str]],
    details: Sequence[str],
) -> None:
    """Refuse a shipped fold step that names a column or details that do not exist.

    `features` has each feature with its block, excluded ones too. What a step makes is known only
    once it is fitted, so later steps name it as STEP or STEP.NAME.
    """
    names = [name for name, _ in features]
    known = {"columns": names, "groups": names, "within": names, "details": details}
    up_to_last_reshape: list[str] = []
    for index, (label, step) in enumerate(steps.items()):
        # A user's step may mean anything by these arguments.
        kind = load(step.target) if step.target.startswith(f"{PACKAGE}.") else None
        is_sampler = hasattr(kind, "resample")
        if is_sampler or getattr(kind, "reshapes", False):
            earlier = list(steps)[: None if is_sampler else index]
        else:
            earlier = up_to_last_reshape
        for key in known if kind else ():
            given = step.recipe.arguments.get(key) or []
            takes_patterns = key == "columns" and getattr(kind, "takes_patterns", False)
            patterns = (given if isinstance(given, list) else [given]) if takes_patterns else []
            for name in _flatten(given):
                if name in known[key] or (name in patterns and _can_match(name, features, earlier)):
                    continue
                hint = suggest(name, known[key])
                if name in patterns and earlier:
                    example = f"{earlier[0]}.{name}"
                    hint += f" For what an earlier step makes, write {example} or the like."
                raise UserError(
                    f"{owner}.fold_steps.{label}.{key} names {name}, which does not exist. {hint}"
                )
        if getattr(step.recipe(), "reshapes", False):
            up_to_last_reshape = list(steps)[: index + 1]


def _can_match(name: str, features: Sequence[tuple[str, str]], steps: Sequence[str]) -> bool:
    is_from_step = any(name == step or name.startswith(f"{step}.") for step in steps)
    return is_from_step or any(matches_column([name], *feature) for feature in features)


def _flatten(names: Any) -> list[str]:
    if isinstance(names, list | tuple):
        return [name for item in names for name in _flatten(item)]
    return [str(names)]

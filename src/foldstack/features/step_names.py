"""Checking the names that fold steps are given, before any is fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

from foldstack.cache.source_code import PACKAGE, load
from foldstack.config.spec import TargetSpec
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError, suggestion


def check_step_names(
    owner: str,
    steps: Mapping[str, TargetSpec],
    made: Sequence[tuple[str, str]],
    details: Sequence[str],
) -> None:
    """`made` has each feature with its block, excluded ones too.

    What a step makes is known only once it is fitted, so later steps name it as STEP or STEP.NAME.
    """
    features = [feature for feature, _ in made]
    known = {"columns": features, "groups": features, "within": features, "details": details}
    seen: list[str] = []
    for index, (label, step) in enumerate(steps.items()):
        # The user's own step may mean anything by these words.
        kind = load(step.target) if step.target.startswith(f"{PACKAGE}.") else None
        is_sampler = hasattr(kind, "resample")
        if is_sampler or getattr(kind, "reshapes", False):
            earlier = list(steps)[: None if is_sampler else index]
        else:
            earlier = seen
        for key in known if kind else ():
            given = step.recipe.arguments.get(key) or []
            for name in _flat(given):
                is_loose = key == "columns" and getattr(kind, "takes_patterns", False)
                is_loose = is_loose and name in (given if isinstance(given, list) else [given])
                if name in known[key] or (is_loose and _fits(name, made, earlier)):
                    continue
                hint = suggestion(name, known[key])
                if is_loose and earlier:
                    hint += (
                        f" For what an earlier step makes, write {earlier[0]}.{name} or the like."
                    )
                raise UserError(
                    f"{owner}.fold_steps.{label}.{key} names {name}, which does not exist. {hint}"
                )
        if getattr(step.recipe(), "reshapes", False):
            seen = list(steps)[: index + 1]


def _fits(name: str, made: Sequence[tuple[str, str]], earlier: Sequence[str]) -> bool:
    is_a_steps = any(name == step or name.startswith(f"{step}.") for step in earlier)
    return is_a_steps or any(matches_column([name], *feature) for feature in made)


def _flat(names: Any) -> list[str]:
    if isinstance(names, list | tuple):
        return [name for part in names for name in _flat(part)]
    return [str(names)]

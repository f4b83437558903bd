"""What a sweep searches: the learner's search space, as the user's keys change it."""

import yaml

from foldstack.config.models import ModelSpec
from foldstack.config.sweep import Sweep
from foldstack.errors import UserError, suggest
from foldstack.learners.discovery import fill_defaults
from foldstack.learners.search_space import Space
from foldstack.system.installation import CONF


def resolve_space(name: str, spec: ModelSpec, sweep: Sweep, device: str = "cpu") -> Space:
    """Return the learner's space, less what the user's params fix, changed by `sweep.space`."""
    learner = fill_defaults(spec.recipe())
    names = learner.main_names()
    for given in sweep.space:
        if names and given not in names:
            hint = suggest(given, names)
            raise UserError(f"sweep.space: {name} has no parameter {given}. {hint}")

    fixed = {names.get(given, given) for given in _list_users_params(name, spec)}
    fixed.update(learner.cpu_only_params if device == "cuda" else ())
    space = {} if sweep.only else {n: d for n, d in learner.search_space.items() if n not in fixed}
    for given, dimension in sweep.space.items():
        main = names.get(given, given)
        if dimension is None:
            space.pop(main, None)
        else:
            group = dimension.group or getattr(learner.search_space.get(main), "group", None)
            space[main] = dimension.model_copy(update={"group": group})
    if not space:
        raise UserError(
            f"There is nothing to search for {name}. Give a range, such as "
            "sweep.space.NAME='{low: 1, high: 9}'."
        )
    return space


def _list_users_params(name: str, spec: ModelSpec) -> list[str]:
    """List the params that differ from the shipped model's, which only start a search."""
    file = CONF / "model" / f"{name}.yaml"
    shipped = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    params = spec.recipe.arguments.get("params") or {}
    return [n for n, value in params.items() if value != shipped.get("params", {}).get(n)]

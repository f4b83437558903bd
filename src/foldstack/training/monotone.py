"""Making a model keep the competition's monotone constraints."""

from collections.abc import Mapping
from dataclasses import replace

from foldstack.cache.recipe import Recipe
from foldstack.fold_steps.hiding import Hide, Restore
from foldstack.training.models import Model

CANNOT_KEEP = "it cannot keep a monotone constraint"


def constrain_model(model: Model, signs: Mapping[str, int]) -> Model | None:
    """Return the model under these constraints, where 1 is up, or None if it could break one."""
    if not signs:
        return model
    learner = model.create_learner()
    # A subclass may predict in another way, so each class must make the promise itself.
    params = learner.constrain(signs, model.task) if "constrain" in vars(type(learner)) else None
    if params is None and model.task.loss == "l1" and not model.task.is_pinball:
        # A booster keeps constraints under a squared error, and the stack mends its level.
        return constrain_model(replace(model, task=replace(model.task, loss="l2")), signs)
    reads_raw = any(getattr(recipe(), "reads_raw", False) for recipe in model.recipes)
    if params is None or reads_raw or model.task.margin in signs:
        return None
    arguments = model.learner.arguments
    arguments = arguments | {"params": (arguments.get("params") or {}) | params}
    hide, restore = (
        Recipe(f"{step.__module__}.{step.__name__}", {"columns": sorted(signs)})
        for step in (Hide, Restore)
    )
    steps = model.steps and {"hide monotone": hide, **model.steps, "monotone": restore}
    return replace(model, learner=replace(model.learner, arguments=arguments), steps=steps)

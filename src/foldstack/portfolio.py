"""The models that a run trains."""

from dataclasses import replace

from foldstack.errors import UserError
from foldstack.labels import Task
from foldstack.settings import Settings
from foldstack.training.models import Model


def configured_models(settings: Settings, task: Task) -> list[Model]:
    """Each model gets the competition's fold steps and its own; its null removes one."""
    if not settings.models:
        raise UserError("There is no model to train. Set preset or model.")
    models = []
    for name, spec in settings.models.items():
        if (spec.loss or spec.scale) and task.kind != "regression":
            raise UserError(f"The model {name} sets a loss or scale, which only regression has.")
        own_task = replace(task, loss=spec.loss or task.loss, scale=spec.scale or task.scale)
        steps = settings.competition.fold_steps | spec.fold_steps
        recipes = {label: step.recipe for label, step in steps.items() if step}
        models.append(Model(name, spec.recipe, own_task, recipes, settings.seed + spec.seed))
    return models

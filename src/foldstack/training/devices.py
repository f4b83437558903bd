"""Which models go to the GPU. Nothing falls back to the CPU unannounced."""

from collections.abc import Sequence

from foldstack.errors import UserError, format_names
from foldstack.learners.contract import Learner
from foldstack.learners.discovery import find_shipped_learners
from foldstack.training.models import Model
from foldstack.training.scheduler import Scheduler


def find_gpu_models(models: Sequence[Model], scheduler: Scheduler) -> set[str]:
    """Return the names of the models whose learner can use a GPU wherever units run."""
    learners = {model.learner.target: model.create_learner() for model in models}
    able = {name for name, each in learners.items() if all(scheduler.broadcast(each.finds_gpu))}
    if not able:
        others = [c.__name__ for c in find_shipped_learners() if c.finds_gpu != Learner.finds_gpu]
        raise UserError(
            f"device=cuda, but none of {format_names(model.name for model in models)} can use a "
            f"GPU here. These can, if built with CUDA: {format_names(others)}. Choose one, or set "
            "device=cpu."
        )
    return {model.name for model in models if model.learner.target in able}

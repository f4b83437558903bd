"""Which models go to the GPU. Nothing falls back to the CPU unannounced."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from foldstack.errors import UserError, listed
from foldstack.training.models import Model
from foldstack.training.scheduler import Scheduler


def on_gpu(models: Sequence[Model], scheduler: Scheduler) -> set[str]:
    """The models whose learner can use a GPU wherever units run."""
    learners = {model.learner.target: model.learner() for model in models}
    able = {
        target
        for target, learner in learners.items()
        if hasattr(learner, "finds_gpu") and all(scheduler.everywhere(partial(_ask, learner)))
    }
    if not able:
        raise UserError(
            f"device=cuda, but none of {listed(model.name for model in models)} can use a GPU "
            "here. XGBoost, CatBoost and the MLP can, and LightGBM if it was built with CUDA. "
            "Choose one of those, or set device=cpu."
        )
    return {model.name for model in models if model.learner.target in able}


def _ask(learner: Any) -> bool:
    return bool(learner.finds_gpu())

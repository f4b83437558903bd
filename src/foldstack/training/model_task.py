"""The loss and the scale that one model trains on."""

from dataclasses import replace

from foldstack.config.models import ModelSpec
from foldstack.core.labels import RELATIVE_LOSSES, Labels, Scale, Task
from foldstack.errors import UserError

# Quantiles survive a logarithm, so under absolute error a long tail can be tamed at no cost.
LONG_TAIL_SKEW = 2


def choose_task(name: str, spec: ModelSpec, labels: Labels) -> Task:
    """Return the competition's task, with the model's own loss, scale and margin if it has any."""
    task = _choose_loss_and_scale(name, spec, labels)
    if spec.margin and (task.predicts_probabilities or task.is_ranking):
        raise UserError(f"The model {name} has a margin, which needs a regression. Remove it.")
    return replace(task, margin=spec.margin)


def _choose_loss_and_scale(name: str, spec: ModelSpec, labels: Labels) -> Task:
    task = labels.task
    if task.kind != "regression" or task.is_ranking:
        return task
    if spec.scale == "log" and labels.y.min() < 0:
        raise UserError(
            f"The model {name} has scale=log, but some targets are negative. Remove it."
        )
    loss = spec.loss or task.loss
    if loss == "cross_entropy":
        if labels.y.min() < 0 or labels.y.max() > 1 or spec.scale not in (None, "metric", "plain"):
            raise UserError(
                f"The model {name} trains on cross-entropy, which needs targets within 0 and 1 on "
                "the plain scale. Set its loss to l2."
            )
        return replace(task, loss=loss).fit_range(labels.y)
    scale, quantile = _choose_scale(spec, labels), 0.5 if spec.loss else task.quantile
    task = replace(task, loss=loss, scale=scale, quantile=quantile)
    return task.fit_range(labels.y) if scale == "rank" and not task.percentiles else task


def _choose_scale(spec: ModelSpec, labels: Labels) -> Scale:
    task = labels.task
    if spec.scale:
        return task.scale if spec.scale == "metric" else spec.scale
    if spec.loss in RELATIVE_LOSSES:
        return "plain"
    is_long_tailed = labels.skew >= LONG_TAIL_SKEW and (task.offset, task.unit) == (0, 1)
    return "log" if is_long_tailed and (spec.loss or task.loss) in ("l1", "mape") else task.scale

"""The models that a run trains: those of its preset that suit the data and the time."""

import math
from collections.abc import Sequence
from dataclasses import replace

from foldstack.commands.command import Command
from foldstack.commands.settings import Settings
from foldstack.config.competition import Competition
from foldstack.config.models import ModelSpec, Property
from foldstack.core.labels import Labels, Task
from foldstack.errors import UserError
from foldstack.training.budget import VERSION_MARK, Budget, Candidate
from foldstack.training.costs import Costs
from foldstack.training.cross_validate import Training, cross_validate
from foldstack.training.devices import on_gpu
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions

# Medians survive a logarithm, so under absolute error a long tail can be tamed at no cost.
LONG_TAIL_SKEW = 2
MOST_HURRY_FOR_SIZE = 4


def candidates_for(settings: Settings, competition: Competition, labels: Labels) -> list[Candidate]:
    """Each model gets the competition's fold steps and its own; its null removes one."""
    takes_spares = settings.time_budget is not None or settings.thorough
    candidates = []
    for name, spec in settings.models.items():
        steps = competition.fold_steps | spec.fold_steps
        recipes = {label: step.recipe for label, step in steps.items() if step}
        sampling = [label for label, one in recipes.items() if hasattr(one(), "resample")]
        samplers = {label: recipes.pop(label) for label in sampling}
        task, seed = _task_of(name, spec, labels), settings.seed + spec.seed
        model = Model(name, spec.recipe, task, recipes, seed, spec.hurry, spec.rounds, samplers)
        if (takes_spares or not spec.spare) and _suits(spec, _of_labels(labels)):
            candidates.append(Candidate(model, spec.share))
    return candidates


def placed(candidates: list[Candidate], command: Command) -> list[Candidate]:
    """Each with the device that it will run on."""
    if command.settings.device == "cpu" or not candidates:
        return candidates
    able = on_gpu([one.model for one in candidates], command.workspace.scheduler)
    return [
        replace(one, model=replace(one.model, device="cuda")) if one.model.name in able else one
        for one in candidates
    ]


def _task_of(name: str, spec: ModelSpec, labels: Labels) -> Task:
    task = labels.task
    if task.kind != "regression" or task.ranks:
        return task
    if spec.scale == "log" and labels.y.min() < 0:
        raise UserError(
            f"The model {name} has scale=log, but some targets are negative. Remove it."
        )
    loss = spec.loss or task.loss
    is_tamed = loss == "l1" and labels.skew >= LONG_TAIL_SKEW and (task.offset, task.unit) == (0, 1)
    return replace(task, loss=loss, scale=spec.scale or ("log" if is_tamed else task.scale))


def train_portfolio(
    competition: Competition, data: Dataset, command: Command
) -> tuple[list[Predictions], list[str]]:
    """The models' predictions, and a note on each that could not be fitted."""
    settings, columns = command.settings, data.train.columns
    found: dict[Property, float] = {
        "width": len(columns),
        "cells": len(data.labels) * len(columns),
        "most_levels": max(column.levels for column in columns),
    }
    candidates = candidates_for(settings, competition, data.labels)
    suited = [one for one in candidates if _suits(settings.models[one.model.name], found)]
    if not suited:
        raise UserError("There is no model to train on this data. Set preset or model.")
    if settings.time_budget is None and not settings.thorough:
        suited = [_paced(one, settings.models[one.model.name], found["cells"]) for one in suited]
    suited = placed(suited, command)
    for device in dict.fromkeys(one.model.device for one in suited if settings.device != "cpu"):
        there = ", ".join(one.model.name for one in suited if one.model.device == device)
        command.terminal.say("Device", f"{device}: {there}")
    failures: dict[str, str] = {}
    if settings.time_budget is None:
        for candidate in suited:
            _warn_if_slow(Training(candidate.model, data, command.workspace), command)
        trained = cross_validate([one.model for one in suited], data, command.workspace, failures)
    else:
        budget = Budget(data, command.workspace, command.started, settings.time_budget, failures)
        trained = budget.spend(suited)
    notes = [f"The model {name} is left out: {reason}" for name, reason in failures.items()]
    if not trained:
        raise UserError(" ".join([*notes[:3], "No model is left. Choose another model."]))
    for note in notes:
        command.terminal.note(note)
    return trained, notes


def _paced(candidate: Candidate, spec: ModelSpec, cells: float) -> Candidate:
    """On a large table, a model that only adds variety is not worth its full time."""
    times = math.floor(2 * cells / (spec.hurry_beyond or math.inf)) / 2
    hurry = max(candidate.model.hurry, min(times, MOST_HURRY_FOR_SIZE))
    return replace(candidate, model=replace(candidate.model, hurry=hurry))


def _warn_if_slow(training: Training, command: Command) -> None:
    if training.is_fitted() or not hasattr(training.learner, "seconds"):
        return
    threads = min(command.workspace.scheduler.slots, len(training.splits))
    if (hours := Costs(threads).of_model(training) / threads / 3600) >= 1:
        command.terminal.note(
            f"The model {training.model.name} may take about {hours:,.0f} h on "
            f"{len(training.data.labels):,} rows. To avoid that, stop it with Ctrl-C and choose "
            "another model. A sampler's effect on the rows is not counted."
        )


def _of_labels(labels: Labels) -> dict[Property, float]:
    is_amount = labels.task.kind == "regression"
    return {
        "rows": len(labels),
        "classes": 0 if is_amount else len(labels.task.classes),
        "rarest_share": labels.rarest_share,
        "ranking": labels.task.ranks,
        "skew": labels.skew,
        "absolute_error": labels.task.loss == "l1",
    }


def _suits(spec: ModelSpec, found: dict[Property, float]) -> bool:
    return all(
        (least is None or found[name] >= least) and (most is None or found[name] <= most)
        for name, (least, most) in spec.when.items()
        if name in found
    )


def recorded_specs(models: Sequence[Model], settings: Settings) -> dict[str, ModelSpec]:
    """The configuration that gives exactly these models, with no condition and no clock."""
    specs = {}
    for model in models:
        name = (
            model.name if model.name in settings.models else model.name.rpartition(VERSION_MARK)[0]
        )
        choosing = {"when", "spare", "share", "hurry_beyond"}
        given = settings.models[name].model_dump(by_alias=True, exclude=choosing)
        specs[model.name] = ModelSpec.model_validate(
            given | {"hurry": model.hurry, "rounds": model.rounds}
        )
    return specs

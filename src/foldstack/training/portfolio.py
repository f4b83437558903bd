"""The models that a run trains: those of its preset that suit the data and the time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple

from foldstack.cache.recipe import Recipe
from foldstack.config.competition import Competition
from foldstack.config.models import ModelSpec, Property
from foldstack.core.labels import Labels
from foldstack.errors import UserError, format_names
from foldstack.learners.contract import Device, Learner, Shape
from foldstack.learners.discovery import find_shipped_learners
from foldstack.system.terminal import Terminal
from foldstack.training.budget import Budget
from foldstack.training.costs import Costs
from foldstack.training.cross_validate import Training, cross_validate
from foldstack.training.dry_run import dry_run_models
from foldstack.training.model_task import choose_task
from foldstack.training.models import Model
from foldstack.training.monotone import CANNOT_KEEP, constrain_model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Scheduler
from foldstack.training.seeds import average_seeds
from foldstack.training.variants import (
    VARIANT_MARK,
    VERSION_MARK,
    Candidate,
    find_parent,
    vary_spec,
)
from foldstack.training.workspace import Workspace

MAX_SPEEDUP_FOR_SIZE = 4
# These keys decide which models are trained, and not what any of them is.
CONDITIONS = {
    "when",
    "needs",
    "spare",
    "spare_beyond",
    "vary",
    "max_targets",
    "share",
    "hurry_beyond",
}


class Outcome(NamedTuple):
    """The models' predictions, why any failed, and whether more time would have bought nothing."""

    trained: list[Predictions]
    failures: dict[str, str]
    has_converged: bool


@dataclass(frozen=True)
class Portfolio:
    """The configured models, and the options that decide which of them are trained."""

    specs: Mapping[str, ModelSpec]
    seed: int
    time_budget: float | None
    thorough: bool
    device: Device
    seeds: int = 1
    keep_rows: bool = True

    @property
    def is_extended(self) -> bool:
        """Whether spare models are trained too, and none is sped up for the table's size."""
        return self.time_budget is not None or self.thorough

    def list_candidates(
        self, competition: Competition, labels: Labels, rows: int | None = None
    ) -> list[Candidate]:
        """List the models that suit these labels, each with the competition's fold steps too."""
        candidates = self._list_unconstrained(competition, labels, rows)
        constrained = (
            (c, constrain_model(c.model, competition.monotone_signs)) for c in candidates
        )
        return [replace(candidate, model=model) for candidate, model in constrained if model]

    def _list_unconstrained(
        self, competition: Competition, labels: Labels, rows: int | None
    ) -> list[Candidate]:
        properties = _describe(labels)
        properties["rows"] = rows or len(labels)
        properties["forecast"] = competition.has_forecast and not labels.task.predicts_probabilities
        candidates = [
            Candidate(self._define_model(name, spec, competition, labels), spec.share, spec.spare)
            for name, spec in self.specs.items()
            if _is_suited(spec, properties) and (self.is_extended or not spec.spare)
            if not spec.needs or find_spec(spec.needs)
        ]
        return [each for each in candidates if self.keep_rows or not each.model.keeps_rows]

    def reads_raw(self, competition: Competition, labels: Labels) -> bool:
        """Return whether any learner or fold step asks for the file's own columns."""
        recipes = (r for c in self.list_candidates(competition, labels) for r in c.model.recipes)
        return any(getattr(recipe(), "reads_raw", False) for recipe in recipes)

    def _define_model(
        self, name: str, spec: ModelSpec, competition: Competition, labels: Labels
    ) -> Model:
        steps = competition.fold_steps | spec.fold_steps
        recipes = {label: step.recipe for label, step in steps.items() if step}
        if not self.keep_rows:
            recipes = {label: _without_neighbours(recipe) for label, recipe in recipes.items()}
        sampling = [label for label, recipe in recipes.items() if hasattr(recipe(), "resample")]
        samplers = {label: recipes.pop(label) for label in sampling}
        task, seed = choose_task(name, spec, labels), self.seed + spec.seed
        model = Model(name, spec.recipe, task, recipes, seed, spec.hurry, spec.rounds, samplers)
        refit = spec.refit and competition.cv.refit is None
        return replace(model, seeds=spec.seeds or self.seeds, refit=refit)

    def _allow_variants(self, candidate: Candidate) -> Candidate:
        model = candidate.model
        spec = _with_params(self.specs[model.name], model)

        def vary(number: int) -> Model:
            varied, name = vary_spec(spec, number), f"{model.name}{VARIANT_MARK}{number}"
            return replace(model, name=name, learner=varied.recipe, seed=self.seed + varied.seed)

        return replace(candidate, vary=vary) if spec.vary else candidate

    def assign_devices(self, candidates: list[Candidate], scheduler: Scheduler) -> list[Candidate]:
        if self.device == "cpu" or not candidates:
            return candidates
        able = _find_gpu_models([candidate.model for candidate in candidates], scheduler)
        return [
            replace(c, model=replace(c.model, device="cuda")) if c.model.name in able else c
            for c in candidates
        ]

    def train(
        self,
        competition: Competition,
        data: Dataset,
        workspace: Workspace,
        terminal: Terminal,
        started: float,
    ) -> Outcome:
        failures: dict[str, str] = {}
        candidates = _pin_params(self._select(competition, data, failures), failures)
        candidates = self.assign_devices(candidates, workspace.scheduler)
        for device in dict.fromkeys(c.model.device for c in candidates if self.device != "cpu"):
            names = ", ".join(c.model.name for c in candidates if c.model.device == device)
            terminal.say("Device", f"{device}: {names}")
        models = [candidate.model for candidate in candidates]
        dry_run_models(models, data, workspace, self.time_budget and started + self.time_budget)
        has_converged = False
        if self.time_budget is None or not models:
            for model in models:
                _warn_if_slow(Training(model, data, workspace), terminal)
            trained = average_seeds(cross_validate(models, data, workspace, failures), workspace)
        else:
            candidates = list(map(self._allow_variants, candidates))
            budget = Budget(candidates, data, workspace, started, self.time_budget)
            trained, failures = budget.spend(), failures | budget.failures
            has_converged = budget.has_converged
        if not trained:
            notes = [f"The model {name} is left out: {why}" for name, why in failures.items()]
            raise UserError(" ".join([*notes[:3], "No model is left. Choose another model."]))
        return Outcome(trained, failures, has_converged)

    def record(self, models: Sequence[Model]) -> dict[str, ModelSpec]:
        """Return the configuration that gives exactly these models, whatever the clock says."""
        specs = {}
        for model in models:
            name = model.name if model.name in self.specs else model.name.rsplit(VERSION_MARK, 1)[0]
            spec = _with_params(self.specs[find_parent(name, self.specs)[0]], model)
            given = spec.model_dump(by_alias=True, exclude=CONDITIONS)
            chosen = {"hurry": model.hurry, "rounds": model.rounds, "seed": model.seed - self.seed}
            if model.seeds != (spec.seeds or self.seeds):
                chosen["seeds"] = model.seeds
            specs[model.name] = ModelSpec.model_validate(given | chosen)
        return specs

    def _select(
        self, competition: Competition, data: Dataset, failures: dict[str, str]
    ) -> list[Candidate]:
        width, levels = len(data.train.columns), max(c.levels for c in data.train.columns)
        cells = data.size * width
        matrix: dict[Property, float] = {"width": width, "cells": cells, "most_levels": levels}
        matrix["text"] = data.train.total_terms > 0
        candidates = self._list_unconstrained(competition, data.labels, data.size)
        suited = [c for c in candidates if _is_suited(self.specs[c.model.name], matrix)]
        shape = Shape(
            data.labels.task, data.size, width, balance=min(1, 2 * data.labels.rarest_share)
        )
        suited = [_spare_if_slow(c, self.specs[c.model.name], shape) for c in suited]
        models = [constrain_model(c.model, competition.monotone_signs) for c in suited]
        for candidate, model in zip(suited, models, strict=True):
            if model is None and (self.is_extended or not candidate.is_spare):
                failures[candidate.model.name] = CANNOT_KEEP
        suited = [replace(c, model=model) for c, model in zip(suited, models, strict=True) if model]
        if all(candidate.is_spare for candidate in suited):
            suited = [replace(candidate, is_spare=False) for candidate in suited]
        if not suited:
            why = f"{format_names(failures)} is left out, as {CANNOT_KEEP}. " if failures else ""
            raise UserError(f"{why}There is no model to train on this data. Set preset or model.")
        if self.is_extended:
            return suited
        return [
            _speed_up_for_size(c, self.specs[c.model.name], cells) for c in suited if not c.is_spare
        ]


def _without_neighbours(step: Recipe) -> Recipe:
    is_generated = step.target == "foldstack.fold_steps.generated.Generated"
    return replace(step, arguments=step.arguments | {"neighbours": False}) if is_generated else step


def _with_params(spec: ModelSpec, model: Model) -> ModelSpec:
    """Return the spec with the model's own parameters, which may have been drawn or pinned."""
    return ModelSpec.model_validate(spec.model_dump(by_alias=True) | model.learner.arguments)


def _pin_params(candidates: Sequence[Candidate], failures: dict[str, str]) -> list[Candidate]:
    """Add what identifies each learner's files, and leave out a model whose files are missing."""
    pinned = []
    for candidate in candidates:
        model = candidate.model
        try:
            if more := model.create_learner().pin_params(model.task):
                arguments = model.learner.arguments
                arguments = arguments | {"params": (arguments.get("params") or {}) | more}
                model = replace(model, learner=replace(model.learner, arguments=arguments))
            pinned.append(replace(candidate, model=model))
        except UserError as error:
            failures[model.name] = str(error)
    return pinned


def _find_gpu_models(models: Sequence[Model], scheduler: Scheduler) -> set[str]:
    """Name the models that can use a GPU wherever units run; the CPU is no silent fallback."""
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


def _spare_if_slow(candidate: Candidate, spec: ModelSpec, shape: Shape) -> Candidate:
    """Judge by estimates alone, so that neither the clock nor the cache changes the choice."""
    if spec.spare_beyond is None:
        return candidate
    parts = candidate.model.create_learner(), *(step() for step in candidate.model.steps.values())
    seconds = sum(part.seconds(shape) for part in parts if hasattr(part, "seconds"))
    return replace(candidate, is_spare=spec.spare or seconds > spec.spare_beyond)


def _speed_up_for_size(candidate: Candidate, spec: ModelSpec, cells: float) -> Candidate:
    """Speed a model up on a large table, where one that only adds variety is not worth its time."""
    times = math.floor(2 * cells / (spec.hurry_beyond or math.inf)) / 2
    hurry = max(candidate.model.hurry, min(times, MAX_SPEEDUP_FOR_SIZE))
    return replace(candidate, model=replace(candidate.model, hurry=hurry))


def _warn_if_slow(training: Training, terminal: Terminal) -> None:
    if training.is_fitted():
        return
    threads = min(training.workspace.scheduler.slots, len(training.splits))
    if (hours := Costs(threads).estimate_model(training) / threads / 3600) >= 1:
        terminal.note(
            f"The model {training.model.name} may take about {hours:,.0f} h on "
            f"{len(training.data.labels):,} rows. To avoid that, stop it with Ctrl-C and choose "
            "another model. A sampler's effect on the rows is not counted."
        )


def _describe(labels: Labels) -> dict[Property, float]:
    return {
        "classes": 0 if labels.task.kind == "regression" else len(labels.task.classes),
        "rarest_share": labels.rarest_share,
        "ranking": labels.task.is_ranking,
        "skew": labels.skew,
        "absolute_error": labels.task.has_absolute_loss,
        "percentage_error": labels.task.loss == "mape",
        "quantile": labels.task.quantile,
    }


def _is_suited(spec: ModelSpec, properties: dict[Property, float]) -> bool:
    return all(
        (low is None or properties[name] >= low) and (high is None or properties[name] <= high)
        for name, (low, high) in spec.when.items()
        if name in properties
    )

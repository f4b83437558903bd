"""Running a study's trials through the one fold loop, several at a time."""

import math
import shutil
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store
from foldstack.errors import UserError
from foldstack.learners import binned
from foldstack.sweeps.previews import preview
from foldstack.sweeps.search import SURVIVAL_SHARES, Search
from foldstack.sweeps.study import Params, Study, Trial
from foldstack.training.cross_validate import Training
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Phases, Unit
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Split
from foldstack.validation.scoring import Scorer
from foldstack.validation.thresholds import apply_thresholds, fit_thresholds

# The best trials keep their fold models, for the stack to choose among.
MAX_KEPT_TRIALS = 8
Report = Callable[[Trial], None]


def override_params(model: Model, params: Params) -> Model:
    arguments = model.learner.arguments
    merged = {"params": {**(arguments.get("params") or {}), **params}} if params else {}
    return replace(model, learner=Recipe(model.learner.target, arguments | merged))


class Trials:
    """A study's trials. No proposal and no pruning reads the last inner fold's scores."""

    def __init__(
        self, study: Study, search: Search, model: Model, data: Dataset, scorer: Scorer,
        workspace: Workspace,
    ) -> None:  # fmt: skip
        self.study, self.search, self.model = study, search, model
        # Test rows, the holdout and the refit wait for the winners.
        folds = replace(data.folds, holdout=None, predicting=data.folds.scored, on_all=None)
        self.data = replace(data, predicts_test=False, folds=folds)
        self.scorer = replace(scorer, folds=folds)
        scheduler = replace(workspace.scheduler, records_errors=True, watch=lambda *_: None)
        self.workspace = replace(workspace, scheduler=scheduler, keeps_bins=True)
        self.is_seen = np.ones(len(data.labels), dtype=bool)
        self.is_seen[self.scorer.inner_folds.scored[-1].valid] = False
        self.tried = [each.params for each in study.trials]
        self.ended: dict[int, Trial] = {}
        self.is_exhausted = False

    def run(self, report: Report, until: float = math.inf) -> None:
        """Run the trials, of which none but the first begins after the time `until`."""
        try:
            self.workspace.scheduler.run(self._plan_trials(report, until))
        finally:
            binned.forget()

    def locate_store(self, number: int) -> Store:
        """Give each trial a store to remove whole, but let the defaults share plain runs'."""
        models = self.workspace.models
        folder = models.entry("trials", self.study.file.name, number).path
        return Store(folder) if number else models

    def create_training(self, trial: Trial) -> Training:
        workspace = replace(self.workspace, models=self.locate_store(trial.number))
        return Training(override_params(self.model, trial.params), self.data, workspace)

    def _plan_trials(self, report: Report, until: float) -> Iterator[Phases | None]:
        for number in range(len(self.study.trials), self.search.sweep.trials):
            while len(self.study.trials) < self.search.count_prerequisites(number):
                yield None
            if number and time.time() > until:
                return
            known = self.study.trials[: self.search.count_prerequisites(number)]
            if (params := self.search.propose(number, known, self.tried)) is None:
                self.is_exhausted = True
                return
            self.tried.append(params)
            yield self._run_and_record(Trial(number, params, "failed"), known, report)

    def _run_and_record(self, trial: Trial, known: Sequence[Trial], report: Report) -> Phases:
        start = time.perf_counter()
        trial = yield from self._evaluate(trial, known)
        self.ended[trial.number] = replace(trial, seconds=round(time.perf_counter() - start, 2))
        while following := self.ended.pop(len(self.study.trials), None):
            self.study.add(following)
            self._remove_losers(following)
            report(following)

    def _evaluate(
        self, trial: Trial, known: Sequence[Trial]
    ) -> Generator[Sequence[Unit], None, Trial]:
        try:
            training = self.create_training(trial)
            training.check_room()
        except UserError as error:
            # A stored failure of the defaults, such as too little memory, would outlive its fix.
            if not trial.number:
                raise
            return replace(trial, reason=str(error))
        scores: list[float] = []
        # The early-stopping fits are needed anyway, so previews of their splits cost little.
        first = training.selection.splits.values() or self.data.folds.scored
        splits = [split for split in first if self.is_seen[split.valid].any()]
        for split in splits[: len(SURVIVAL_SHARES)]:
            if (predicted := (yield from preview(training, split))) is None:
                break
            if not np.isfinite(predicted).all():
                return replace(trial, reason="Its predictions are not finite.")
            # A fold that lacks a class has no score in any trial.
            if math.isfinite(score := self._score_preview(split, predicted)):
                scores.append(score)
                trial = replace(trial, previews=[*trial.previews, float(np.mean(scores))])
                if self.search.should_prune(trial.previews, known):
                    return replace(trial, state="pruned")
        if not training.errors:
            yield from training.plan_phases()
        if training.result is None:
            return replace(trial, reason=training.errors[0])
        rows = self.data.folds.covered
        if not np.isfinite(training.result.oof[rows]).all():
            return replace(trial, reason="Its predictions are not finite.")
        full = replace(self.scorer, store=training.workspace.models).scores(training.result)
        seen = self.is_seen[rows]
        labels = self.data.labels.take(rows[seen])
        score = self.scorer.metric.load_score_function()(labels, full.scored[seen])
        if full.oof is None or not math.isfinite(score):
            return replace(trial, reason=f"Its {self.scorer.metric.name} is not a number.")
        unseen = full.inner_folds[-1]
        return replace(trial, state="complete", oof=full.oof, seen=score, unseen=unseen)

    def _score_preview(self, split: Split, predicted: np.ndarray) -> float:
        seen, metric = self.is_seen[split.valid], self.scorer.metric
        labels, predicted = self.data.labels.take(split.valid[seen]), predicted[seen]
        if metric.reads == "labels":
            predicted = apply_thresholds(predicted, fit_thresholds(metric, labels, predicted))
        try:
            return metric.load_score_function()(labels, predicted)
        except (ValueError, ZeroDivisionError):
            return math.nan

    def _remove_losers(self, latest: Trial) -> None:
        displaced = self.study.rank_trials()[MAX_KEPT_TRIALS : MAX_KEPT_TRIALS + 1]
        for trial in [*displaced, latest] if latest.oof is None else displaced:
            if trial.number:
                shutil.rmtree(self.locate_store(trial.number).root, ignore_errors=True)

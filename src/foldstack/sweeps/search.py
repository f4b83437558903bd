"""Proposing the next trial's parameters, and deciding which trials to prune.

Both read only trials that are far enough back to have ended, however many run at once. So a sweep
tries the same points on any machine, and after it is interrupted.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler

from foldstack.config.sweep import Sweep
from foldstack.learners.search_space import Space
from foldstack.sweeps.study import (
    DIRECTIONS,
    Params,
    Trial,
    from_optuna,
    to_distribution,
    to_optuna,
)

STARTUP_TRIALS = 8
MAX_REDRAWS = 500
# After each of its first folds, a trial continues only if it is in this top share at that fold.
SURVIVAL_SHARES = (0.25, 0.34, 0.5)


@dataclass(frozen=True)
class Search:
    sweep: Sweep
    space: Space
    sign: int

    def count_prerequisites(self, number: int) -> int:
        """Count the trials that must end before this one is proposed. All wait for the first."""
        lagging = min(number, max(1, number + 1 - self.sweep.parallel))
        is_greedy = self.sweep.method == "greedy"
        return max(lagging, self._find_stage(number)[0]) if is_greedy else lagging

    def propose(self, number: int, known: Sequence[Trial], tried: list[Params]) -> Params | None:
        """Return a trial's parameters, starting with the defaults, or None if all are tried."""
        if number == 0:
            return {}
        seed = int(np.random.SeedSequence([self.sweep.seed, number]).generate_state(1)[0])
        fixed, free = self._split_space(number, known)
        draws: list[tuple[BaseSampler, Space, int]] = [(RandomSampler(seed), free, MAX_REDRAWS)]
        if self.sweep.method == "bayes":
            draws.insert(0, (_make_tpe(seed), free, 1))
        if free != self.space:
            draws.append((RandomSampler(seed), self.space, MAX_REDRAWS))
        for sampler, space, attempts in draws:
            study = self._make_study(sampler, known if isinstance(sampler, TPESampler) else [])
            distributions = {name: to_distribution(each) for name, each in space.items()}
            for _ in range(attempts):
                params = fixed | from_optuna(study.ask(distributions).params, space)
                if params not in tried:
                    return params
        return None

    def should_prune(self, previews: Sequence[float], known: Sequence[Trial]) -> bool:
        fold = len(previews) - 1
        others = [trial.previews[fold] for trial in known if len(trial.previews) > fold]
        better = sum(self.sign * other > self.sign * previews[-1] for other in others)
        survivors = max(1, math.floor(SURVIVAL_SHARES[fold] * len(others)))
        return self.sweep.prune and better >= survivors

    def _make_study(self, sampler: BaseSampler, known: Sequence[Trial]) -> optuna.Study:
        study = optuna.create_study(sampler=sampler, direction=DIRECTIONS[self.sign])
        # The defaults depend on the data, so they are not a point in the space.
        study.add_trials(to_optuna(t, self.space, t.seen) for t in known if t.params)
        return study

    def _find_stage(self, number: int) -> tuple[int, Space]:
        """Return a greedy stage's first trial and its parameters. Stages have equal lengths."""
        by_group: dict[str, Space] = {}
        for name, dimension in self.space.items():
            by_group.setdefault(dimension.group or name, {})[name] = dimension
        groups, searching = list(by_group.values()), max(self.sweep.trials - 1, 1)
        index = max(number - 1, 0) * len(groups) // searching
        return min(number, 1 + math.ceil(index * searching / len(groups))), groups[index]

    def _split_space(self, number: int, known: Sequence[Trial]) -> tuple[Params, Space]:
        """Return the parameters that stay fixed, and the part of the space to draw from."""
        if self.sweep.method != "greedy":
            return {}, self.space
        first, group = self._find_stage(number)
        earlier = [trial for trial in known[:first] if trial.seen is not None]
        best = max(earlier, key=lambda trial: self.sign * (trial.seen or 0), default=None)
        return best.params if best else {}, group


def _make_tpe(seed: int) -> TPESampler:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=True)

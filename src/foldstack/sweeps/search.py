"""Which parameters to try next, and which trials to stop.

Both depend only on trials far enough back to have ended, however many run at once. So a sweep
tries the same points on any machine, and after a kill.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler

from foldstack.config.sweep import Sweep
from foldstack.sweeps.spaces import Space
from foldstack.sweeps.study import Params, Trial, distribution, from_optuna, to_optuna

RANDOM_FIRST = 8
MOST_REDRAWS = 500
# After each of its first folds, a trial goes on only if it is in this best share of those there.
SURVIVING = (0.25, 0.34, 0.5)


@dataclass(frozen=True)
class Search:
    sweep: Sweep
    space: Space
    sign: int

    def known_before(self, number: int) -> int:
        """How many trials must have ended before this one is proposed. All wait for the first."""
        lagging = min(number, max(1, number + 1 - self.sweep.parallel))
        return max(lagging, self._stage(number)[0]) if self.sweep.method == "greedy" else lagging

    def propose(
        self, number: int, known: Sequence[Trial], tried: Sequence[Params]
    ) -> Params | None:
        """First the defaults. None if no new point is left."""
        if number == 0:
            return {}
        seed = int(np.random.SeedSequence([self.sweep.seed, number]).generate_state(1)[0])
        base, part = self._greedy_step(number, known)
        draws: list[tuple[BaseSampler, Space, int]] = [(RandomSampler(seed), part, MOST_REDRAWS)]
        if self.sweep.method == "bayes":
            draws.insert(0, (_tpe(seed), part, 1))
        if part != self.space:
            draws.append((RandomSampler(seed), self.space, MOST_REDRAWS))
        for sampler, space, attempts in draws:
            study = self._study(sampler, known if isinstance(sampler, TPESampler) else [])
            distributions = {name: distribution(one) for name, one in space.items()}
            for _ in range(attempts):
                if (
                    params := base | from_optuna(study.ask(distributions).params, space)
                ) not in tried:
                    return params
        return None

    def prunes(self, previews: Sequence[float], known: Sequence[Trial]) -> bool:
        fold = len(previews) - 1
        others = [one.previews[fold] for one in known if len(one.previews) > fold]
        better = sum(self.sign * other > self.sign * previews[-1] for other in others)
        return self.sweep.prune and better >= max(1, math.floor(SURVIVING[fold] * len(others)))

    def _study(self, sampler: BaseSampler, known: Sequence[Trial]) -> optuna.Study:
        study = optuna.create_study(
            sampler=sampler, direction="maximize" if self.sign > 0 else "minimize"
        )
        # The defaults depend on the data, so they are no point in the space.
        study.add_trials(to_optuna(one, self.space, one.seen) for one in known if one.params)
        return study

    def _groups(self) -> list[Space]:
        groups: dict[str, Space] = {}
        for name, dimension in self.space.items():
            groups.setdefault(dimension.group or name, {})[name] = dimension
        return list(groups.values())

    def _stage(self, number: int) -> tuple[int, Space]:
        """The groups share the trials evenly. This trial's group, and the number of its first."""
        groups, searching = self._groups(), max(self.sweep.trials - 1, 1)
        index = max(number - 1, 0) * len(groups) // searching
        return min(number, 1 + math.ceil(index * searching / len(groups))), groups[index]

    def _greedy_step(self, number: int, known: Sequence[Trial]) -> tuple[Params, Space]:
        """The parameters that stay, and the part of the space that is drawn."""
        if self.sweep.method != "greedy":
            return {}, self.space
        first, group = self._stage(number)
        earlier = [one for one in known[:first] if one.seen is not None]
        best = max(earlier, key=lambda one: self.sign * (one.seen or 0), default=None)
        return best.params if best else {}, group


def _tpe(seed: int) -> TPESampler:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return TPESampler(seed=seed, n_startup_trials=RANDOM_FIRST, multivariate=True)

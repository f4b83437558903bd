"""Choosing a card's cut-off, and validating it on rows whose outcomes did not choose it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldstack.binning.options import Cutoff
from foldstack.binning.sample import Outcomes
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.scorecard.card import Scale
from foldstack.scorecard.cutoffs import CutoffFigures, choose_cutoff, measure_cutoffs
from foldstack.scorecard.performance import Sample
from foldstack.validation.scoring import Predicted


@dataclass(frozen=True)
class CutoffChooser:
    """With no `rule`, the cut-off is the run's threshold, if it has one.

    `own` are the final card's scores of the rows that it was fitted on.
    """

    rule: Cutoff
    scale: Scale
    data: CompetitionData
    own: Sample
    oof_scores: np.ndarray
    predicted: Predicted

    @cached_property
    def final(self) -> float | None:
        scorer = self.data.scorer
        if self.rule.bad_rate:
            return self._choose(self.data.folds.covered)
        if self.rule.to_plain():
            return choose_cutoff(self.rule, self.scale, self.own.scores, self.own.outcomes)
        if scorer.threshold.rules:
            return self.scale.to_lowest_score(scorer.decisions(self.predicted)["at"])
        thresholds = scorer.scores(self.predicted).thresholds
        return self.scale.to_lowest_score(thresholds[0]) if thresholds else None

    def validate(self, sample: Sample, rows: np.ndarray) -> CutoffFigures | None:
        """Measure what the rule does to these rows, when the other validated rows apply it."""
        others = np.setdiff1d(self.data.folds.covered, rows)
        return self._measure(sample.scores - self._choose_apart(others), sample.outcomes)

    def validate_folds(self) -> CutoffFigures | None:
        margins = np.full(len(self.oof_scores), np.nan)
        for split in self.data.scorer.inner_folds.scored:
            margins[split.valid] = self.oof_scores[split.valid] - self._choose_apart(split.train)
        rows = np.flatnonzero(~np.isnan(margins))
        return self._measure(margins[rows], Outcomes.of(self.data.labels.take(rows)))

    def _measure(self, margins: np.ndarray, outcomes: Outcomes) -> CutoffFigures | None:
        if self.final is None or not len(margins) or np.isnan(margins).any():
            return None
        return measure_cutoffs(margins, outcomes, [0])[0] | {"points": self.final}

    def _choose_apart(self, rows: np.ndarray) -> float:
        """Return the cut-off that these rows' outcomes give, or NaN if they cannot give one."""
        is_given = self.rule.to_plain() or self.data.scorer.threshold.at
        if self.final is None or (is_given and not self.rule.bad_rate):
            return np.nan if self.final is None else self.final
        with suppress(UserError):
            if len(np.unique(self.data.labels.y[rows])) == 2:
                return self._choose(rows)
        return np.nan

    def _choose(self, rows: np.ndarray) -> float:
        labels = self.data.labels.take(rows)
        cutoff = choose_cutoff(self.rule, self.scale, self.oof_scores[rows], Outcomes.of(labels))
        if cutoff is not None:
            return cutoff
        (threshold,) = self.data.scorer.fit_thresholds(labels, self.predicted.oof[rows])
        return self.scale.to_lowest_score(threshold)

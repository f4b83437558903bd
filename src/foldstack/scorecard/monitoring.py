"""A later sample beside a card's development, for monitoring.html."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldstack.binning.bins import format_number
from foldstack.reports.rendering import format_percent, render
from foldstack.runs.folders import RunFolder
from foldstack.scorecard import tables
from foldstack.scorecard.performance import SAMPLES, Sample, SampleFigures
from foldstack.scorecard.scored_rows import ScoredRows
from foldstack.scorecard.stability import (
    KnownOutcomes,
    PeriodFigures,
    count_development,
    describe_decay,
    describe_shifts,
)

NEW, WHERE = "the new rows", "on the new rows"


@dataclass(frozen=True)
class Monitoring:
    """The rows of `file`, as the card of the run `trained` scored them."""

    scored: ScoredRows
    known: KnownOutcomes | None
    trained: RunFolder
    file: str

    @cached_property
    def periods(self) -> list[PeriodFigures]:
        return self.scored.measure_stability(NEW, self.known)

    @cached_property
    def results(self) -> SampleFigures | None:
        if self.known is None:
            return None
        saved, scores = self.scored.saved, self._scores[self.known.rows]
        sample = Sample(scores, saved.card.scale.to_probability(scores), self.known.outcomes)
        return sample.measure(saved.bands, saved.cutoff, count_development(saved.card).sum())

    @property
    def figures(self) -> dict[str, Any]:
        results = {"new_results": self.results} if self.results else {}
        return {"new_rows": self.periods, **results, "alarms": self.alarms}

    @cached_property
    def alarms(self) -> list[str]:
        alarms = list(describe_shifts(self.periods))
        if self.results:
            alarms += describe_decay(
                self.results, next(iter(self._development.values()), None), WHERE
            )
        return alarms

    def render(self) -> str:
        saved, results, development = self.scored.saved, self.results, self._development
        samples = {**({"new rows": results} if results else {}), **development}
        shares = [self._compare_bins(at) for at in range(len(saved.card.characteristics))]
        by_band = np.bincount(saved.bands.locate(self._scores), minlength=len(saved.bands.rows))
        bands = {"development": np.array(saved.bands.rows), "new rows": by_band}
        return render(
            "scorecard/monitoring.html",
            demo=self.trained.scores["demo"],
            monitoring=self,
            saved=saved,
            tables=tables,
            results=results,
            samples=samples,
            approval=None if saved.cutoff is None else np.mean(self._scores >= saved.cutoff),
            unseen=list(self.scored.describe_unseen()),
            band_shares={name: rows / rows.sum() for name, rows in bands.items()},
            bins=dict(zip(saved.card.names, shares, strict=True)),
            where=WHERE,
            points=format_number,
        )

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.scored.saved.card.score(self.scored.positions)

    @cached_property
    def _development(self) -> dict[str, SampleFigures]:
        """The card's validation samples, the leading one first. An exported card has none."""
        stored = self.trained.scores["scorecard"]
        # Before format 4, the OOF rows' bands lay apart, and a holdout had none.
        stored = stored | ({"oof": {"bands": stored["bands"]} | stored["oof"]} if stored else {})
        found = {f"development, {where}": stored.get(name) for name, where in SAMPLES.items()}
        if stored.get("holdout") == stored.get("out_of_time"):
            del found[f"development, {SAMPLES['holdout']}"]
        return {name: sample for name, sample in found.items() if sample}

    def _compare_bins(self, index: int) -> list[tables.Row]:
        feature, bins = self.scored.saved.card.characteristics[index], self.scored.positions[index]
        size, known = len(feature.bins), self.known
        before, now = feature.column("rows"), np.bincount(bins, minlength=size)
        counts = known.outcomes.counts(bins[known.rows], size) if known else np.zeros((size, 2))
        change = (now / now.sum() - before / before.sum()) * feature.column("points")
        return [
            {
                "bin": bin_.label,
                "points": format_number(bin_.points),
                "share in development": format_percent(bin_.rows / before.sum()),
                "share now": format_percent(rows / now.sum()),
                "effect on the mean score": f"{moved:+z.2f}",
                "bad rate in development": tables.format_share(bin_.bad_rate),
                **({"bad rate now": format_percent(bads / (goods + bads))} if goods + bads else {}),
            }
            for bin_, rows, moved, (goods, bads) in zip(
                feature.bins, now, change, counts, strict=True
            )
            if bin_.rows or rows
        ]

"""Each period beside development: the PSI of its scores and features, and its bad rate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import TypedDict

import numpy as np

from foldstack.binning.sample import Outcomes
from foldstack.binning.stability import FALSE_ALARMS, Shift, compare_counts
from foldstack.features.findings import LARGE_SHIFT, SOME_SHIFT
from foldstack.scorecard.card import Card
from foldstack.scorecard.performance import Bands, SampleFigures

# A bad rate within this factor of another is no cause for alarm, however certain the gap.
SIMILAR_RATES = 1.2
# A fall of this many 95% margins happens by chance once in 200 times.
MARGINS_OF_A_FALL = 1.31
SCORE = "The score"


class PeriodFigures(TypedDict):
    """A period, with the PSI of its scores and of each of the card's features.

    `shifts` has the fields of a Shift for the score, and then for each feature. `bad_rate_p` is
    the p-value of the bad rate against development's, which is `usual_rate`.
    """

    period: str
    rows: int
    bad_rate: float | None
    expected_rate: float
    usual_rate: float
    bad_rate_p: float
    mean_score: float
    psi: float
    features: dict[str, float]
    shifts: list[dict[str, float]]


@dataclass(frozen=True)
class KnownOutcomes:
    """The outcomes of those `rows` that have one."""

    rows: np.ndarray
    outcomes: Outcomes

    def expand(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return every row's class, or 2 if that is unknown, and its weight."""
        classes, weight = np.full(count, 2), np.ones(count)
        classes[self.rows] = self.outcomes.bad
        weight[self.rows] = 1 if self.outcomes.weight is None else self.outcomes.weight
        return classes, weight


def count_development(card: Card) -> np.ndarray:
    """Return the goods and bads that the card was fitted on."""
    return np.array([card.characteristics[0].column(name).sum() for name in ("goods", "bads")])


def measure_periods(
    card: Card,
    bands: Bands,
    positions: np.ndarray,
    periods: Mapping[str, np.ndarray],
    known: KnownOutcomes | None = None,
    fitted: np.ndarray | None = None,
) -> list[PeriodFigures]:
    """Compare each period with development, on the card's own bins and bands.

    `fitted` are those of these rows that the card was fitted on.
    """
    scores, none = card.score(positions), np.empty(0, int)
    classes, weights = (known or KnownOutcomes(none, Outcomes(none))).expand(len(scores))
    is_fitted = np.zeros(len(scores), bool)
    is_fitted[none if fitted is None else fitted] = True
    references = [np.array(bands.rows), *(each.column("rows") for each in card.characteristics)]
    bins, development = [bands.locate(scores), *positions], count_development(card)
    efficiency = known.outcomes.efficiency if known else 1.0
    # The card's counts are of weights with a mean of 1 over the rows that it was fitted on.
    weights = weights / (weights[is_fitted].mean() if is_fitted.any() else 1)

    def measure(period: str, rows: np.ndarray) -> PeriodFigures:
        weight, is_part = weights[rows], bool(is_fitted[rows].all())

        def compare(reference: np.ndarray, codes: np.ndarray) -> Shift:
            counts = np.bincount(codes[rows], weight, len(reference))[: len(reference)]
            return compare_counts(reference * efficiency, counts * efficiency, is_part)

        shifts = list(map(compare, references, bins))
        goods, bads, _ = np.bincount(classes[rows], weight, 3)
        return {
            "period": period,
            "rows": len(rows),
            "bad_rate": bads / (goods + bads) if goods + bads else None,
            "expected_rate": np.average(card.scale.to_probability(scores[rows]), weights=weight),
            "usual_rate": development[1] / development.sum(),
            "bad_rate_p": compare(development, classes).p_value if goods + bads else 1,
            "mean_score": np.average(scores[rows], weights=weight),
            "psi": shifts[0].psi,
            "features": dict(zip(card.names, (shift.psi for shift in shifts[1:]), strict=True)),
            "shifts": list(map(asdict, shifts)),
        }

    return [measure(period, rows) for period, rows in periods.items() if weights[rows].any()]


def find_shifted(periods: Sequence[PeriodFigures]) -> np.ndarray:
    """Return, as periods by the score and the features, which shifts are both notable and real.

    The tests share one allowance for false alarms, so that more periods do not bring more of them.
    """
    shifts = [[Shift(**shift) for shift in period["shifts"]] for period in periods]
    tests = sum(map(len, shifts))
    return np.array([[s.psi > SOME_SHIFT and s.is_significant(tests) for s in r] for r in shifts])


def describe_shifts(periods: Sequence[PeriodFigures]) -> Iterator[str]:
    """Yield a sentence for the bad rate, the score and each feature, if it has shifted."""
    if not periods:
        return
    usual, names = periods[0]["usual_rate"], [SCORE, *periods[0]["features"]]
    rates = [
        (abs(rate - usual), rate, each["period"])
        for each in periods
        if (rate := each["bad_rate"]) is not None and not _are_similar(rate, usual)
        if each["bad_rate_p"] * len(periods) < FALSE_ALARMS
    ]
    if rates:
        _, rate, period = max(rates)
        more = f", and differs in {len(rates) - 1} more" if rates[1:] else ""
        change = f"from {usual:.1%} in development to {rate:.1%} in {period}"
        yield f"The bad rate has shifted, {change}{more}."
    for index, is_shifted in enumerate(find_shifted(periods).T):
        shifted = list(compress(periods, is_shifted))
        if values := [(each["shifts"][index]["psi"], each["period"]) for each in shifted]:
            (value, period), name = max(values), names[index]
            more = f", and over {SOME_SHIFT} in {len(values) - 1} more" if values[1:] else ""
            degree = "large" if value > LARGE_SHIFT else "moderate"
            yield f"{name} has a {degree} shift: its PSI is {value:.2f} in {period}{more}."


def describe_decay(
    sample: SampleFigures, before: SampleFigures | None, where: str
) -> Iterator[str]:
    """Yield a sentence if the sample is miscalibrated, and one if it ranks worse than `before`."""
    rate, expected = sample["bad_rate"], sample["expected_rate"]
    if sample["calibration_p"] < FALSE_ALARMS and not _are_similar(rate, expected):
        yield (
            f"The card {'under' if rate > expected else 'over'}states the risk {where}: it "
            f"predicts a bad rate of {expected:.1%}, and {rate:.1%} were bad."
        )
    if sample["gini"] is not None and before and before["gini"] is not None:
        # Cards from before format 4 recorded no margin.
        margin = np.hypot(sample["gini_margin"] or 0, before.get("gini_margin") or 0)
        if before["gini"] - sample["gini"] > MARGINS_OF_A_FALL * margin:
            yield (
                f"The card ranks worse {where}: its Gini falls from {before['gini']:.3f} to "
                f"{sample['gini']:.3f}, which is more than chance explains."
            )


def _are_similar(first: float, second: float) -> bool:
    return max(first, second) <= SIMILAR_RATES * min(first, second)

"""Showing a card in scorecard.html and in the terminal."""

from collections import Counter

import numpy as np

from foldstack.binning.bins import Characteristic, format_number
from foldstack.binning.fitting import MIN_ROWS, SMOOTHING, compute_min_rows
from foldstack.binning.options import Options
from foldstack.binning.sample import Outcomes
from foldstack.data.loading import CompetitionData
from foldstack.errors import format_names
from foldstack.features.findings import LARGE_SHIFT
from foldstack.reports import charts
from foldstack.reports.rendering import render
from foldstack.runs.scores import RunScores
from foldstack.scorecard.card import MIN_REFERENCE_SHARE
from foldstack.scorecard.development import DevelopedCard
from foldstack.scorecard.monitoring import PeriodFigures, describe_shifts
from foldstack.system.terminal import Terminal
from foldstack.validation.metrics import MIN_SHARE

DROP_CAUSES = {
    "iv": "for a low IV",
    "correlation": "for their correlation with stronger ones",
    "sign": "for a coefficient of the wrong sign",
    "gain": "for a low Wald chi-square",
    "limit": "to stay within scorecard.max_features",
}
METHODS = {
    "one_turn": "maximum likelihood, with a bad rate that is monotone or has one peak or valley",
    "monotone": "maximum likelihood, with a monotone bad rate",
    "tree": "an entropy tree",
    "chi_merge": "chi-merge",
    "equal_frequency": "equal frequency",
    "equal_width": "equal width",
}
EXAMPLE_APPROVAL = 0.8
MAX_DROPPED_SHOWN, SCORE_BARS = 300, 30


def print_card(developed: DevelopedCard, terminal: Terminal) -> None:
    header = ["code", "feature", "IV", "bins", "points"]
    terminal.table(header, [[row[name] for name in header] for row in _list_features(developed)])
    terminal.say("Card", _describe_discrimination(developed))
    for note in [*_describe_shifts(developed), *_list_warnings(developed)]:
        terminal.note(note)


def render_card(
    developed: DevelopedCard, scores: RunScores, data: CompetitionData, options: Options
) -> str:
    card, figures, labels = developed.saved.card, developed.figures, data.labels
    oof = developed.oof_scores[data.folds.covered]
    # The step is a whole number, so that every bar spans the same number of whole scores.
    step = np.ceil((np.ptp(oof) + 1) / SCORE_BARS)
    edges = np.floor(oof.min()) + step * np.arange(SCORE_BARS + 2)
    counts = Outcomes.of(labels.take(data.folds.covered)).count_between(oof, edges[1:-1])
    shares = dict(zip(("good", "bad"), (counts / np.maximum(counts.sum(axis=0), 1)).T, strict=True))
    causes = Counter(feature.cause for feature in card.dropped)
    spans = {feature.name: np.ptp(feature.column("points")) for feature in card.characteristics}
    widest = sorted(spans, key=lambda name: -spans[name])[:3]
    features = _list_features(developed)
    turning = [f["feature"] for f in features if f["risk trend"] in ("peak", "valley", "uneven")]
    cutoffs = sorted(figures["bands"][:-1], key=lambda b: abs(b["accepted"] - EXAMPLE_APPROVAL))
    return render(
        "scorecard/scorecard.html",
        demo=scores["demo"],
        scores=scores,
        data=data,
        options=options,
        saved=developed.saved,
        figures=figures,
        bad_rate=np.average(labels.y, weights=labels.weight),
        discrimination=_describe_discrimination(developed),
        cutoff=cutoffs[0] if cutoffs else None,
        widest=format_names(f"{name} ({spans[name]:g} points)" for name in widest),
        causes=format_names(f"{causes[c]:,} {why}" for c, why in DROP_CAUSES.items() if causes[c]),
        turning=format_names(turning),
        shifts=_describe_shifts(developed),
        warnings=_list_warnings(developed),
        features=features,
        edges=edges,
        shares=shares,
        cumulative={name: (edges[1:], values.cumsum()) for name, values in shares.items()},
        dropped=card.dropped[:MAX_DROPPED_SHOWN],
        method=METHODS[options.method],
        min_rows={"bin": compute_min_rows(options, len(labels)), "woe": MIN_ROWS},
        min_share={"psi": MIN_SHARE, "reasons": MIN_REFERENCE_SHARE},
        smoothing=SMOOTHING,
        psi_chart=_draw_psi([*figures["periods"], *figures["new_rows"]]),
        points=format_number,
    )


def _list_features(developed: DevelopedCard) -> list[dict[str, str]]:
    selections = Counter(name for card in developed.fold_cards for name in card.names)
    derived = developed.train.inputs.derived
    return [
        {
            "code": code,
            "feature": feature.name,
            "bins": str(np.count_nonzero(feature.column("rows"))),
            "points": " to ".join(map(format_number, np.sort(feature.column("points"))[[0, -1]])),
            "IV": f"{feature.iv:.3f}",
            "coefficient": f"{feature.coefficient:.3f}",
            "risk trend": _describe_trend(feature),
            "source": derived.get(feature.name, "your file"),
            "selected in folds": f"{selections[feature.name]} of {len(developed.fold_cards)}",
        }
        for code, feature in developed.saved.card.by_reason_code.items()
    ]


def _describe_shifts(developed: DevelopedCard) -> list[str]:
    saved, figures = developed.saved, developed.figures
    return [*describe_shifts(saved.card, saved.bands, [*figures["periods"], *figures["new_rows"]])]


def _list_warnings(developed: DevelopedCard) -> list[str]:
    warnings = list(developed.test.describe_unseen()) if developed.test else []
    if developed.figures["bands"][-1]["accepted_bad_rate"] > 0.5:
        warnings.append(
            "Most rows are of the positive class, which the card treats as bad. If it is the good "
            "one, set positive to the other class."
        )
    if derived := developed.train.inputs.derived:
        warnings.append(
            f"{len(derived)} of the card's features are derived, so its SQL reads the table in "
            "scorecard_inputs.parquet. For your file's own columns, set scorecard.derived=false."
        )
    return warnings


def _describe_discrimination(developed: DevelopedCard) -> str:
    oof, training = developed.figures["oof"], developed.figures["training"]
    if oof["gini"] is None:
        return "The validation rows have one class only, so there is no Gini or KS."
    return (
        f"Out of fold, Gini is {oof['gini']:.3f} and KS {oof['ks']:.3f}. "
        f"In sample, the final card's Gini is {training['gini']:.3f}."
    )


def _draw_psi(periods: list[PeriodFigures]) -> str:
    if not periods:
        return ""
    if len(periods) == 1:
        return charts.bars(periods[0]["features"], title="PSI by feature", form="{:.3f}")
    values = np.array([list(period["features"].values()) for period in periods]).T
    axes = list(periods[0]["features"]), [period["period"] for period in periods]
    return charts.heat_map(values, *axes, title="PSI by feature", shades=-values / LARGE_SHIFT)


def _describe_trend(feature: Characteristic) -> str:
    """Say how the risk moves as the value rises."""
    rises = np.diff([bin_.woe for bin_ in feature.bins if bin_.kind == "range" and bin_.rows]) < 0
    turns = np.count_nonzero(rises[1:] != rises[:-1])
    if len(rises) == 0 or turns > 1:
        return "uneven" if turns else ""
    return (("falls", "rises"), ("valley", "peak"))[turns][int(rises[0])]

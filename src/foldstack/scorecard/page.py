"""Showing a card in scorecard.html and in the terminal."""

from collections import Counter

import numpy as np
from markupsafe import Markup

from foldstack.binning.bins import Characteristic, format_number
from foldstack.binning.fitting import MIN_ROWS, SMALL_BIN_ROWS, choose_limits
from foldstack.binning.merging import SMOOTHING
from foldstack.binning.options import Options
from foldstack.binning.sample import Outcomes
from foldstack.data.loading import CompetitionData
from foldstack.errors import format_names
from foldstack.reports import charts
from foldstack.reports.rendering import render
from foldstack.runs.scores import RunScores
from foldstack.scorecard import tables
from foldstack.scorecard.cutoffs import measure_cutoffs
from foldstack.scorecard.development import DevelopedCard
from foldstack.scorecard.performance import SAMPLES
from foldstack.scorecard.reasons import MIN_REFERENCE_SHARE
from foldstack.scorecard.stability import PeriodFigures, describe_decay, describe_shifts
from foldstack.system.terminal import Terminal
from foldstack.validation.metrics import MIN_SHARE

DROP_CAUSES = {
    "iv": "for a low IV",
    "correlation": "for their correlation with stronger ones",
    "sign": "for a coefficient of the wrong sign",
    "gain": "for a low Wald chi-square",
    "limit": "to stay within scorecard.max_features",
    "psi": "for a high PSI",
    "fragment": "as fragments of a text or code",
    "calendar": "as parts of a date",
    "time": "for only tracking time",
}
METHODS = {
    "one_turn": "maximum likelihood, with a bad rate that is monotone or has one peak or valley",
    "monotone": "maximum likelihood, with a monotone bad rate",
    "tree": "an entropy tree",
    "chi_merge": "chi-merge",
    "equal_frequency": "equal frequency",
    "equal_width": "equal width",
}
APPROVAL_RATES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
# A sample that was balanced on purpose has about half bads, and a loan book far fewer.
LIKELY_REVERSED = 0.55
MAX_DROPPED_SHOWN, SCORE_BARS = 300, 30
# Neighbouring periods are pooled, so that a bin's bad rate in each is more than noise.
MAX_SPANS, MIN_BADS_PER_SPAN, MIN_ROWS_SHOWN = 8, 100, 20


def print_card(developed: DevelopedCard, terminal: Terminal) -> None:
    header = ["code", "feature", "IV", "bins", "points"]
    terminal.table(header, [[row[name] for name in header] for row in _list_features(developed)])
    terminal.say("Card", " ".join(_describe_results(developed)))
    if cutoff := _describe_cutoff(developed):
        terminal.say("Cut-off", cutoff)
    for note in [*list_alarms(developed), *_list_warnings(developed)]:
        terminal.note(note)


def list_alarms(developed: DevelopedCard) -> list[str]:
    """Return a sentence for each shift, and for each way in which the card fails out of time."""
    figures, alarms = developed.figures, list(describe_shifts(_list_periods(developed)))
    if later := figures.get("out_of_time"):
        # Together, the latest periods may show a shift that is too small for each alone.
        if not alarms and not _is_validated(developed) and later["stability"]:
            alarms += describe_shifts([later["stability"]])
        alarms[:0] = describe_decay(later, figures["oof"], SAMPLES["out_of_time"])
    return alarms


def render_card(
    developed: DevelopedCard, scores: RunScores, data: CompetitionData, options: Options
) -> str:
    saved, figures, labels = developed.saved, developed.figures, data.labels
    card, sample = saved.card, developed.samples[developed.leading]
    # The step is a whole number, so that every bar spans the same number of whole scores.
    step = np.ceil((np.ptp(sample.scores) + 1) / SCORE_BARS)
    edges = np.floor(sample.scores.min()) + step * np.arange(SCORE_BARS + 2)
    counts = sample.outcomes.count_between(sample.scores, edges[1:-1])
    shares = dict(zip(("good", "bad"), (counts / np.maximum(counts.sum(axis=0), 1)).T, strict=True))
    causes = Counter(feature.cause for feature in card.dropped)
    spans = {feature.name: np.ptp(feature.column("points")) for feature in card.characteristics}
    widest = sorted(spans, key=lambda name: -spans[name])[:3]
    features = _list_features(developed)
    turning = [f["feature"] for f in features if f["risk trend"] in ("peak", "valley", "uneven")]
    levels = np.quantile(sample.scores, 1 - np.array(APPROVAL_RATES), method="nearest")
    chosen = [] if saved.cutoff is None else [saved.cutoff]
    cutoffs = np.unique([*levels.round(card.scale.decimals), *chosen]).tolist()
    samples = {SAMPLES[name]: figures[name] for name in SAMPLES if name in developed.samples}
    fitted_rows = len(developed.fitted)
    return render(
        "scorecard/scorecard.html",
        demo=scores["demo"],
        scores=scores,
        data=data,
        options=options,
        saved=saved,
        figures=figures,
        tables=tables,
        where=SAMPLES[developed.leading],
        leading=figures[developed.leading],
        samples=samples,
        fitted_rows=fitted_rows,
        bad_rate=np.average(labels.y, weights=labels.weight),
        results=_describe_results(developed),
        cutoff=_describe_cutoff(developed),
        cutoffs=measure_cutoffs(sample.scores, sample.outcomes, cutoffs)[::-1],
        widest=format_names(f"{name} ({spans[name]:g} points)" for name in widest),
        causes=format_names(f"{causes[c]:,} {why}" for c, why in DROP_CAUSES.items() if causes[c]),
        turning=format_names(turning),
        alarms=list_alarms(developed),
        warnings=_list_warnings(developed),
        features=features,
        over_time=_draw_bins_over_time(developed, Outcomes.of(labels)),
        periods=_list_periods(developed),
        edges=edges,
        shares=shares,
        cumulative={name: (edges[1:], values.cumsum()) for name, values in shares.items()},
        dropped=card.dropped[:MAX_DROPPED_SHOWN],
        method=METHODS[options.method],
        min_rows={
            "bin": choose_limits(options, fitted_rows, fitted_rows).rows,
            "small": SMALL_BIN_ROWS,
            "woe": MIN_ROWS,
        },
        min_share={"psi": MIN_SHARE, "reasons": MIN_REFERENCE_SHARE},
        smoothing=SMOOTHING,
        points=format_number,
    )


def _list_features(developed: DevelopedCard) -> list[dict[str, str]]:
    selections = Counter(name for card in developed.fold_cards for name in card.names)
    derived = developed.train.inputs.derived
    return [
        {
            "code": developed.saved.reason_codes[feature.name].code,
            "feature": feature.name,
            "bins": str(np.count_nonzero(feature.column("rows"))),
            "points": " to ".join(map(format_number, np.sort(feature.column("points"))[[0, -1]])),
            "IV": f"{feature.iv:.3f}",
            "risk trend": _describe_trend(feature),
            "source": derived.get(feature.name, "your file"),
            "selected in folds": f"{selections[feature.name]} of {len(developed.fold_cards)}",
        }
        for feature in developed.saved.card.characteristics
    ]


def _list_periods(developed: DevelopedCard) -> list[PeriodFigures]:
    """List the periods and the test rows, and held-out rows if the final card has not seen them."""
    figures, leading = developed.figures, developed.leading
    periods = [*figures["periods"], *figures["new_rows"]]
    if _is_validated(developed) and (held := figures[leading]["stability"]):
        periods.append(held)
    return periods


def _is_validated(developed: DevelopedCard) -> bool:
    """Whether the leading figures are of the final card itself."""
    split = developed.splits.get(developed.leading)
    return split is not None and np.array_equal(split.train, developed.fitted)


def _list_warnings(developed: DevelopedCard) -> list[str]:
    warnings = list(developed.test.describe_unseen()) if developed.test else []
    if developed.figures["training"]["bad_rate"] > LIKELY_REVERSED:
        warnings.append(
            "Most rows are of the positive class, which the card treats as bad. If it is the good "
            "one, set positive to the other class."
        )
    if given := developed.figures["given_bins"]:
        warnings.append(
            f"You gave the bins of {format_names(given)}. If you chose them by these rows' "
            "outcomes, only rows that you had not seen can validate them."
        )
    if derived := developed.train.inputs.derived:
        warnings.append(
            f"{len(derived)} of the card's features are derived, so its SQL reads the table in "
            "scorecard_inputs.parquet. For your file's own columns, set scorecard.derived=false."
        )
    return warnings


def _describe_results(developed: DevelopedCard) -> list[str]:
    """Give the leading result, and then say which rows and which card it is of."""
    figures, leading = developed.figures, developed.leading
    result = tables.describe_ranking(figures[leading], SAMPLES[leading])
    if (split := developed.splits.get(leading)) is None:
        return [result, "Each fold's card was fitted without its rows, and this one on all rows."]
    span = developed.periods.describe_span(split.valid) if leading == "out_of_time" else ""
    rows = f"These are {len(split.valid):,} rows{f' of {span}' if span else ''}"
    if _is_validated(developed):
        return [result, f"{rows}, which this card has not seen."]
    remedy = "Leave out scorecard.refit" if "holdout" in figures else "Set cv.time and cv.holdout"
    return [
        result,
        f"{rows}, scored by a card that was built without them. This card has seen them too. "
        f"{remedy} to hand in the very card that was validated.",
    ]


def _describe_cutoff(developed: DevelopedCard) -> str | None:
    cutoff, leading = developed.saved.cutoff, developed.leading
    effect = tables.describe_cutoff(developed.figures[leading], SAMPLES[leading])
    return None if cutoff is None else effect or f"The cut-off is {format_number(cutoff)} points."


def _draw_bins_over_time(developed: DevelopedCard, outcomes: Outcomes) -> dict[str, Markup]:
    """Draw each feature's bad rate by bin and period, which shows whether its order holds."""
    periods, card = developed.periods.rows, developed.saved.card
    count = min(len(periods), MAX_SPANS, max(2, int(outcomes.bad.sum()) // MIN_BADS_PER_SPAN))
    if count < 2:
        return {}
    groups = np.array_split(np.arange(len(periods)), count)
    names = list(periods)
    labels = [" to ".join(dict.fromkeys([names[own[0]], names[own[-1]]])) for own in groups]
    span = np.repeat(np.arange(count), list(map(len, groups)))
    span = span[developed.periods.number_rows(len(outcomes))]
    drawn = {}
    for feature, bins in zip(card.characteristics, developed.train.positions, strict=True):
        counts = outcomes.counts(bins.astype(int) * count + span, len(feature.bins) * count)
        rows = counts.sum(axis=1)
        rates = np.where(rows >= MIN_ROWS_SHOWN, counts[:, 1] / np.maximum(rows, 1), np.nan)
        used = np.flatnonzero(feature.column("rows"))
        rates = rates.reshape(-1, count)[used]
        drawn[feature.name] = charts.heat_map(
            rates,
            [feature.bins[at].label for at in used],
            labels,
            title="Bad rate by bin over time",
            note=f"A cell of under {MIN_ROWS_SHOWN} rows is blank.",
            form="{:.1%}",
            shades=-rates / (np.nan_to_num(rates).max() or 1),
        )
    return drawn


def _describe_trend(feature: Characteristic) -> str:
    """Say how the risk moves as the value rises."""
    rises = np.diff([bin_.woe for bin_ in feature.bins if bin_.kind == "range" and bin_.rows]) < 0
    turns = np.count_nonzero(rises[1:] != rises[:-1])
    if len(rises) == 0 or turns > 1:
        return "uneven" if turns else ""
    return (("falls", "rises"), ("valley", "peak"))[turns][int(rises[0])]

"""A card for people to read: scorecard.html, and the terminal's table."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from foldstack.binning import fitting
from foldstack.binning.bins import Characteristic, number_text
from foldstack.binning.options import Options
from foldstack.binning.sample import Outcomes
from foldstack.data.loading import CompetitionData
from foldstack.errors import listed
from foldstack.features.findings import LARGE_SHIFT
from foldstack.reports import charts
from foldstack.reports.rendering import percent, render
from foldstack.scorecard.card import COMMON_SHARE
from foldstack.scorecard.development import Developed
from foldstack.scorecard.monitoring import shifts
from foldstack.system.terminal import Terminal
from foldstack.validation.metrics import LEAST_SHARE

CAUSES = {
    "iv": "for a low IV",
    "correlation": "as near copies of stronger ones",
    "sign": "for a coefficient of the wrong sign",
    "gain": "for adding too little to the others",
    "limit": "to stay within scorecard.max_features",
}
METHODS = {
    "one_turn": "the best-fitting bins whose bad rate only rises, only falls or clearly turns once",
    "monotone": "the best-fitting bins whose bad rate only rises or only falls",
    "tree": "an entropy tree",
    "chi_merge": "chi-merge",
    "equal_frequency": "equal frequency",
    "equal_width": "equal width",
}
ACCEPTED_SHARE = 0.8
MOST_DROPPED_SHOWN, SCORE_BARS = 300, 30


def print_card(developed: Developed, scores: Mapping[str, Any], terminal: Terminal) -> None:
    card = developed.saved.card
    terminal.table(
        ["code", "feature", "IV", "bins", "points"],
        [
            [code, one.name, f"{one.iv:.3f}", str(len(_filled(one))), _span(one)]
            for code, one in card.coded.items()
        ],
    )
    terminal.say("Card", _ranking(scores["scorecard"]))
    for note in _warnings(developed):
        terminal.note(note)


def card_page(
    developed: Developed, scores: Mapping[str, Any], contest: CompetitionData, options: Options
) -> str:
    card, figures, labels = developed.saved.card, developed.figures, contest.labels
    covered, derived = contest.folds.covered, developed.train.inputs.derived
    oof, outcomes = developed.validated.scores[covered], Outcomes.of(labels.take(covered))
    # Whole steps, or bars would hold different numbers of whole scores.
    step = np.ceil((np.ptp(oof) + 1) / SCORE_BARS)
    edges = np.floor(oof.min()) + step * np.arange(SCORE_BARS + 2)
    counts = outcomes.counts_between(oof, edges[1:-1])
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    chosen = Counter(name for one in developed.validated.fold_cards for name in one.names)
    folds = len(developed.validated.fold_cards)
    features = [
        {
            "code": code,
            "feature": one.name,
            "points": _span(one),
            "IV": f"{one.iv:.3f}",
            "coefficient": f"{one.coefficient:.3f}",
            "risk": _trend(one),
            "from": derived.get(one.name, "your file"),
            "chosen in folds": f"{chosen[one.name]} of {folds}",
        }
        for code, one in card.coded.items()
    ]
    return render(
        "scorecard/scorecard.html",
        demo=scores["demo"],
        scores=scores,
        card=card,
        figures=figures,
        findings=_findings(developed, contest),
        features=features,
        bins={code: _bin_rows(one) for code, one in card.coded.items()},
        edges=edges,
        shares={"good": shares[:, 0], "bad": shares[:, 1]},
        running={
            n: (edges[1:], own)
            for n, own in zip(("good", "bad"), shares.T.cumsum(axis=1), strict=True)
        },
        period=developed.saved.period,
        dropped=card.dropped[:MOST_DROPPED_SHOWN],
        options=options,
        method=METHODS[options.method],
        fewest=fitting.fewest_rows(options, len(labels)),
        binning=fitting,
        least_share=LEAST_SHARE,
        common_share=COMMON_SHARE,
        psi_chart=_psi_chart([*figures["periods"], *figures["new_rows"]]),
        points=number_text,
    )


def _findings(developed: Developed, contest: CompetitionData) -> list[str]:
    card, figures, competition = developed.saved.card, developed.figures, contest.competition
    bad_rate = np.average(contest.labels.y, weights=contest.labels.weight)
    found = [
        f"Bad means that {competition.target} is {competition.positive}, as in "
        f"{percent(bad_rate)} of the {len(contest.labels):,} training rows. "
        "The higher the score, the lower the risk.",
        _ranking(figures),
    ]
    cut = min(
        figures["bands"][:-1], key=lambda b: abs(b["accepted"] - ACCEPTED_SHARE), default=None
    )
    if cut:
        overall = figures["bands"][-1]["accepted_bad_rate"]
        found.append(
            f"A cut-off at {cut['band'].split()[0]} points accepts {percent(cut['accepted'])} of "
            f"applicants, and takes the bad rate from {percent(overall)} to "
            f"{percent(cut['accepted_bad_rate'])}."
        )
    widest = sorted(card.characteristics, key=lambda one: -np.ptp(one.column("points")))[:3]
    moves = (f"{one.name} (by {np.ptp(one.column('points')):g} points)" for one in widest)
    found.append(f"What moves a score most: {listed(moves)}.")
    causes = Counter(one.cause for one in card.dropped)
    gone = listed(f"{causes[cause]:,} {why}" for cause, why in CAUSES.items() if causes[cause])
    found.append(
        f"The card keeps {len(card.names)} of {len(card.names) + len(card.dropped):,} features."
        + (f" Dropped: {gone}." if gone else "")
    )
    found += [
        f"{one.name} has the special value {number_text(own.value)} in {own.rows:,.0f} rows, "
        f"{percent(own.bads / own.rows)} of them bad. It has a bin of its own."
        for one in card.characteristics
        for own in one.bins
        if own.value is not None and own.rows
    ]
    if turning := [
        one.name for one in card.characteristics if _trend(one) in ("peak", "valley", "uneven")
    ]:
        found.append(
            f"Risk does not move one way with {listed(turning)}. If that cannot be defended, set "
            "scorecard.method=monotone, or give scorecard.cuts."
        )
    periods = [*figures["periods"], *figures["new_rows"]]
    if periods and not shifts(card, developed.saved.bands, periods):
        worst = max(periods, key=lambda one: one["psi"])
        found.append(
            "Neither the score nor a feature has shifted notably. The score's highest PSI is "
            f"{worst['psi']:.3f}, in {worst['period']}."
        )
    return [*found, *_warnings(developed), *developed.notes]


def _warnings(developed: Developed) -> list[str]:
    saved, figures = developed.saved, developed.figures
    found = shifts(saved.card, saved.bands, [*figures["periods"], *figures["new_rows"]])
    found += developed.test.unseen() if developed.test else []
    if figures["bands"][-1]["accepted_bad_rate"] > 0.5:
        found.append(
            "Most rows are of the positive class, which the card takes for bad. If it is the good "
            "one, set positive to the other class."
        )
    if derived := developed.train.inputs.derived:
        found.append(
            f"{len(derived)} of the card's features are derived, so its SQL reads the table in "
            "scorecard_inputs.parquet. For your file's own columns, set scorecard.derived=false."
        )
    return found


def _ranking(figures: Mapping[str, Any]) -> str:
    oof, training = figures["oof"], figures["training"]
    if oof["gini"] is None:
        return "The validation rows have one class only, so there is no Gini or KS."
    return (
        f"Out of fold, Gini is {oof['gini']:.3f} and KS {oof['ks']:.3f}: expect that of new "
        f"applicants. On its own training rows, the card's Gini is {training['gini']:.3f}."
    )


def _psi_chart(periods: list[dict[str, Any]]) -> str:
    if not periods:
        return ""
    names = list(periods[0]["features"])
    values = np.array([list(one["features"].values()) for one in periods]).T
    if len(periods) == 1:
        pairs = zip(names, values[:, 0], strict=True)
        return charts.bars(pairs, title="PSI by feature", form="{:.3f}")
    across, shades = [one["period"] for one in periods], -values / LARGE_SHIFT
    return charts.heat_map(values, names, across, title="PSI by feature", shades=shades)


def _filled(feature: Characteristic) -> list[int]:
    return [index for index, one in enumerate(feature.bins) if one.rows]


def _span(feature: Characteristic) -> str:
    points = feature.column("points")
    return f"{number_text(points.min())} to {number_text(points.max())}"


def _trend(feature: Characteristic) -> str:
    """Of the risk, as the value rises."""
    woe = [one.woe for one in feature.bins if one.kind == "range" and one.rows]
    rises = np.diff(woe) < 0
    turns = np.count_nonzero(rises[1:] != rises[:-1])
    if len(rises) == 0 or turns > 1:
        return "uneven" if turns else ""
    return (("falls", "rises"), ("valley", "peak"))[turns][int(rises[0])]


def _bin_rows(feature: Characteristic) -> list[dict[str, Any]]:
    total = feature.column("rows").sum()
    return [
        {
            "bin": one.label,
            "points": number_text(one.points),
            "rows": round(one.rows),
            "share": percent(one.rows / total),
            "bads": round(one.bads),
            "bad rate": percent(one.bads / one.rows) if one.rows else "",
            "WOE": f"{one.woe:.4f}",
            "IV": f"{one.iv:.4f}",
        }
        for one in feature.bins
    ]

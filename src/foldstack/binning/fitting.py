"""Fitting a feature's bins and their weights of evidence to the outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foldstack.binning.bins import Bin, Characteristic, to_level_codes
from foldstack.binning.cuts import find_even_cuts, find_quantile_cuts, replace_infinity
from foldstack.binning.merging import MERGERS, SMOOTHING, Limits
from foldstack.binning.options import BY_FEATURE, Binning
from foldstack.binning.sample import Feature, Outcomes
from foldstack.binning.special import choose_special_values
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggest

FINE_BINS = 40
LEEWAY = 0.25
# With no min_share, a bin needs this many rows, within these shares.
AMPLE_ROWS, DEFAULT_SHARES = 500, (0.02, 0.05)
# With no min_share, a bin that differs strongly from its neighbours needs only this many rows.
SMALL_BIN_ROWS = 30
# A smaller bin is no evidence either way, and has a WOE of 0.
MIN_ROWS = 10
# A level gets its own rate if it would have this many of the rarer class at the overall rate.
MIN_EXPECTED = 5
MAX_RARE_LEVELS_LISTED = 100


def bin_features(
    features: Sequence[Feature], outcomes: Outcomes, options: Binning
) -> Iterator[tuple[Characteristic, np.ndarray]]:
    """Yield each feature's bins, and the position of each row's bin."""
    special = choose_special_values(features, options)
    for feature in map(Feature.gather, features):
        if feature.kind == "number":
            fitted = _fit_ranges(feature, outcomes, options, special[feature.name])
        else:
            fitted = _fit_groups(feature, outcomes, options)
        yield _count_outcomes(feature, outcomes, *fitted)


def _count_outcomes(
    feature: Feature, outcomes: Outcomes, fitted: list[Bin], freedom: int
) -> tuple[Characteristic, np.ndarray]:
    empty = Characteristic(feature.name, feature.kind, (*fitted, Bin("missing")))
    positions = empty.locate(feature)
    counts = outcomes.counts(positions, len(empty.bins))
    woe, iv = compute_woe(counts)
    fields = zip(empty.bins, counts.tolist(), woe.tolist(), iv.tolist(), strict=True)
    bins = tuple(replace(b, goods=g, bads=n, woe=w, iv=i) for b, (g, n), w, i in fields)
    freedom += sum(b.kind not in ("range", "levels") and b.woe != 0 for b in bins)
    return replace(empty, bins=bins, freedom=max(freedom, 1)), positions


def choose_limits(options: Binning, rows: int, known: float) -> Limits:
    """Return the limits for a feature that has an ordinary value in `known` of the rows."""
    if options.min_share is not None:
        return Limits(options.bins, max(options.min_share * rows, MIN_ROWS))
    share = float(np.clip(AMPLE_ROWS / max(known, 1), *DEFAULT_SHARES))
    usual = max(share * known, min(SMALL_BIN_ROWS, share * rows), MIN_ROWS)
    return Limits(options.bins, usual, min(SMALL_BIN_ROWS, usual))


def compute_woe(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's WOE, ln(share of goods / share of bads), and its part of the IV."""
    totals = counts.sum(axis=0)
    if not totals.all():
        return np.zeros(len(counts)), np.zeros(len(counts))
    goods, bads = ((counts + SMOOTHING * (counts == 0).any(axis=1, keepdims=True)) / totals).T
    woe = np.where(counts.sum(axis=1) >= MIN_ROWS, np.log(goods / bads), 0.0)
    return woe, (goods - bads) * woe + 0.0


def check_names(features: Sequence[Feature], options: Binning, owner: str) -> None:
    """Check that the user's bins name features of the right kind, and each level once."""
    by_name = {feature.name: feature for feature in features}
    for key in BY_FEATURE:
        for name in getattr(options, key, ()):
            if name not in by_name:
                raise UserError(
                    f"{owner}.{key} names {name}, which is not a feature that a card can use. "
                    f"{suggest(name, by_name)}"
                )
            is_number = by_name[name].kind == "number"
            if key != "keep" and is_number == (key == "groups"):
                holds, instead = ("numbers", "cuts") if is_number else ("levels", "groups")
                raise UserError(f"{owner}.{key}: {name} holds {holds}. Use {owner}.{instead}.")
    for name, groups in options.groups.items():
        given, known = [level for group in groups for level in group], by_name[name].levels
        for level in given:
            if given.count(level) > 1:
                raise UserError(f"{owner}.groups.{name} has {level} twice. Remove one.")
            if level not in known:
                raise UserError(
                    f"{owner}.groups: {name} has no level {level}. {suggest(level, known)}"
                )


def check_params(rows: View, features: Sequence[Feature], options: Binning, owner: str) -> None:
    """Check the user's bins for a learner or a fold step, which sees codes in place of levels.

    A selector may drop a named column in one fold and keep it in the next, so that is no mistake.
    """
    if options.groups:
        raise UserError(f"{owner}.groups is for step=scorecard alone. Remove it.")
    gone = {name for step in rows.step_outputs for name in step.dropped if name not in rows}
    left = {
        key: {name: None for name in getattr(options, key, ()) if name not in gone}
        for key in BY_FEATURE
    }
    check_names(features, options.model_copy(update=left), owner)


def _merge(counts: np.ndarray, method: str, name: str, rows: int, options: Binning) -> list[int]:
    """Merge fine bins. A feature that the user keeps gets small bins rather than a single one."""
    limits = choose_limits(options, rows, counts.sum())
    starts = MERGERS[method](counts, limits)
    if not starts and name in getattr(options, "keep", ()):
        return MERGERS[method](counts, replace(limits, rows=MIN_ROWS))
    return starts


def _fit_ranges(
    feature: Feature, outcomes: Outcomes, options: Binning, special: tuple[float, ...]
) -> tuple[list[Bin], int]:
    values, ordered = feature.values(), feature.sort_values()
    if special:
        ordered = ordered[~np.isin(ordered, special)]
        values = np.where(np.isin(values, special), np.nan, values)

    if feature.name in options.cuts:
        cuts = np.unique(feature.round_as_stored(options.cuts[feature.name]))
    else:
        method, ordered = options.trend.get(feature.name, options.method), replace_infinity(ordered)
        if method == "equal_width":
            cuts = find_even_cuts(ordered, options.bins)
        elif method == "equal_frequency":
            cuts = find_quantile_cuts(ordered, options.bins)
        else:
            cuts = find_quantile_cuts(ordered, max(FINE_BINS, 2 * options.bins), LEEWAY)
        counts = outcomes.count_between(values, cuts)
        starts = _merge(counts, method, feature.name, len(outcomes), options)
        cuts = cuts[[start - 1 for start in starts]]
    ranges = [Bin("range", low, high) for low, high in pairwise([None, *cuts.tolist(), None])]
    return ranges + [Bin("special", value=value) for value in special], len(cuts)


def _fit_groups(feature: Feature, outcomes: Outcomes, options: Binning) -> tuple[list[Bin], int]:
    """Sort the levels by bad rate, and merge them as a number's fine bins are merged."""
    size = len(feature.levels)
    counts = outcomes.counts(to_level_codes(feature.values(), size), size + 1)[:-1]
    rows, totals = counts.sum(axis=1), counts.sum(axis=0)
    min_size = choose_limits(options, len(outcomes), totals.sum()).rows
    enough = np.clip(MIN_EXPECTED * totals.sum() / max(totals.min(), 1), MIN_ROWS, min_size)
    units = [[code] for code in np.flatnonzero(rows >= enough).tolist()]
    rare = np.flatnonzero((rows > 0) & (rows < enough)).tolist()
    # Rare levels are the best guide to unseen ones, but only if together they can fill a bin.
    if 0 < len(rare) <= MAX_RARE_LEVELS_LISTED and rows[rare].sum() < min_size:
        units.append(rare)
    if feature.name in options.groups:
        # They count as fitted, so that a card's exported bins give the same card again.
        given = [Bin("levels", levels=group) for group in options.groups[feature.name] if group]
        return [*given, Bin("other")], max(len(units) - 1, 0)
    if not units:
        return [Bin("other")], 0
    counts = np.array([counts[unit].sum(axis=0) for unit in units])
    order = np.argsort(counts[:, 1] / counts.sum(axis=1), kind="stable")
    fine = np.array_split(order, min(len(order), 2 * FINE_BINS))
    method = options.method if options.method in ("tree", "chi_merge") else "monotone"
    counts = np.array([counts[unit].sum(axis=0) for unit in fine])
    starts = _merge(counts, method, feature.name, len(outcomes), options)
    groups = [
        sorted((c for u in np.concatenate(fine[a:b]) for c in units[u]), key=lambda c: -rows[c])
        for a, b in pairwise([0, *starts, len(fine)])
    ]
    bins = [Bin("levels", levels=tuple(feature.levels[code] for code in group)) for group in groups]
    return [*bins, Bin("other")], len(units) - 1

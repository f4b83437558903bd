"""Findings on what the columns and the other tables hold."""

from collections.abc import Iterator

import numpy as np

from foldstack.cache.store import frame_digest
from foldstack.config.competition import ROWS
from foldstack.core.column_statistics import rank_values
from foldstack.eda import findings
from foldstack.eda.analysis import Analysis
from foldstack.eda.associations import measure_strength
from foldstack.eda.findings import MAX_NAMED, Finding, pluralise
from foldstack.eda.profiles import Profile
from foldstack.errors import format_names
from foldstack.features.encoding import is_constant
from foldstack.features.findings import find_respelling
from foldstack.features.side_tables import MIN_JOINED_SHARE
from foldstack.reports.bins import Bins, format_value, to_floats
from foldstack.reports.rendering import format_percent

HIGH_CORRELATION, NEARLY_CONSTANT, MAX_SENTINEL_FINDINGS = 0.99, 0.999, 6


def _format_sentinels(profile: Profile) -> str:
    values = (v if isinstance(v, str) else format_value(v, digits=15) for v, _ in profile.sentinels)
    return " and ".join(values)


def _list_sentinels(profiles: list[Profile]) -> str:
    return format_names(f"{profile.name} ({_format_sentinels(profile)})" for profile in profiles)


def _suggest_dropping(analysis: Analysis, names: list[str]) -> findings.Remedy:
    does = "To drop them" if names[1:] else "To drop it"
    return findings.suggest_names(does, "exclude", names, analysis.frames.competition)


def _check_sentinels(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    profiles = [profile for profile in frames.profiles.values() if profile.sentinels]
    profiles.sort(key=lambda p: (p.kind == "text", -sum(rows for _, rows in p.sentinels)))
    for profile in profiles[:MAX_SENTINEL_FINDINGS]:
        name, values, remedy = profile.name, [value for value, _ in profile.sentinels], None
        if profile.kind == "text":
            inside = frames.train[name].is_in(values).fill_null(False).to_numpy()
            weight, text = 10 + 40 * inside.mean(), ""
        else:
            inside = np.isin(to_floats(frames.train[name]), values)
            rest = frames.mask_sentinels(frames.train[name])
            low, high = format_value(np.nanmin(rest)), format_value(np.nanmax(rest))
            weight = min(45 + 200 * inside.mean(), 80)
            text = f"The other values run from {low} to {high}. "
        text += frames.compare_target(inside)
        share = inside.mean()
        if block := frames.replaced.get(name):
            text += f" The feature block {block} already replaces this column."
        elif name not in frames.not_in_test:
            remedy = findings.suggest_sentinels(name, values)
        headline = f"{name} holds {_format_sentinels(profile)} in {pluralise(inside.sum(), 'row')} "
        headline += f"({format_percent(share)}), which looks like a code for a missing value."
        yield Finding("sentinel", weight, headline, text, [name], remedy)
    if more := profiles[MAX_SENTINEL_FINDINGS:]:
        weight, names = 9 if more[0].kind == "text" else 40, [profile.name for profile in more]
        headline = "More columns seem to have codes for missing values."
        yield Finding("sentinel", weight, headline, f"{_list_sentinels(more)}.", names)


def _check_caps(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    if caps := {name: profile.cap for name, profile in frames.profiles.items() if profile.cap}:
        text = " ".join(
            f"{name} is at its maximum, {format_value(value)}, in "
            f"{format_percent(rows / frames.train.height)} of the rows."
            for name, (value, rows) in list(caps.items())[:MAX_NAMED]
        )
        headline = f"Values pile up at the top of {format_names(caps)}, as if capped."
        yield Finding("cap", 32, headline, text, list(caps))


def _check_zeros(analysis: Analysis) -> Iterator[Finding]:
    train, profiles = analysis.frames.train, analysis.frames.profiles
    amounts = [c for c in train if c.dtype.is_numeric() and profiles[c.name].distinct > 2]
    sparse = [column.name for column in amounts if (column == 0).sum() > len(column) / 2]
    if len(sparse) > max(train.width / 4, MAX_NAMED):
        headline = f"{len(sparse):,} of the {train.width:,} columns are mostly zero."
        text = "Sparse counts have long tails, and the pattern of non-zeros is often predictive."
        yield Finding("zeros", 45, headline, text, sparse)


def _check_outliers(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    unused = {*analysis.leaks, *frames.not_in_test}
    used = (frames.profiles[c.name] for c in analysis.associations if c.name not in unused)
    if outliers := {profile.name: profile.outliers for profile in used if profile.outliers}:
        strongest, text = list(outliers)[:MAX_NAMED], ""
        for name in strongest:
            low, high, furthest = map(format_value, outliers[name][1:])
            text += f"{name} reaches {furthest}, with 98% of its values from {low} to {high}. "
        text += "Trees are robust to outliers, but other models may not be."
        headline = f"There are extreme outliers in {pluralise(len(outliers), 'column')}."
        remedy = findings.suggest_clipping(strongest)
        yield Finding("outliers", 35, headline, text, list(outliers), remedy)


def _check_missing(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    if not (shares := {name: p.missing for name, p in frames.profiles.items() if p.missing}):
        return
    worst, half = max(shares, key=shares.__getitem__), sum(s > 0.5 for s in shares.values())
    text = f"{worst} has the most, at {format_percent(shares[worst])}"
    text += f", and {half:,} columns are over half missing. " if half > 1 else ". "
    predictive, y_ranks = dict[str, float](), rank_values(frames.labels.y)
    for name in shares:
        if np.ptp(is_null := frames.sample[name].is_null().to_numpy().astype(np.int64)):
            bins = Bins(["present", "missing"], is_null)
            strength, is_significant = measure_strength(bins, frames.labels, y_ranks)
            predictive |= {name: strength} if is_significant else {}
    if predictive:
        name = max(predictive, key=predictive.__getitem__)
        comparison = frames.compare_target(frames.train[name].is_null().to_numpy())
        text += f"A missing {name} says most about the target. {comparison} "
    columns = pluralise(frames.train.width, "column")
    headline = f"Values are missing in {len(shares):,} of {columns}."
    weight = 20 + 20 * shares[worst] + 15 * bool(predictive)
    yield Finding("missing", weight, headline, f"{text}You need not impute them.", [worst])


def _check_dates(analysis: Analysis) -> Iterator[Finding]:
    for name, (days, _) in analysis.frames.dates.items():
        if len(invalid := analysis.frames.sample[name].filter(np.isnan(days)).drop_nulls()):
            share = format_percent(len(invalid) / len(days))
            headline = f"{name} holds dates, but {share} of them are invalid."
            yield Finding("dates", 41, headline, f"One is {invalid[0]}.", [name])


def _check_spellings(analysis: Analysis) -> Iterator[Finding]:
    frames = analysis.frames
    if alike := {c.name: text for c in frames.train if (text := find_respelling(c, frames.test))}:
        headline = "Some categories are spelt almost alike, but are treated as different."
        yield Finding("spellings", 33, headline, f"{format_names(alike.values())}.", list(alike))


def _check_uninformative(analysis: Analysis) -> Iterator[Finding]:
    train, profiles = analysis.frames.train, analysis.frames.profiles
    if constant := [column.name for column in train if is_constant(column)]:
        headline = f"Constant, so not used: {format_names(constant)}."
        yield Finding("constant", 15, headline, columns=constant)
    few = [c for c in train if profiles[c.name].distinct <= 3 and c.name not in constant]
    names = [c.name for c in few if c.unique_counts().to_numpy().max() >= NEARLY_CONSTANT * len(c)]
    if names:
        headline, remedy = "Some columns are nearly constant.", _suggest_dropping(analysis, names)
        yield Finding("nearly constant", 12, headline, f"{format_names(names)}.", names, remedy)
    if names := analysis.id_like:
        text = "Nearly every value is unique, and there is no significant link with the target."
        remedy = _suggest_dropping(analysis, names)
        yield Finding("id-like", 42, f"Probably an id: {format_names(names)}.", text, names, remedy)


def _check_duplicates(analysis: Analysis) -> Iterator[Finding]:
    first, copies = dict[str, str](), dict[str, str]()
    for column in (column for column in analysis.frames.train if not is_constant(column)):
        original = first.setdefault(frame_digest(column.to_frame("values")), column.name)
        copies |= {column.name: original} if original != column.name else {}
    if names := list(copies):
        headline = f"Exact copies: {format_names(f'{name} of {copies[name]}' for name in names)}."
        text = "Copies split one column's importance between them."
        remedy = _suggest_dropping(analysis, names)
        yield Finding("duplicate columns", 30, headline, text, names, remedy)
    is_high = np.abs(np.nan_to_num(analysis.correlations)) > HIGH_CORRELATION
    pairs = [[analysis.numeric[at] for at in pair] for pair in np.argwhere(np.triu(is_high, 1))]
    if pairs := [pair for pair in pairs if not copies.keys() & pair]:
        headline = f"Rank correlation exceeds 0.99 in {pluralise(len(pairs), 'column pair')}."
        text = f"Most predictive first: {'; '.join(map(' and '.join, pairs[:MAX_NAMED]))}."
        weaker = list(dict.fromkeys(second for _, second in pairs))
        yield Finding("alike columns", 18, headline, text, weaker)


def _check_tables(analysis: Analysis) -> Iterator[Finding]:
    if empty := [join.table.file for join in analysis.joins if not join.rows]:
        headline = f"No rows in {format_names(empty)}."
        yield Finding("empty table", 58, headline, "They add no features.")
    for join in (join for join in analysis.joins if join.rows):
        table, file = join.table, join.table.file
        matched = float(join.is_matched.mean()) if len(join.is_matched) else 1.0
        if (share := matched if table.lookup else join.joined / join.rows) < MIN_JOINED_SHARE:
            whose = f"rows that look up {file}" if table.lookup else f"rows of {file}"
            headline = f"Only {format_percent(share)} of the {whose} join on {table.key}."
            text = "Check that the files belong together."
            yield Finding("join", 90, headline, text, (), _suggest_dropping(analysis, [join.name]))
        elif table.parent == ROWS and matched < 0.99:
            unmatched = format_percent(1 - matched)
            headline = f"{unmatched} of the training rows have no match in {file}."
            yield Finding("join", 38, headline, analysis.frames.compare_target(~join.is_matched))
        if coded := [p for p in join.profiles if p.sentinels and p.kind != "text"]:
            headline = f"{file} seems to have codes for missing values."
            text = f"{_list_sentinels(coded)}. Unless removed, they distort sums and means."
            yield Finding("sentinel", 44, headline, text, [profile.name for profile in coded])


CHECKS = (
    *(_check_sentinels, _check_caps, _check_zeros, _check_outliers, _check_missing, _check_dates),
    *(_check_spellings, _check_uninformative, _check_duplicates, _check_tables),
)

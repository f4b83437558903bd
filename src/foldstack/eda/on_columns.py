"""Findings on what the columns and the other tables hold."""

from collections.abc import Iterator

import numpy as np

from foldstack.cache.store import frame_digest
from foldstack.config.competition import ROWS
from foldstack.core.column_statistics import ranks
from foldstack.eda import remedies
from foldstack.eda.profiles import Profile
from foldstack.eda.relations import strength
from foldstack.eda.remedies import Finding
from foldstack.eda.survey import Survey
from foldstack.eda.times import dated_columns
from foldstack.errors import listed
from foldstack.features.encoding import is_constant
from foldstack.features.findings import two_spellings
from foldstack.features.side_tables import FEW_JOINED
from foldstack.reports.bands import Bands, as_floats, spelt
from foldstack.reports.rendering import percent

NEARLY_THE_SAME, NEARLY_CONSTANT = 0.99, 0.999
SENTINELS_SINGLY, NAMED = 6, 3


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def on_columns(survey: Survey) -> Iterator[Finding]:
    odd_values = (_sentinels, _caps, _zeros, _outliers, _missing, _dates, _spellings)
    for find in (*odd_values, _useless, _copies, _tables):
        yield from find(survey)


def _codes(one: Profile) -> str:
    return " and ".join(v if isinstance(v, str) else spelt(v, figures=15) for v, _ in one.sentinels)


def _sentinels(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    found = [one for one in study.profiles.values() if one.sentinels]
    found.sort(key=lambda one: (one.kind == "text", -sum(rows for _, rows in one.sentinels)))
    for one in found[:SENTINELS_SINGLY]:
        column, values = study.train[one.name], [value for value, _ in one.sentinels]
        if one.kind == "text":
            inside, text = column.is_in(values).fill_null(False).to_numpy(), ""
            weight = 10 + 40 * inside.mean()
        else:
            inside, rest = np.isin(as_floats(column), values), study.numbers(column)
            text = (
                f"The other values run from {spelt(np.nanmin(rest))} to {spelt(np.nanmax(rest))}. "
            )
            weight = min(45 + 200 * inside.mean(), 80)
        text += study.contrast(inside)
        block = study.replaced.get(one.name)
        yield Finding(
            "sentinel",
            weight,
            f"{one.name} holds {_codes(one)} in {counted(inside.sum(), 'row')} "
            f"({percent(inside.mean())}), which looks like a code for unknown.",
            text + (f" The block {block} already replaces this column." if block else ""),
            [one.name],
            None
            if block or one.name in study.not_in_test
            else remedies.without_sentinels(one.name, values),
        )
    if rest_found := found[SENTINELS_SINGLY:]:
        named = listed(f"{one.name} ({_codes(one)})" for one in rest_found)
        weight = 9 if rest_found[0].kind == "text" else 40
        names = [one.name for one in rest_found]
        yield Finding("sentinel", weight, "More columns have such codes.", f"{named}.", names)


def _caps(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    if caps := {name: one.cap for name, one in study.profiles.items() if one.cap}:
        text = " ".join(
            f"{name} has its largest, {spelt(value)}, in {percent(rows / study.train.height)} of "
            "the rows."
            for name, (value, rows) in list(caps.items())[:NAMED]
        )
        headline = f"Values pile up at the top of {listed(caps)}, as if capped."
        yield Finding("cap", 32, headline, text, list(caps))


def _zeros(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    amounts = [
        c for c in study.train if c.dtype.is_numeric() and study.profiles[c.name].distinct > 2
    ]
    sparse = [column.name for column in amounts if (column == 0).sum() > len(column) / 2]
    if len(sparse) > max(study.train.width / 4, NAMED):
        headline = f"{len(sparse):,} of the {study.train.width:,} columns are mostly zero."
        text = "Such counts have long tails, and which of them are not zero may say much."
        yield Finding("zeros", 45, headline, text, sparse)


def _outliers(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    each = {one.name: study.profiles[one.name].outliers for one in survey.relations}
    unused = {*survey.leaks, *study.not_in_test}
    found = {name: one for name, one in each.items() if one and name not in unused}
    if found:
        strongest = list(found)[:NAMED]
        text = " ".join(
            f"{name} reaches {spelt(found[name].furthest)}, with 98% of its values from "
            f"{spelt(found[name].low)} to {spelt(found[name].high)}."
            for name in strongest
        )
        yield Finding(
            "outliers",
            35,
            f"There are far outliers in {counted(len(found), 'column')}.",
            f"{text} Trees do not mind them; a model that takes values as they are may.",
            list(found),
            remedies.clipping(strongest),
        )


def _missing(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    shares = {name: one.missing for name, one in study.profiles.items() if one.missing}
    if not shares:
        return
    most, half = max(shares, key=shares.__getitem__), sum(s > 0.5 for s in shares.values())
    text = f"{most} lacks the most, {percent(shares[most])}"
    text += f", and {half:,} lack over half. " if half > 1 else ". "
    telling, y_ranks = dict[str, float](), ranks(study.labels.y)
    for name in shares:
        absent = study.sample[name].is_null().to_numpy().astype(np.int64)
        if np.ptp(absent):
            size, is_clear = strength(Bands(["present", "absent"], absent), study.labels, y_ranks)
            telling |= {name: size} if is_clear else {}
    if telling:
        name = max(telling, key=telling.__getitem__)
        contrast = study.contrast(study.train[name].is_null().to_numpy())
        text += f"A gap in {name} says most about the target. {contrast} "
    headline = f"Values are missing in {len(shares):,} of {counted(study.train.width, 'column')}."
    weight = 20 + 20 * shares[most] + 15 * bool(telling)
    yield Finding("missing", weight, headline, f"{text}The models take gaps as they are.", [most])


def _dates(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    for name, (days, _) in dated_columns(study).items():
        column = study.sample[name]
        if len(unreal := column.filter(np.isnan(days)).drop_nulls()):
            share = percent(len(unreal) / len(column))
            headline = f"{name} holds dates, but {share} of them are no real day."
            yield Finding("dates", 41, headline, f"One is {unreal[0]}.", [name])


def _useless(survey: Survey) -> Iterator[Finding]:
    study, competition = survey.study, survey.study.competition
    constant = [column.name for column in study.train if is_constant(column)]
    if constant:
        headline = f"Constant, so not used: {listed(constant)}."
        yield Finding("constant", 15, headline, columns=constant)
    few = [
        c for c in study.train if study.profiles[c.name].distinct <= 3 and c.name not in constant
    ]
    if rare := [
        c.name for c in few if c.unique_counts().to_numpy().max() >= NEARLY_CONSTANT * len(c)
    ]:
        remedy = remedies.naming("To leave them out", "exclude", rare, competition)
        yield Finding("nearly constant", 12, "Nearly constant.", f"{listed(rare)}.", rare, remedy)
    if names := survey.id_like:
        text = "There is a new value in nearly every row, and no clear link with the target."
        remedy = remedies.naming("To leave them out", "exclude", names, competition)
        yield Finding("id-like", 42, f"Like an id: {listed(names)}.", text, names, remedy)


def _copies(survey: Survey) -> Iterator[Finding]:
    study, first, copies = survey.study, dict[str, str](), dict[str, str]()
    for column in (column for column in study.train if not is_constant(column)):
        original = first.setdefault(frame_digest(column.to_frame("values")), column.name)
        copies |= {column.name: original} if original != column.name else {}
    if copies:
        yield Finding(
            "duplicate columns",
            30,
            f"Exact copies: {listed(f'{copy} of {name}' for copy, name in copies.items())}.",
            "They split one column's importance between them.",
            list(copies),
            remedies.naming("To leave them out", "exclude", list(copies), study.competition),
        )
    names, close = survey.compared, np.abs(np.nan_to_num(survey.correlations)) > NEARLY_THE_SAME
    pairs = [(names[a], names[b]) for a, b in np.argwhere(np.triu(close, 1))]
    if pairs := [pair for pair in pairs if not copies.keys() & pair]:
        yield Finding(
            "alike columns",
            18,
            f"The ranks of {counted(len(pairs), 'pair')} of columns correlate above 0.99.",
            f"Strongest first: {'; '.join(' and '.join(pair) for pair in pairs[:NAMED])}.",
            list(dict.fromkeys(weaker for _, weaker in pairs)),
        )


def _spellings(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    if found := {c.name: text for c in study.train if (text := two_spellings(c, study.test))}:
        headline = "Some levels are spelt alike but count as two."
        yield Finding("spellings", 33, headline, f"{listed(found.values())}.", list(found))


def _tables(survey: Survey) -> Iterator[Finding]:
    study = survey.study
    if empty := [one.table.file for one in survey.joins if not one.rows]:
        yield Finding("empty table", 58, f"No rows in {listed(empty)}.", "They add no features.")
    for one in (one for one in survey.joins if one.rows):
        file, key = one.table.file, one.table.key
        served = float(one.served.mean()) if len(one.served) else 1.0
        share = served if one.table.lookup else one.joined / one.rows
        if share < FEW_JOINED:
            whose = f"rows that look up {file}" if one.table.lookup else f"rows of {file}"
            yield Finding(
                "join",
                90,
                f"Only {percent(share)} of the {whose} join on {key}.",
                "Check that the files belong together.",
                remedy=remedies.naming("To leave it out", "exclude", [one.name], study.competition),
            )
        elif one.table.parent == ROWS and served < 0.99:
            headline = f"{percent(1 - served)} of the training rows have nothing in {file}."
            yield Finding("join", 38, headline, study.contrast(~one.served))
        if odd := [own for own in one.profiles if own.sentinels and own.kind != "text"]:
            named = listed(f"{own.name} ({_codes(own)})" for own in odd)
            text = f"{named}. Sums and means over them mislead unless a block removes them."
            headline = f"{file} has values that look like codes for unknown."
            yield Finding("sentinel", 44, headline, text, [own.name for own in odd])

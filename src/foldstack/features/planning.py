"""Deciding, on the training rows, which features the models get and which are kept out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import RAW, ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.labels import Labels
from foldstack.core.table import Table
from foldstack.data.patterns import check_patterns, matches_column, matches_table
from foldstack.data.tables.names import strip_companion
from foldstack.errors import UserError, format_names
from foldstack.features import column_values, exclusion, leaks, ruined
from foldstack.features.blocks import BlockOutput, Blocks
from foldstack.features.encoding import Layout
from foldstack.features.exclusion import format_override
from foldstack.features.linking import LinkedTables
from foldstack.features.lookup_columns import join_lookup_columns
from foldstack.features.plan import FeaturePlan, digest_sources, gather_features
from foldstack.features.step_names import check_step_names
from foldstack.system.terminal import Terminal


class _Features(NamedTuple):
    """Some features' cache key, and the way to read them if the cache lacks a result."""

    key: str
    read: Callable[[], pl.DataFrame]


@dataclass
class Planner:
    """The maker of a feature plan, which runs the blocks in order on the training rows.

    What it keeps out reads as null to everything after it, so it feeds no derived feature.
    """

    tables: LinkedTables
    labels: Labels
    store: Store
    terminal: Terminal
    model_steps: Mapping[str, dict[str, TargetSpec | None]]
    test_tables: Mapping[str, Table]  # A side table may have a file of its own for the test rows.
    keeps_raw: bool = False

    def __post_init__(self) -> None:
        self.competition = self.tables.competition
        self.columns = {name: self.tables.trace_columns(name) for name in self.tables.entries}
        self.notes: list[str] = []
        self.values = self._learn_values(self.tables.entries[ROWS])

    def _learn_values(self, train: Table) -> Entry:
        competition = self.competition
        links = [table.joins_on for table in competition.tables.values()]
        roles = (sorted(competition.not_features), competition.cv.time, competition.cv.group)
        return self.store.entry(
            "column_values",
            *(train.key, roles, competition.cutoff, links, code_key(column_values.__name__)),
            build=lambda: {"values": column_values.learn_values(train, competition)},
        )

    def make_plan(self, test: Table | None) -> FeaturePlan:
        competition, tables = self.competition, self._hide_columns(test)
        hidden: dict[str, list[str]] = {}
        blocks, kept_out = Blocks(tables, hidden, self.store), tables.hidden[ROWS]
        test_blocks = test and Blocks(self._link_test(tables), hidden, self.store)
        raw = [name for name in self.columns[ROWS] if name not in competition.not_features]
        features = [(name, exclusion.get_source(tables, name)) for name in raw]
        for name in competition.blocks:
            output = blocks.get_output(name)
            output.announce(self.terminal)
            excluded = exclusion.find_excluded_features(competition.exclude, output.names, name)
            hidden[name] = [f for f in output.names if f in excluded or f in kept_out]
            skipped = hidden[name] + output.unchanged
            read_test = partial(_read_block, test_blocks, name) if test_blocks else None
            hidden[name] += self._find_leaks(_read_block(blocks, name), read_test, skipped)
            features += [(feature, name) for feature in output.new_names]
        details = [
            blocks.get_output(name, is_details=True)
            for name, block in competition.details.items()
            if not competition.include or matches_table(competition.include, name, *block.tables)
            if not matches_table(competition.exclude, name, *block.tables)
        ]
        self._check_names(features, details)
        visible = [(f, source) for f, source in features if f not in hidden.get(source, kept_out)]
        origins = self._choose_origins(visible)
        schema = tables.entries[ROWS].schema
        own = [n for n in raw if n in origins and "companion_of" not in schema.get(n, {})]
        return FeaturePlan(
            competition,
            {name: table.schema for name, table in tables.entries.items()},
            {name: list(columns) for name, columns in tables.hidden.items()},
            hidden,
            list(tables.emptied),
            self._fit_layout(blocks, origins),
            {output.name: self._fit_details_layout(output) for output in details},
            raw_columns=own if self.keeps_raw else [],
        )

    def _link_test(self, tables: LinkedTables) -> LinkedTables:
        schemas = {name: table.schema for name, table in tables.entries.items()}
        return replace(tables, entries=self.test_tables, schemas=schemas)

    def _hide_columns(self, test: Table | None) -> LinkedTables:
        """Hide what is excluded, lacking or ruined in the test rows, or gives the target away."""
        exclude = self.competition.exclude
        emptied = exclusion.find_excluded_tables(self.competition)
        hidden = {t: exclusion.find_named_columns(exclude, self.tables, t) for t in self.columns}
        hidden[ROWS] += self._find_missing_in_test(test, hidden[ROWS]) if test else []
        tables = replace(self.tables, hidden=hidden, emptied=emptied)
        read_test = partial(_read_main, self._link_test(tables)) if test else None
        leaking = set(self._find_leaks(_read_main(tables), read_test, hidden[ROWS]))

        def hide(columns: Iterable[str]) -> None:
            for column in columns:
                name, (table, *_) = self.columns[ROWS][column]
                hidden[ROWS].append(column)
                if table != ROWS:
                    hidden[table].append(name)  # A block may read the look-up table itself.

        hide(c for c in self.columns[ROWS] if {c, strip_companion(c)} & leaking)
        if test:
            hide(self._find_ruined(tables.entries[ROWS], test, hidden[ROWS]))
        if test and self.competition.lookups(ROWS):
            here, there = (
                join_lookup_columns(t, self.store) for t in (tables, self._link_test(tables))
            )
            skipped = [*hidden[ROWS], *tables.entries[ROWS].schema]
            hide(self._find_ruined(here, there, skipped, are_joined=True))
        return tables

    def _find_missing_in_test(self, test: Table, hidden: list[str]) -> list[str]:
        train = self.tables.entries[ROWS].schema
        used = [name for name in train if name not in (*self.competition.not_features, *hidden)]
        absent = [name for name in used if name not in test.schema]
        empty = [
            name
            for name in used
            if test.schema.get(name, {}).get("empty") and not train[name].get("empty")
            if not matches_column(self.competition.allow, name)
        ]
        if absent:
            self.notes.append(f"Kept out, since the test file lacks them: {format_names(absent)}.")
        unread = [name for name in used if "ruined" in test.schema.get(name, {})]
        self.notes += [f"Kept out {name}. {test.schema[name]['ruined']}" for name in unread]
        if blank := [name for name in empty if name not in unread]:
            self.notes.append(
                f"Kept out, since they are empty in the test file: {format_names(blank)}. "
                f"To let one in, set {format_override('allow', blank[0])}"
            )
        return absent + blank + unread

    def _find_ruined(
        self, train: Table, test: Table, hidden: list[str], are_joined: bool = False
    ) -> list[str]:
        """Return the ruined columns that the models can do without, and refuse any other.

        Columns that `are_joined` from look-ups may be constant, as a calendar's year is.
        """
        competition, values = self.competition, self._learn_values(train)
        allowed = exclusion.find_named_columns(competition.allow, self.tables, ROWS)
        skipped = [name for name in train.schema if name in hidden or name in allowed]
        if competition.include and not competition.blocks:
            included = exclusion.find_named_columns(competition.include, self.tables, ROWS)
            skipped += [name for name in train.schema if name not in included]

        def build() -> Artifacts:
            found = ruined.find_ruined(values["values"], test, competition, skipped)
            found = [ruin for ruin in found if not (are_joined and ruin.is_constant)]
            columns = train.select(ruin.name for ruin in found if not ruin.is_empty)
            needed = [column.name for column in columns if leaks.is_useful(column, self.labels)]
            return {"problems": {ruin.name: ruin.problem for ruin in found}, "needed": needed}

        blocks = [(block.target, block.tables) for block in competition.blocks.values()]
        code = [code_key(module.__name__) for module in (ruined, leaks)]
        inputs = (values.key, test.key, self.labels.key, skipped, blocks, code)
        found = self.store.entry("guards", *inputs, build=build)
        problems: dict[str, str] = found["problems"]
        if needed := found["needed"]:
            name, others = needed[0], format_names(needed[1:])
            spec = competition.tables.get(self.columns[ROWS][name].tables[0])
            where = f"the test rows of {spec.files[-1]}" if spec else "the test file"
            raise UserError(
                f"In {where}, {name} {problems[name]}, and the models would lean on it. "
                f"Correct the file, or set {format_override('exclude', name)} to do without it, "
                f"or {format_override('allow', name)} to use it as it is."
                + (f" Also unlike the training file: {others}." if others else "")
            )
        self.notes += [
            f"Kept out, since in the test file {name} {problem}. "
            f"To let it in, set {format_override('allow', name)}"
            for name, problem in problems.items()
        ]
        return list(problems)

    def _find_leaks(
        self, train: _Features, get_test: Callable[[], _Features] | None, skip: list[str]
    ) -> list[str]:
        """Return the nearly perfect features that must stay out, and name those that stay in."""
        labels, allow = self.labels, self.competition.allow
        inputs = (train.key, labels.key, code_key(leaks.__name__))
        scores = self.store.entry(
            "guards", *inputs, build=lambda: {"scores": leaks.find_leaks(train.read(), labels)}
        )["scores"]
        names = [name for name in scores if name not in skip and not matches_column(allow, name)]
        if not names:
            return []
        test = get_test() if get_test else train if self.competition.features_known else None

        def build() -> Artifacts:
            here, there = train.read(), test.read() if test else pl.DataFrame()
            pairs = ((here[name], there.get_column(name, default=None)) for name in names)
            return {"reasons": [leaks.explain_leak(*pair, labels) for pair in pairs]}

        judged = self.store.entry("guards", *inputs, test and test.key, names, build=build)
        reasons = dict(zip(names, judged["reasons"], strict=True))
        measure = "R2" if labels.task.kind == "regression" else "AUC"
        why_used = "the test file has it filled" if get_test else "new rows are to have it too"
        for name, reason in reasons.items():
            evidence = f"{name} alone gives an out-of-fold {measure} of {scores[name]:.4f}"
            self.notes.append(
                f"Kept out as a likely leak: {evidence}, and {reason}. "
                f"To let it in, set {format_override('allow', name)}"
                if reason
                else f"Very strong: {evidence}. It is used, since {why_used}. "
                f"If it is known only after the outcome, set {format_override('exclude', name)}"
            )
        return [name for name in names if reasons[name]]

    def _check_names(self, features: list[tuple[str, str]], details: list[BlockOutput]) -> None:
        """Check that each name in `include`, `exclude`, `allow` and the fold steps exists."""
        competition = self.competition
        names = [*features, *((c, table) for table in self.columns for c in self.columns[table])]
        names += [(feature, output.name) for output in details for feature in output.names]
        names += [(column, RAW) for column in self.columns[ROWS]]
        blocks = (*competition.details, *competition.blocks, *competition.log_blocks)
        for key in ("include", "exclude", "allow"):
            check_patterns(key, getattr(competition, key), names + [("", b) for b in blocks])
        for owner, added in [("competition", {}), *self.model_steps.items()]:
            steps = {name: step for name, step in (competition.fold_steps | added).items() if step}
            check_step_names(owner, steps, features, list(competition.details))

    def _choose_origins(self, features: list[tuple[str, str]]) -> dict[str, str]:
        """Map each included feature to its source. A block's feature replaces a raw column."""
        origins: dict[str, str] = {}
        for feature, source in features:
            if origins.get(feature, RAW) != RAW:
                raise UserError(
                    f"The blocks {origins[feature]} and {source} both make {feature}. Rename one."
                )
            origins[feature] = source
        if not (include := self.competition.include):
            return origins
        raw = exclusion.find_named_columns(include, self.tables, ROWS)
        blocks = self.competition.blocks
        return {
            name: source
            for name, source in origins.items()
            if name in raw
            or (source in blocks and matches_column(include, name, source, *blocks[source].tables))
        }

    def _fit_layout(self, blocks: Blocks, origins: Mapping[str, str]) -> Entry:
        cv = self.competition.cv
        kept = cv.time_columns if cv.time_parts else ()  # Even a single year is part of the time.

        def build() -> Artifacts:
            features = gather_features(blocks, origins)
            layout = Layout.fit(((origins[each.name], each) for each in features), kept)
            # A run saves its layout, and so with it what new files are held to.
            typical = column_values.find_typical_row(self.tables.entries[ROWS], self.competition)
            return {**layout.artifacts, "values": self.values["values"], "typical": typical}

        key = digest_sources(blocks, origins.values())
        layout = self.store.entry("layouts", key, origins, kept, self.values.key, build=build)
        if not Layout(layout).columns:
            raise UserError(
                "No feature is left: every column is constant, excluded or kept out. "
                f"Check include and exclude. {' '.join(self.notes)}"
            )
        return layout

    def _fit_details_layout(self, output: BlockOutput) -> Entry:
        name, exclude = output.name, self.competition.exclude
        wanted = [feature for feature in output.names if not matches_column(exclude, feature, name)]

        def build() -> Artifacts:
            return Layout.fit((name, c) for c in output.read() if c.name in wanted).artifacts

        inputs = (output.entry.key, wanted, code_key(Layout.__module__))
        return self.store.entry("layouts", *inputs, build=build)


def _read_main(tables: LinkedTables) -> _Features:
    return _Features(tables.compute_key(ROWS), tables.read_main)


def _read_block(blocks: Blocks, name: str) -> _Features:
    output = blocks.get_output(name)
    return _Features(output.entry.key, output.read)

"""Deciding, on the training rows, which features the models get and which are kept out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import RAW, ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.labels import Labels
from foldstack.core.table import Table
from foldstack.data.patterns import check_patterns, escape_pattern, matches_column, matches_table
from foldstack.errors import UserError, format_names
from foldstack.features import exclusion, leaks
from foldstack.features.blocks import BlockOutput, Blocks
from foldstack.features.encoding import Layout
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan, digest_sources, gather_features
from foldstack.features.step_names import check_step_names
from foldstack.system.installation import quote_command
from foldstack.system.terminal import Terminal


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

    def __post_init__(self) -> None:
        self.competition = self.tables.competition
        self.columns = {name: self.tables.trace_columns(name) for name in self.tables.entries}
        self.notes: list[str] = []

    def make_plan(self, test: Table | None) -> FeaturePlan:
        competition, tables = self.competition, self._hide_columns(test)
        hidden: dict[str, list[str]] = {}
        blocks, kept_out = Blocks(tables, hidden, self.store), tables.hidden[ROWS]
        raw = [name for name in self.columns[ROWS] if name not in competition.not_features]
        features = [(name, exclusion.get_source(tables, name)) for name in raw]
        for name in competition.blocks:
            output = blocks.get_output(name)
            output.announce(self.terminal)
            excluded = exclusion.find_excluded_features(competition.exclude, output.names, name)
            hidden[name] = [f for f in output.names if f in excluded or f in kept_out]
            skipped = hidden[name] + output.unchanged
            hidden[name] += self._find_leaks(output.entry.key, output.read, skipped)
            features += [(feature, name) for feature in output.new_names]
        details = [
            blocks.get_output(name, is_details=True)
            for name, block in competition.details.items()
            if not competition.include or matches_table(competition.include, name, *block.tables)
            if not matches_table(competition.exclude, name, *block.tables)
        ]
        self._check_names(features, details)
        visible = [(f, source) for f, source in features if f not in hidden.get(source, kept_out)]
        return FeaturePlan(
            competition,
            {name: table.schema for name, table in tables.entries.items()},
            {name: list(columns) for name, columns in tables.hidden.items()},
            hidden,
            list(tables.emptied),
            self._fit_layout(blocks, self._choose_origins(visible)),
            {output.name: self._fit_details_layout(output) for output in details},
        )

    def _hide_columns(self, test: Table | None) -> LinkedTables:
        """Hide what is excluded, what the test rows lack, and what gives the target away."""
        exclude = self.competition.exclude
        emptied = exclusion.find_excluded_tables(self.competition)
        hidden = {t: exclusion.find_named_columns(exclude, self.tables, t) for t in self.columns}
        hidden[ROWS] += self._find_missing_in_test(test, hidden[ROWS]) if test else []
        tables = replace(self.tables, hidden=hidden, emptied=emptied)
        for column in self._find_leaks(tables.compute_key(ROWS), tables.read_main, hidden[ROWS]):
            name, (table, *_) = self.columns[ROWS][column]
            hidden[ROWS].append(column)
            if table != ROWS:
                hidden[table].append(name)  # A block may read the look-up table itself.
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
        if empty:
            self.notes.append(
                f"Kept out, since they are empty in the test file: {format_names(empty)}. "
                f"To let one in, set {_format_allow(empty[0])}"
            )
        return absent + empty

    def _find_leaks(self, key: str, read: Callable[[], pl.DataFrame], skip: list[str]) -> list[str]:
        def build() -> Artifacts:
            return {"scores": leaks.find_leaks(read(), self.labels)}

        inputs, allow = (key, self.labels.key, code_key(leaks.__name__)), self.competition.allow
        scores = self.store.entry("guards", *inputs, build=build)["scores"]
        names = [name for name in scores if name not in skip and not matches_column(allow, name)]
        measure = "R2" if self.labels.task.kind == "regression" else "AUC"
        self.notes += [
            f"Kept out as a likely leak: {name} alone gives an out-of-fold {measure} of "
            f"{scores[name]:.4f}. To let it in, set {_format_allow(name)}"
            for name in names
        ]
        return names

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
        def build() -> Artifacts:
            features = gather_features(blocks, origins)
            return Layout.fit((origins[feature.name], feature) for feature in features).artifacts

        key = digest_sources(blocks, origins.values())
        layout = self.store.entry("layouts", key, origins, build=build)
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


def _format_allow(name: str) -> str:
    """Write `allow=NAME` so that it can be pasted into a shell, whatever the name holds."""
    name = escape_pattern(name)
    quoted = name if {",", "'", "["}.isdisjoint(name) else f'"{name}"'
    return f"allow={quoted if quoted.isalnum() else quote_command([quoted])}"

"""Deciding, on the training rows, which features the models get and which are kept out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import RAW, ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.labels import Labels
from foldstack.core.table import Table
from foldstack.data.patterns import check_patterns, matches_column, matches_table
from foldstack.errors import UserError, listed
from foldstack.features import leaks
from foldstack.features.blocks import Blocks
from foldstack.features.encoding import learn_layout
from foldstack.features.exclusion import find_excluded_tables, find_named_columns
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan, gather_features, sources_key
from foldstack.features.step_names import check_step_names
from foldstack.system.installation import shell_line
from foldstack.system.terminal import Terminal


@dataclass
class Planner:
    """Builds the training rows' blocks in order, deciding what to keep out as it goes.

    What is kept out reads as null to everything after it, so it feeds no derived feature.
    """

    tables: LinkedTables
    labels: Labels
    store: Store
    terminal: Terminal
    model_steps: Mapping[str, dict[str, TargetSpec | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.competition = self.tables.competition
        self.homes = {name: self.tables.homes(name) for name in self.tables.entries}
        self.notes: list[str] = []
        # In a table that was made from logs, each column comes from a block.
        schema = self.tables.entries[ROWS].schema
        self.makers = {name: own["block"] for name, own in schema.items() if "block" in own}

    def plan(self, test: Table | None) -> FeaturePlan:
        tables = self._visible_tables(test)
        hidden: dict[str, list[str]] = {}
        blocks, out = Blocks(tables, hidden, self.store), tables.hidden[ROWS]
        raw = [name for name in self.homes[ROWS] if name not in self.competition.not_features]
        made = [(name, self.makers.get(name, RAW)) for name in raw]
        for name in self.competition.blocks:
            output = blocks.get_output(name)
            output.announce(self.terminal)
            entry = output.entry
            hidden[name] = [f for f in entry["names"] if self._excluded(f, name) or f in out]
            features = partial(entry.__getitem__, "features")
            passed_over = [*hidden[name], *entry["unchanged"]]
            hidden[name] += self._leaking(entry.key, features, passed_over)
            made += [(f, name) for f in entry["names"] if f not in entry["unchanged"]]
        details = {name: blocks.get_output(name, True).entry for name in self._wanted_details()}
        self._check_names(made, details)

        # A block's feature replaces the raw column of its name.
        origins: dict[str, str] = {}
        for feature, source in made:
            if feature in hidden.get(source, out):
                continue
            if origins.get(feature, RAW) != RAW:
                raise UserError(
                    f"The blocks {origins[feature]} and {source} both make {feature}. Rename one."
                )
            origins[feature] = source
        layout = self._layout(blocks, {f: s for f, s in origins.items() if self._included(f, s)})
        return FeaturePlan(
            self.competition,
            {name: entry.schema for name, entry in tables.entries.items()},
            {name: list(columns) for name, columns in tables.hidden.items()},
            hidden,
            list(tables.emptied),
            layout,
            {name: self._details_layout(name, entry) for name, entry in details.items()},
        )

    def _visible_tables(self, test: Table | None) -> LinkedTables:
        """Without what is excluded, what the test rows lack, and what gives the target away."""
        hidden = {
            table: find_named_columns(self.competition.exclude, self.tables, table)
            for table in self.homes
        }
        hidden[ROWS] += self._absent_from(test, hidden[ROWS]) if test else []
        tables = replace(self.tables, hidden=hidden, emptied=find_excluded_tables(self.competition))
        leaks = self._leaking(tables.key(ROWS), tables.features, hidden[ROWS])
        for column in leaks:
            # A block may read the look-up table itself.
            name, (table, *_) = self.homes[ROWS][column]
            hidden[table] += [name] if table != ROWS else []
        hidden[ROWS] += leaks
        return tables

    def _excluded(self, name: str, *owners: str) -> bool:
        return matches_column(self.competition.exclude, name, *owners)

    def _column_named(self, patterns: tuple[str, ...], table: str, column: str) -> bool:
        """By its name in this table or in the look-up table that brought it."""
        name, tables = self.homes[table][column]
        owners = [*tables, *([self.makers.get(column, RAW)] if table == ROWS else [])]
        return matches_column(patterns, column, *owners) or matches_column(
            patterns, name, tables[0]
        )

    def _included(self, feature: str, source: str) -> bool:
        include = self.competition.include
        if not include or (
            feature in self.homes[ROWS] and self._column_named(include, ROWS, feature)
        ):
            return True
        block = self.competition.blocks.get(source)
        return block is not None and matches_column(include, feature, source, *block.tables)

    def _wanted_details(self) -> list[str]:
        include = self.competition.include
        return [
            name
            for name, block in self.competition.details.items()
            if (not include or matches_table(include, name, *block.tables))
            and not matches_table(self.competition.exclude, name, *block.tables)
        ]

    def _absent_from(self, test: Table, hidden: list[str]) -> list[str]:
        own, theirs = self.tables.entries[ROWS].schema, test.schema
        used = [name for name in own if name not in (*self.competition.not_features, *hidden)]
        absent = [name for name in used if name not in theirs]
        empty = [
            name
            for name in used
            if theirs.get(name, {}).get("empty")
            and not own[name].get("empty")
            and not matches_column(self.competition.allow, name)
        ]
        if absent:
            self.notes.append(f"Kept out, since the test file lacks them: {listed(absent)}.")
        if empty:
            self.notes.append(
                f"Kept out, since they are empty in the test file: {listed(empty)}. "
                f"To let one in, set {_allowing(empty[0])}"
            )
        return absent + empty

    def _leaking(self, key: str, frame: Callable[[], pl.DataFrame], hidden: list[str]) -> list[str]:
        def build() -> Artifacts:
            return {"scores": leaks.leaking(frame(), self.labels)}

        inputs = (key, self.labels.key, code_key(leaks.__name__))
        scores = self.store.entry("guards", *inputs, build=build)["scores"]
        found = [
            n for n in scores if n not in hidden and not matches_column(self.competition.allow, n)
        ]
        measure = "R2" if self.labels.task.kind == "regression" else "AUC"
        self.notes += [
            f"Kept out as a likely leak: {name} alone gives an out-of-fold {measure} of "
            f"{scores[name]:.4f}. To let it in, set {_allowing(name)}"
            for name in found
        ]
        return found

    def _check_names(self, made: list[tuple[str, str]], details: Mapping[str, Entry]) -> None:
        competition = self.competition
        names = [*made, *((c, table) for table, homes in self.homes.items() for c in homes)]
        names += [(feature, name) for name, entry in details.items() for feature in entry["names"]]
        names += [(c, RAW) for c in self.homes[ROWS]]
        names += [("", name) for name in (*competition.details, *competition.blocks)]
        names += [("", name) for name in competition.log_blocks]
        for key in ("include", "exclude", "allow"):
            check_patterns(key, getattr(competition, key), names)
        check_step_names("competition", competition.fold_steps, made, list(competition.details))
        for name, own in self.model_steps.items():
            steps = {label: step for label, step in (competition.fold_steps | own).items() if step}
            check_step_names(name, steps, made, list(competition.details))

    def _layout(self, blocks: Blocks, origins: Mapping[str, str]) -> Entry:
        def build() -> Artifacts:
            return learn_layout((origins[c.name], c) for c in gather_features(blocks, origins))

        key = sources_key(blocks, origins.values())
        layout = self.store.entry("layouts", key, origins, build=build)
        if not layout["columns"]:
            raise UserError(
                "No feature is left: every column is constant, excluded or kept out. "
                f"Check include and exclude. {' '.join(self.notes)}"
            )
        return layout

    def _details_layout(self, name: str, made: Entry) -> Entry:
        wanted = [feature for feature in made["names"] if not self._excluded(feature, name)]

        def build() -> Artifacts:
            features = made["features"].drop(OWNER)
            return learn_layout((name, features[feature]) for feature in wanted)

        code = code_key(learn_layout.__module__)
        return self.store.entry("layouts", made.key, wanted, code, build=build)


def _allowing(name: str) -> str:
    """As it must be typed in a shell: a column's name is anybody's text."""
    plain = name if {",", "'", "["}.isdisjoint(name) else f'"{name}"'
    return f"allow={plain if plain.isalnum() else shell_line([plain])}"

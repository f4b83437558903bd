"""From linked tables to the matrix: what is left out, what is built, and how it is encoded."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from foldstack import guards
from foldstack.blocks.building import OWNER, Blocks
from foldstack.blocks.encoding import encode, learn_layout
from foldstack.blocks.linking import Linked
from foldstack.blocks.selection import check_patterns, named_by
from foldstack.competition import ROWS, Competition
from foldstack.errors import UserError, listed, suggestion
from foldstack.labels import Labels
from foldstack.matrix import Matrix, stored_columns
from foldstack.source_code import code_key
from foldstack.store import Entry, Parts, Store, digest
from foldstack.tables.options import Schema
from foldstack.terminal import Terminal
from foldstack.training.models import StoredMatrix

RAW = "raw"


@dataclass(frozen=True)
class FeaturePlan:
    """All that was learned from the training rows, so that any rows get the same features."""

    competition: Competition
    schemas: dict[str, Schema]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: Entry
    details: dict[str, Entry]

    def linked(self, entries: Mapping[str, Entry]) -> Linked:
        return Linked(self.competition, entries, self.hidden_columns, self.emptied, self.schemas)

    def matrix(self, entries: Mapping[str, Entry], store: Store) -> StoredMatrix:
        blocks = Blocks(self.linked(entries), self.hidden_features, store)
        used = {column.source for column in stored_columns(self.layout)}
        sources = {name: blocks.block(name) for name in self.competition.blocks if name in used}

        def build() -> Parts:
            features = {name: values for name, (_, values) in _gathered(blocks, sources).items()}
            return _encoded(features, self.layout, entries[ROWS]["rows"]).parts()

        def details(name: str) -> Entry:
            made, layout = blocks.details(name), self.details[name]

            def build() -> Parts:
                frame = made["features"]
                matrix = _encoded(frame.to_dict(), layout, frame.height)
                return replace(matrix, owner=frame[OWNER].to_numpy()).parts()

            return store.entry(
                "matrices", made.key, layout.key, code_key(encode.__module__), build=build
            )

        main = store.entry("matrices", _sources_key(blocks, sources), self.layout.key, build=build)
        return StoredMatrix(main, {name: details(name) for name in self.details})


def _encoded(features: Mapping[str, pl.Series], layout: Entry, rows: int) -> Matrix:
    if gone := [column for column in stored_columns(layout) if column.name not in features]:
        raise UserError(
            f"The block {gone[0].source} no longer gives {listed(column.name for column in gone)}, "
            "which the models were trained on. A block must give the same columns for any rows; "
            "if its code has changed, restore it or train again."
        )
    return encode(features, layout, rows)


def _gathered(blocks: Blocks, sources: Mapping[str, Entry]) -> dict[str, tuple[str, pl.Series]]:
    """Each feature's source and values. A block's feature replaces the raw column of its name."""
    features = {column.name: (RAW, column) for column in blocks.tables.features()}
    for name, entry in sources.items():
        features |= {column.name: (name, column) for column in entry["features"]}
    return features


def _sources_key(blocks: Blocks, sources: Mapping[str, Entry]) -> str:
    keys = [(name, entry.key) for name, entry in sources.items()]
    return digest(blocks.tables.key(ROWS), keys, code_key(encode.__module__))


@dataclass
class Planner:
    """Builds the training rows' blocks in order, deciding what to keep out as it goes.

    What is kept out reads as null to everything after it, so it feeds no derived feature.
    """

    tables: Linked
    labels: Labels
    store: Store
    terminal: Terminal

    def __post_init__(self) -> None:
        self.competition = self.tables.competition
        self.notes: list[str] = []
        self.kept_out: list[str] = []

    def plan(self, test: Entry | None) -> FeaturePlan:
        competition, exclude = self.competition, self.competition.exclude
        columns = {name: self.tables.schema(name).names() for name in self.tables.entries}
        emptied = [name for name in competition.tables if named_by(exclude, name)]
        hidden_columns = {
            name: [c for c in own if named_by(exclude, c, *self._owners(name, c))]
            for name, own in columns.items()
        }
        hidden_columns[ROWS] += self._absent_from(test, hidden_columns[ROWS])
        tables = replace(self.tables, hidden=hidden_columns, emptied=emptied)
        hidden_columns[ROWS] += self._leaking(
            tables.key(ROWS), tables.features, hidden_columns[ROWS]
        )

        hidden: dict[str, list[str]] = {}
        blocks, sources = Blocks(tables, hidden, self.store), {}
        for name in competition.blocks:
            entry = sources[name] = self._built(name, blocks.block(name))
            out = [
                feature
                for feature in entry["names"]
                if named_by(exclude, feature, name) or feature in hidden_columns[ROWS]
            ]
            hidden[name] = out + self._leaking(
                entry.key, partial(entry.__getitem__, "features"), out
            )

        origins = {c: RAW for c in columns[ROWS] if c not in competition.not_features}
        for name, entry in sources.items():
            if twice := [f for f in entry["names"] if f in origins and f not in columns[ROWS]]:
                raise UserError(
                    f"The blocks {origins[twice[0]]} and {name} both make {listed(twice)}. "
                    "Rename one."
                )
            origins |= dict.fromkeys(entry["names"], name)
        self._check_names(columns, origins)
        unused = {*hidden_columns[ROWS], *(name for names in hidden.values() for name in names)}
        wanted = [
            f for f, source in origins.items() if f not in unused and self._included(f, source)
        ]
        details = {name: self._details_layout(blocks, name) for name in self._wanted_details()}
        schemas = {name: entry["schema"] for name, entry in tables.entries.items()}
        layout = self._layout(blocks, sources, wanted)
        return FeaturePlan(competition, schemas, hidden_columns, hidden, emptied, layout, details)

    def _owners(self, table: str, column: str) -> Iterator[str]:
        """The table that a column is in, or the look-up table that brought it there."""
        if column in self.tables.entries[table]["schema"]:
            yield table if table != ROWS else RAW
        else:
            yield from (
                n for n in self.competition.lookups(table) if column in self.tables.schema(n)
            )

    def _included(self, feature: str, source: str) -> bool:
        block = self.competition.blocks.get(source)
        owners = [source, *block.tables] if block else list(self._owners(ROWS, feature))
        return not self.competition.include or named_by(self.competition.include, feature, *owners)

    def _wanted_details(self) -> list[str]:
        include, exclude = self.competition.include, self.competition.exclude
        return [
            name
            for name, block in self.competition.details.items()
            if (not include or named_by(include, name, *block.tables))
            and not named_by(exclude, name, *block.tables)
        ]

    def _absent_from(self, test: Entry | None, hidden: list[str]) -> list[str]:
        if test is None:
            return []
        own, theirs = self.tables.entries[ROWS]["schema"], test["schema"]
        skipped = self.competition.not_features | set(hidden)
        absent = [name for name in own if name not in theirs and name not in skipped]
        empty = [
            name
            for name, entry in theirs.items()
            if name in own
            and name not in skipped
            and entry.get("empty")
            and not own[name].get("empty")
            if not named_by(self.competition.allow, name)
        ]
        if absent:
            self.notes.append(f"Kept out, since the test file lacks them: {listed(absent)}.")
        if empty:
            self.notes.append(
                f"Kept out, since they are empty in the test file: {listed(empty)}. "
                f"To let one in, set allow={empty[0]}"
            )
        self.kept_out += absent
        return absent + empty

    def _leaking(self, key: str, frame: Callable[[], pl.DataFrame], hidden: list[str]) -> list[str]:
        def build() -> Parts:
            return {"scores": guards.leaking(frame(), self.labels)}

        inputs = (key, self.labels.key, code_key(guards.__name__))
        scores = self.store.entry("guards", *inputs, build=build)["scores"]
        found = [n for n in scores if n not in hidden and not named_by(self.competition.allow, n)]
        measure = "R2" if self.labels.task.kind == "regression" else "AUC"
        self.notes += [
            f"Kept out as a likely leak: {name} alone gives an out-of-fold {measure} of "
            f"{scores[name]:.4f}. To let it in, set allow={name}"
            for name in found
        ]
        return found

    def _built(self, name: str, entry: Entry) -> Entry:
        start, cached = time.perf_counter(), entry.exists()
        count = len(entry["names"])
        how = "cached" if cached else f"built in {time.perf_counter() - start:.1f} s"
        self.terminal.say("Block", f"{name}: {count} features, {how}")
        return entry

    def _check_names(self, columns: Mapping[str, list[str]], origins: Mapping[str, str]) -> None:
        competition = self.competition
        names = [*origins.items(), *((c, table) for table, own in columns.items() for c in own)]
        names += [(name, name) for name in (*competition.details, *competition.blocks)]
        for key in ("include", "exclude", "allow"):
            check_patterns(key, getattr(competition, key), names)
        for name, step in competition.fold_steps.items():
            arguments = step.recipe.arguments
            for key, known in (
                ("columns", origins),
                ("groups", origins),
                ("details", competition.details),
            ):
                if unknown := [c for c in _flat(arguments.get(key, [])) if c not in known]:
                    raise UserError(
                        f"competition.fold_steps.{name}.{key} names {unknown[0]}, which does not "
                        f"exist. {suggestion(unknown[0], known)}"
                    )

    def _layout(self, blocks: Blocks, sources: Mapping[str, Entry], wanted: list[str]) -> Entry:
        def build() -> Parts:
            features = _gathered(blocks, sources)
            return learn_layout({name: features[name] for name in wanted})

        layout = self.store.entry("layouts", _sources_key(blocks, sources), wanted, build=build)
        if not layout["columns"]:
            raise UserError(
                "No feature is left: every column is constant, excluded or kept out. "
                f"Check include and exclude. {' '.join(self.notes)}"
            )
        return layout

    def _details_layout(self, blocks: Blocks, name: str) -> Entry:
        made = blocks.details(name)

        def build() -> Parts:
            return learn_layout({c.name: (name, c) for c in made["features"].drop(OWNER)})

        return self.store.entry("layouts", made.key, code_key(encode.__module__), build=build)


def _flat(names: object) -> Iterable[str]:
    if isinstance(names, list | tuple):
        return [name for part in names for name in _flat(part)]
    return [str(names)]

"""Searching a folder for side tables, and writing what is found into the competition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import ROWS, Competition, TableSpec
from foldstack.data.column_lookup import find_column
from foldstack.data.file_roles import guess_role
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.infer_columns import infer_roles, read_training_table
from foldstack.data.patterns import escape_pattern, matches_column, matches_table
from foldstack.data.tables.names import UNNAMED
from foldstack.errors import UserError
from foldstack.features.discovery import candidates, outcomes
from foldstack.features.discovery.candidates import Candidate, Unused
from foldstack.features.discovery.columns import choose_pivots, list_row_numbers
from foldstack.features.discovery.cutoff import (
    LaterRowsError,
    can_be_cut,
    ends_with_training,
    find_later_date,
    has_later_rows,
    infer_cutoff,
)
from foldstack.features.discovery.links import (
    KEY_NAME,
    MIN_OVERLAP,
    Parent,
    infer_link,
    list_keys,
    may_join,
    name_ids,
)
from foldstack.features.joins import count_joins, is_too_rare, trace_path
from foldstack.features.linking import LinkedTables
from foldstack.features.table_files import TablePair, read_pair

DECIDED_KEYS = {"tables", "cutoff", "exclude"}
DECIDING_KEYS = DECIDED_KEYS | {
    "id",
    "target",
    "targets",
    "weight",
    "types",
    "read",
    "encoding",
    "encodings",
    "allow",
    "allow_unjoined",
}
RESEMBLES = "it has most of the main table's columns, as a copy or an original data set has"
ENDS_WITH_TRAINING = (
    "it ends with the training rows, so validation rows would see recent rows of it that the later "
    "test rows cannot; allow_unjoined=true accepts that"
)
NO_LINK = "no column has both the name and the values of a key of the training rows"


class MainFiles(NamedTuple):
    train: RawFile
    test: RawFile | None
    sample: RawFile | None


def search_folder(
    folder: DataFolder, main: MainFiles, tables: Sequence[Candidate], needs_cutoff: bool
) -> tuple[Competition, Unused]:
    """Return the competition with the tables that link to its main files, and why others do not.

    A step that only describes the files `needs_cutoff` for none of them, so it may stay undecided.
    """
    given, unused, readable = folder.competition, Unused(), list[Candidate]()
    for table in tables:
        try:
            reason = _rule_out(table, main, given)
        except UserError as error:
            reason = _explain_unreadable(error)
        if reason:
            unused |= {raw.name: reason for raw in table.files}
        else:
            readable.append(table)
    names = [table.name for table in tables]
    # A table that is excluded is not there at all, so its name would match nothing.
    gone = [n for n in names if matches_table(given.exclude, n)]
    given = given.model_copy(
        update={"exclude": tuple(p for p in given.exclude if not matches_table([p], *gone))}
    )
    if not readable:
        return given, unused

    def build() -> Artifacts:
        search = _Search(replace(folder, competition=given), main, needs_cutoff)
        decided = search.run(readable).to_plain()
        return {
            "keys": {k: v for k, v in decided.items() if k in DECIDED_KEYS},
            "unused": search.unused,
        }

    files = [raw and [raw.key, raw.name] for raw in (*main, main.train.labels)]
    others = [[table.name, *([raw.key, raw.name] for raw in table.files)] for table in readable]
    keys = {key: value for key, value in given.to_plain().items() if key in DECIDING_KEYS}
    inputs = (files, others, keys, needs_cutoff, code_key(__name__))
    entry = folder.store.entry("found_tables", *inputs, build=build)
    decided = Competition.model_validate(entry["keys"])
    update = {key: getattr(decided, key) for key in DECIDED_KEYS}
    return given.model_copy(update=update), unused | entry["unused"]


def _rule_out(table: Candidate, main: MainFiles, given: Competition) -> str | None:
    if matches_table(given.exclude, table.name):
        return "exclude names it"
    for raw in table.files:
        # A file's kind is told by its first bytes, so a damaged one reads as a line of text.
        if (
            candidates.BINARY_FILE.search(raw.name)
            and len(raw.header) == 1
            and not raw.table({}).height
        ):
            return "it cannot be read as a table. Save or download it again"
    asked = main.sample.header[1:] if main.sample and main.test else []
    labels = [name for name in asked if main.test and not find_column(name, main.test.header)]
    absent = [c for c in main.train.header if main.test and not find_column(c, main.test.header)]
    labels += given.label_columns or (absent if len(absent) == 1 and absent != [UNNAMED] else [])
    reasons = (candidates.rule_out(raw.header, main.train.header, labels) for raw in table.files)
    return next(filter(None, reasons), None)


def _explain_unreadable(error: UserError) -> str:
    return f"it cannot be read as a table. {str(error).rstrip('.')}"


@dataclass
class _Search:
    """The tables that are joined so far, each of which may be the parent of further ones."""

    folder: DataFolder
    files: MainFiles
    needs_cutoff: bool
    specs: dict[str, TableSpec] = field(default_factory=dict)
    unused: Unused = field(default_factory=dict)
    excluded: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given, (train, test, _) = self.folder.competition, self.files
        roles = infer_roles(given, *self.files)
        self.competition = given.model_copy(update=vars(roles) | {"tables": {}, "cutoff": None})
        self.cutoff = roles.cutoff
        rows = later = read_training_table(train, roles)
        labels = {*self.competition.label_columns, roles.weight}
        if test:
            like = {name: entry for name, entry in rows.schema.items() if name not in roles.id}
            later = test.table(dict.fromkeys(roles.id, "id"), like, roles.id, may_be_ruined=True)
        self.pairs = {ROWS: TablePair(rows, later)}
        shared = {n: e for n, e in rows.schema.items() if n in later.schema and n not in labels}
        ids = roles.id if set(roles.id) <= shared.keys() else ()
        self.main = Parent(ROWS, [rows, later] if test else [rows], shared, ids)

    def run(self, tables: Sequence[Candidate]) -> Competition:
        """Join the tables level by level, so that each hangs as near the main table as it can."""
        other_ids = tuple(name for table in tables for name in name_ids(table.name))
        waiting, parents = list(tables), [replace(self.main, other_ids=other_ids)]
        while parents and waiting:
            tried, waiting, level, parents = waiting, [], parents, []
            for table in tried:
                try:
                    joined, reason = self._join(table, level)
                except UserError as error:
                    joined, reason = [], _explain_unreadable(error)
                parents += joined
                if reason:
                    self.unused |= {raw.name: reason for raw in table.files}
                elif not joined:
                    waiting.append(table)
        self.unused |= {raw.name: NO_LINK for table in waiting for raw in table.files}
        return self._conclude()

    def _join(self, table: Candidate, level: Sequence[Parent]) -> tuple[list[Parent], str | None]:
        """Join the table to each parent that it links to, or give the reason to leave it out."""
        labels, joined = self.competition.label_columns, list[Parent]()
        if reason := candidates.rule_out(table.header, self.files.train.header, labels):
            return [], reason
        for parent in (p for p in level if may_join(table.header, table.name, p)):
            if not table.tables[0].height:
                return [], "it has no rows"
            spec = infer_link(table, parent)
            if parent.name == ROWS and (reason := self._find_danger(table, spec)):
                return [], reason
            if spec is None:
                continue
            name = f"{parent.name}_{table.name}" if joined else table.name
            name = candidates.choose_name(name, self.specs)
            if reason := self._add(name, table, spec):
                return joined, None if joined else reason
            schema = {n: e for n, e in table.schema.items() if n not in spec.key_columns}
            is_child = not self.specs[name].lookup
            joined.append(Parent(name, [self.pairs[name].train], schema, (), is_child))
            if is_child:
                break
        return joined, None

    def _add(self, name: str, table: Candidate, spec: TableSpec) -> str | None:
        """Add the table, or say why it must not give features."""
        spec = spec.model_copy(update={"types": table.given.types})
        is_row_for_row, labels = self._is_row_for_row(spec), self.competition.label_columns
        if outcomes.is_named_outcome(table, is_row_for_row):
            return "its name suggests labels, predictions or folds"
        excluded = outcomes.list_outcome_columns(table, spec, labels, is_row_for_row)
        excluded = [c for c in excluded if not matches_column(self.competition.allow, c, name)]
        others = table.schema.keys() - {*spec.key_columns, *excluded, UNNAMED}
        if excluded and len(excluded) >= len(others):
            return f"its column {excluded[0]} suggests labels, predictions or folds"
        pair = read_pair(table.files, name, spec)
        if is_row_for_row:
            # A row's only event, such as its closure, is under the rules of the cut-off too.
            child = spec.model_copy(update={"lookup": False, "keep_first": False})
            if has_later_rows(self._link({name: child}, {name: pair}), name):
                spec = child
        batches = self._link({name: spec}, {name: pair})
        if reason := self._check_test_rows(batches, name) or self._check_lookup(batches, name):
            return reason
        if not spec.lookup:
            spec = spec.model_copy(update={"pivot": choose_pivots(table, spec)})
        self.specs[name], self.pairs[name] = spec, pair
        self.excluded[name] = excluded + list_row_numbers(table, spec)
        return None

    def _find_danger(self, table: Candidate, spec: TableSpec | None) -> str | None:
        """Say why a table that would join the main one is no table about its rows."""
        key = spec.parent_columns if spec else ()
        columns = [name for name in self.main.schema if name != UNNAMED]
        if candidates.resembles(table.header, columns, key):
            is_history = spec and not spec.lookup and all(map(KEY_NAME.search, spec.key_columns))
            if not is_history or self._repeats_main_rows(table):
                return RESEMBLES
        if spec and self._has_restarted_keys(table, spec):
            return (
                f"the test rows' {spec.joins_on} starts again, so they would get the training "
                "rows' values"
            )
        is_bare = spec and table.schema.keys() <= {*spec.key_columns, UNNAMED}
        if (
            spec
            and is_bare
            and key == self.main.ids
            and table.select(spec.key_columns).is_unique().all()
        ):
            return "it has only ids"
        return None

    def _has_restarted_keys(self, table: Candidate, spec: TableSpec) -> bool:
        """Return whether one file would serve training and test rows that only share a number."""
        if spec.test_file or len(self.main.tables) == 1:
            return False
        rows = [main.select(spec.parent_columns) for main in self.main.tables]
        train, test = map(list_keys, rows)
        shared = int(test.is_in(train.implode()).sum())
        is_unique = [len(train), len(test)] == [frame.height for frame in rows]
        if not is_unique or shared < MIN_OVERLAP * min(len(train), len(test)):
            return False
        numbers = test.cast(pl.Int64, strict=False).sort()
        counts_rows = not numbers.has_nulls() and numbers.diff().eq(1).all()
        is_id = spec.parent_columns == self.main.ids
        return (is_id and counts_rows) or guess_role(spec.file) is not None

    def _is_row_for_row(self, spec: TableSpec) -> bool:
        is_main_lookup = spec.lookup and spec.parent == ROWS
        return is_main_lookup and self.main.tables[0].select(spec.parent_columns).is_unique().all()

    def _repeats_main_rows(self, table: Candidate) -> bool:
        schema = self.main.schema
        shared = {n: c for n in schema if n != UNNAMED and (c := find_column(n, table.schema))}
        ours, theirs = (
            list_keys(rows.select(pl.all().cast(pl.String).fill_null("")))
            for rows in (self.main.tables[0].select(shared), table.select(list(shared.values())))
        )
        return int(ours.is_in(theirs.implode()).sum()) >= MIN_OVERLAP * len(ours)

    def _link(
        self, specs: dict[str, TableSpec], pairs: dict[str, TablePair], cutoff: str | None = None
    ) -> list[LinkedTables]:
        competition = self.competition.model_copy(
            update={"tables": self.specs | specs, "cutoff": cutoff}
        )
        return [
            LinkedTables(competition, {n: pair[side] for n, pair in (self.pairs | pairs).items()})
            for side in range(len(self.main.tables))
        ]

    def _check_lookup(self, batches: Sequence[LinkedTables], name: str) -> str | None:
        """Say why a look-up of the main rows seems to have been written after their outcomes."""
        specs = batches[0].competition.tables
        if not all(specs[step].lookup for step in trace_path(specs, name)):
            return None
        if column := outcomes.find_label_summary(batches[0], name):
            return f"its {column} sums up the training rows' labels"
        amended = self.folder.competition.tables.get(name, specs[name])
        if (
            self.cutoff == ""
            or amended.is_timeless
            or not (dates := find_later_date(batches, name))
        ):
            return None
        return (
            f"its {dates[0]} follows the {dates[1]} of some training rows, so it may know their "
            f"future; competition.tables.{name}.time=false says that it does not"
        )

    def _check_test_rows(self, batches: Sequence[LinkedTables], name: str) -> str | None:
        """Say why the table serves the training rows alone, as one that ends with them does."""
        if len(batches) == 1:
            return None
        before, now = (count_joins(rows, self.folder.store)[name] for rows in batches)
        spec = batches[0].competition.tables[name]
        counts = (
            f"on {spec.key}, it joins {before['joined']:,} of {before['rows']:,} training rows but "
            f"{now['joined']:,} of {now['rows']:,} test rows"
        )
        if not now["joined"]:
            return counts
        if not can_be_cut(batches, name) and outcomes.gives_labels_away(
            batches[0], name, before, now
        ):
            return f"{counts}, and having a row in it gives a training row's label away"
        if is_too_rare(spec, before, now) and not self.competition.allow_unjoined:
            return f"{counts}; allow_unjoined=true accepts that"
        return None

    def _settle_times(self) -> Competition:
        """Infer the cut-off, doing without the children that the test rows come too late for."""
        try:
            timed = infer_cutoff(self._link({}, {}, self.cutoff), self.specs)
        except LaterRowsError:
            if self.needs_cutoff:
                raise
            return self.competition.model_copy(update={"tables": self.specs})
        batches = self._link(timed.tables, {}, timed.cutoff)
        ended = {name for name in self.specs if ends_with_training(batches, name)}
        if not ended or self.competition.allow_unjoined:
            return timed
        for name, spec in timed.tables.items():
            if ended.intersection(trace_path(timed.tables, name)):
                reason = (
                    ENDS_WITH_TRAINING
                    if name in ended
                    else f"it joins {spec.parent}, which is not used"
                )
                self.unused |= dict.fromkeys(spec.files, reason)
                del self.specs[name], self.pairs[name], self.excluded[name]
        for spec in self.specs.values():
            # A look-up may still serve another parent.
            self.unused = {file: why for file, why in self.unused.items() if file not in spec.files}
        return self._settle_times()

    def _conclude(self) -> Competition:
        """Apply the user's amendments, and then settle the cut-off."""
        given = self.folder.competition
        for name in self.specs.keys() & given.tables.keys():
            amended = given.tables[name].model_dump(by_alias=True, exclude_unset=True)
            self.specs[name] = TableSpec.model_validate(self.specs[name].to_plain() | amended)
        # The tables that the YAML lists have their own times, so they leave no cutoff to infer.
        listed = {name: spec for name, spec in given.tables.items() if spec.file}
        timed = self._settle_times()
        cutoff = given.cutoff if listed or given.cutoff is not None else timed.cutoff
        tables = timed.tables if cutoff == timed.cutoff or given.cutoff else self.specs
        columns = [f"{name}.{c}" for name, columns in self.excluded.items() for c in columns]
        exclude = (*given.exclude, *map(escape_pattern, columns))
        return given.model_copy(
            update={"tables": listed | tables, "cutoff": cutoff, "exclude": exclude}
        )

"""The data folder of a competition with `logs`, whose train and test files hold searches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from foldstack.cache.source_code import blame_user_code, code_key
from foldstack.cache.store import Artifacts, digest
from foldstack.data.column_lookup import find_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError, format_names
from foldstack.ranking.assembly import assemble
from foldstack.ranking.attributes import PAST_BOOKINGS, find_unnamed_columns
from foldstack.ranking.log_options import LogOptions, parse_log_options
from foldstack.ranking.log_tables import (
    COLUMNS,
    KEYS,
    check_one_clock,
    match_columns,
    read_log_table,
)
from foldstack.ranking.logs import Logs
from foldstack.ranking.main_table import MainFile, build_main_table, hide_excluded
from foldstack.system.terminal import Terminal

# Each table's files are listed oldest first. The searches are under "train" and "test".
Files = dict[str, list[RawFile]]
LOG_TABLES = ("events", "cars", "renters", "availability")
NEEDED = ("events", "cars")
ASSEMBLED = ("train", "test", "events", "cars", "renters")
READ_OPTIONS = {"searches", "events", "cars", "renters", "separator", "time_unit", "actions"}
SAME_EVENT = ["renter_id", "time", "action", "car_id"]


@dataclass(frozen=True)
class LogFolder(DataFolder):
    threads: int = 1
    terminal: Terminal | None = None

    @cached_property
    def options(self) -> LogOptions:
        return parse_log_options(self.competition)

    def find_main_file(self, role: str) -> RawFile | None:
        raw = self._find_searches(role)
        if role in ("train", "test") and raw and not self.options.adapter:
            check_one_clock(raw, self.files["events"][0], self.options)
        if role == "train" and raw:
            self._note_unused_rules()
            self._note_unnamed_columns()
            table = build_main_table(self.logs, self.competition, False, terminal=self.terminal)
            return MainFile.wrap(raw, table, _hash_files({**self.files, "test": []}))
        if role == "test" and self.options.adapter and self.competition.test is not False:
            raw = raw or (self._find_searches("train") if "test" in self.files else None)
        return self.build_test_file(raw) if role == "test" and raw else raw

    def _note_unused_rules(self) -> None:
        sides = {"cars": self.options.car_types, "renters": self.options.renter_types}
        for table, rules in sides.items():
            present = {*self.logs.entry.scan_empty(table).collect_schema(), *PAST_BOOKINGS}
            lacking = [name for name in (rules.columns if rules else ()) if name not in present]
            if lacking and self.terminal:
                names = format_names(lacking)
                self.terminal.note(f"The {table} have no {names}, so types ignore that.")

    def _note_unnamed_columns(self) -> None:
        for table in ("cars", "renters"):
            if (unnamed := find_unnamed_columns(self.logs, table)) and self.terminal:
                self.terminal.note(
                    f"Kept out, since they may be newer than the searches: the {table}' "
                    f"{format_names(unnamed)}. List those that were known at each search in "
                    f"competition.logs.{table}.features."
                )

    def _find_searches(self, role: str) -> RawFile | None:
        raw, read = super().find_main_file(role), self.options.searches.read
        changes = read.to_plain() if read else {}
        return raw and replace(raw, options=raw.options.replace(**changes))

    @cached_property
    def files(self) -> Files:
        """The files of the training logs."""
        train = self._find_searches("train")
        if train is None:
            raise UserError("There is no file of searches. Set train.")
        if self.options.adapter:
            return self._run_adapter(train)
        files = {name: self._find_file(name, self, needed=name in NEEDED) for name in LOG_TABLES}
        return {"train": [train], **files}

    @cached_property
    def logs(self) -> Logs:
        """The logs without the test searches, so that a new test file retrains nothing."""
        logs = self._assemble({**self.files, "test": []})
        return hide_excluded(logs, self.competition.exclude)

    @cached_property
    def all_logs(self) -> Logs:
        """The logs with the test searches, and with nothing excluded."""
        test = None if self.options.adapter else self._find_searches("test")
        return self._assemble(self._add_test_files(test) if test else self.files)

    def build_test_file(self, searches: RawFile, newer: DataFolder | None = None) -> MainFile:
        """Build the searches' table. Logs in `newer`, or beside them, extend the training logs."""
        files = self._add_test_files(searches, newer)
        logs = hide_excluded(self._assemble(files), self.competition.exclude)
        absent = self._find_absent_columns(files)
        table = build_main_table(logs, self.competition, True, absent)
        return MainFile.wrap(searches, table, _hash_files(files))

    def _add_test_files(self, searches: RawFile, newer: DataFolder | None = None) -> Files:
        # A saved run's folder may have gone, and then the new logs must stand alone.
        has_train = "train" in self.frames or self.has(str(self.competition.train))
        has_train = has_train or Path(str(self.competition.train)).is_file()
        old = self.files if has_train or self.competition.train is None else {}
        if not self.options.adapter:
            old = old or {name: self._find_file(name, self) for name in LOG_TABLES}
            new = {name: self._find_newer(name, searches, newer) for name in ("train", *LOG_TABLES)}
            new["test"] = [searches]
        elif has_train and searches.key == self._find_searches("train").key:  # type: ignore[union-attr]
            return old
        else:
            old, new = {**old, "test": []}, self._run_adapter(searches)
            new["test"] = [*new.pop("train", []), *new.get("test", [])]
        files = {
            name: list({raw.key: raw for raw in [*old.get(name, []), *new.get(name, [])]}.values())
            for name in {*old, *new}
        }
        if lacking := [name for name in NEEDED if not files.get(name)]:
            raise UserError(f"{searches.name} needs the {lacking[0]}. Put their file beside it.")
        return files

    def _get_file_name(self, name: str) -> str:
        if name == "train":
            return str(self.competition.train)
        return str(self.options.get_table(name).file or f"{name}.csv")

    def _find_file(self, name: str, folder: DataFolder, needed: bool = False) -> list[RawFile]:
        table, file = self.options.get_table(name), self._get_file_name(name)
        if name in self.frames:
            return [self._open(self.frames[name], name, table.read)]
        if needed or (table.file and folder is self and self.sources) or folder.has(file):
            file = file if folder is self else Path(file).name
            return [folder.find_file(file, f"competition.logs.{name}.file", table.read)]
        return []

    def _find_newer(self, name: str, searches: RawFile, newer: DataFolder | None) -> list[RawFile]:
        if newer:
            return self._find_file(name, newer)
        if name in self.frames or not isinstance(searches.content, Source):
            return []
        file = searches.content.path.with_name(Path(self._get_file_name(name)).name)
        read = self.options.get_table(name).read
        return [self._open(Source(file), file.name, read)] if file.is_file() else []

    def _run_adapter(self, raw: RawFile) -> Files:
        adapter = self.options.adapter
        assert adapter is not None

        def build() -> Artifacts:
            with blame_user_code("The logs' adapter", adapter.target.rpartition(".")[0]):
                tables = dict(adapter.recipe(raw.table(self.competition.types).read()))
            if lacking := {"train", *NEEDED} - tables.keys():
                raise UserError(f"{adapter.target} gives no {min(lacking)}. Return that table too.")
            return tables

        inputs = (raw.table(self.competition.types).key, adapter.recipe.key)
        entry = self.store.entry("adapted", *inputs, build=build)
        sources = {n: Source(file) if (file := entry.locate(n)) else entry[n] for n in entry}
        return {
            name: [RawFile(f"{raw.name} ({name})", source, ReadOptions(), self.store)]
            for name, source in sources.items()
        }

    def _find_absent_columns(self, files: Files) -> list[str]:
        """Return the further columns of the training searches that the test searches lack."""
        if not files.get("train"):
            return []
        train, test = files["train"][0], files["test"][-1]
        in_train, in_test = (match_columns("searches", raw, self.options) for raw in (train, test))
        if lacking := [column for name, column in in_train.items() if name not in in_test]:
            raise UserError(f"{test.name} lacks {lacking[0]}, which {train.name} has. Add it.")
        further = (column for column in train.header if column not in in_train.values())
        return [column for column in further if not find_column(column, test.header)]

    def read(self, name: str, files: Sequence[RawFile]) -> pl.DataFrame:
        """Read a table from its files. Where they overlap, the later one wins."""
        table = pl.DataFrame()
        for raw in files:
            new = read_log_table(name, raw, self.options)
            table = _append_newer(name, table, new, raw.name) if table.width else new
        return table

    def _assemble(self, files: Files) -> Logs:
        def build() -> Artifacts:
            tables = {n: self.read(n, files[n]) for n in ASSEMBLED[2:] if files.get(n)}
            searches = self.read("searches", [*files.get("train", []), *files.get("test", [])])
            tested = self.read("searches", files.get("test", []))
            ids = tested.get_column("search_id", default=pl.Series(dtype=pl.String)).implode()
            tables["searches"] = searches.with_columns(_test=pl.col("search_id").is_in(ids))
            return assemble(tables, self.options)

        options = self.options.model_dump(mode="json", include={*READ_OPTIONS, "label_days"})
        inputs = (_hash_files(files), options, code_key(__name__))
        entry = self.store.entry("logs", *inputs, build=build)
        return Logs(entry, self.options, self.store, self.threads)


def _hash_files(files: Files) -> str:
    keys = {n: [(raw.key, vars(raw.options)) for raw in files.get(n, [])] for n in ASSEMBLED}
    return digest(keys)


def _append_newer(name: str, old: pl.DataFrame, new: pl.DataFrame, file: str) -> pl.DataFrame:
    new = new.rename(lambda column: find_column(column, old.columns) or column)
    if name == "searches":
        both = old.join(new, on="search_id")
        if len(reused := both.filter(pl.col("time") != pl.col("time_right"))):
            raise UserError(
                f"{file}: the search {reused['search_id'][0]} has the id of an earlier one, so its "
                "events cannot be told apart. Give each search an id of its own."
            )
    for column in new.drop(list(COLUMNS[name]), strict=False):
        if column.name in old and (dtype := old[column.name].dtype) != column.dtype:
            if column.dtype == pl.String and old[column.name].count():
                raise UserError(
                    f"{file}: {column.name} holds text such as {column.drop_nulls()[0]}, but did "
                    f"not before. Mend it, or set competition.logs.{name}.types to say text."
                )
            if not column.count():
                new = new.with_columns(column.cast(dtype))
    same = [KEYS[name]] if name in KEYS else SAME_EVENT if name == "events" else None
    kept = old.join(new, on=same, how="anti", nulls_equal=True) if same else old
    return pl.concat([kept, new], how="diagonal_relaxed")

"""Finding the files of a competition with `logs`, whose train and test files hold searches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from foldstack.cache.source_code import blame_user_code, code_key
from foldstack.cache.store import Artifacts, digest
from foldstack.config.competition import LOG_TABLES
from foldstack.data.column_lookup import find_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError, listed
from foldstack.ranking.assembling import assemble
from foldstack.ranking.attributes import PAST_BOOKINGS
from foldstack.ranking.log_options import LogOptions, log_options
from foldstack.ranking.log_tables import COLUMNS, KEYS, documented_columns, read_log_table
from foldstack.ranking.logs import Logs
from foldstack.ranking.main_table import MainFile, main_table, without_excluded
from foldstack.system.terminal import Terminal

# For each table its files, the oldest first. The searches are under "train" and "test".
Files = dict[str, list[RawFile]]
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
        return log_options(self.competition)

    def main_file(self, role: str) -> RawFile | None:
        raw = self._searches(role)
        if role == "train" and raw:
            self._note_unused_rules()
            table = main_table(self.logs, self.competition, False, terminal=self.terminal)
            return MainFile.of(raw, table, _key_of({**self.files, "test": []}))
        if role == "test" and self.options.adapter and self.competition.test is not False:
            raw = raw or (self._searches("train") if "test" in self.files else None)
        return self.to_rank(raw) if role == "test" and raw else raw

    def _note_unused_rules(self) -> None:
        sides = {"cars": self.options.car_types, "renters": self.options.renter_types}
        for table, rules in sides.items():
            present = {*self.logs.entry.scan(table).collect_schema(), *PAST_BOOKINGS}
            lacking = [name for name in (rules.columns if rules else ()) if name not in present]
            if lacking and self.terminal:
                self.terminal.note(f"The {table} have no {listed(lacking)}, so types go without.")

    def _searches(self, role: str) -> RawFile | None:
        raw, read = super().main_file(role), self.options.searches.read
        return raw and replace(
            raw, options=replace(raw.options, **(read.to_plain() if read else {}))
        )

    @cached_property
    def files(self) -> Files:
        """Those of the training logs."""
        train = self._searches("train")
        if train is None:
            raise UserError("There is no file of searches. Set train.")
        if self.options.adapter:
            return self._adapted(train)
        found = {name: self._log_file(name, self, needed=name in NEEDED) for name in LOG_TABLES}
        return {"train": [train], **found}

    @cached_property
    def logs(self) -> Logs:
        """Without the test searches, so that a new test file retrains nothing."""
        logs = self._assembled({**self.files, "test": []})
        return without_excluded(logs, self.competition.exclude)

    @cached_property
    def all_logs(self) -> Logs:
        """With the test searches, and with nothing excluded."""
        test = None if self.options.adapter else self._searches("test")
        return self._assembled(self._with_test(test) if test else self.files)

    def to_rank(self, searches: RawFile, newer: DataFolder | None = None) -> MainFile:
        """The logs in `newer`, or else beside the searches, continue the training logs."""
        files = self._with_test(searches, newer)
        logs = without_excluded(self._assembled(files), self.competition.exclude)
        absent = self._absent_columns(files)
        table = main_table(logs, self.competition, True, absent)
        return MainFile.of(searches, table, _key_of(files))

    def _with_test(self, searches: RawFile, newer: DataFolder | None = None) -> Files:
        # A saved run's folder may have gone, and then the new logs must stand alone.
        has_own = "train" in self.frames or self.has(str(self.competition.train))
        has_own = has_own or Path(str(self.competition.train)).is_file()
        old = self.files if has_own or self.competition.train is None else {}
        if not self.options.adapter:
            old = old or {name: self._log_file(name, self) for name in LOG_TABLES}
            new = {name: self._newer_file(name, searches, newer) for name in ("train", *LOG_TABLES)}
            new["test"] = [searches]
        elif has_own and searches.key == self._searches("train").key:  # type: ignore[union-attr]
            return old
        else:
            old, new = {**old, "test": []}, self._adapted(searches)
            new["test"] = [*new.pop("train", []), *new.get("test", [])]
        files = {
            name: list({raw.key: raw for raw in [*old.get(name, []), *new.get(name, [])]}.values())
            for name in {*old, *new}
        }
        if lacking := [name for name in NEEDED if not files.get(name)]:
            raise UserError(f"{searches.name} needs the {lacking[0]}. Put their file beside it.")
        return files

    def _file_name(self, name: str) -> str:
        if name == "train":
            return str(self.competition.train)
        return str(getattr(self.options, name).file or f"{name}.csv")

    def _log_file(self, name: str, folder: DataFolder, needed: bool = False) -> list[RawFile]:
        table, file = (
            getattr(self.options, name.replace("train", "searches")),
            self._file_name(name),
        )
        if name in self.frames:
            return [self._raw(self.frames[name], name, table.read)]
        if needed or (table.file and folder is self and self.sources) or folder.has(file):
            file = file if folder is self else Path(file).name
            return [folder.named(file, f"competition.logs.{name}.file", table.read)]
        return []

    def _newer_file(self, name: str, searches: RawFile, newer: DataFolder | None) -> list[RawFile]:
        if newer:
            return self._log_file(name, newer)
        if name in self.frames or not isinstance(searches.content, Source):
            return []
        file = searches.content.path.with_name(Path(self._file_name(name)).name)
        read = getattr(self.options, name.replace("train", "searches")).read
        return [self._raw(Source(file), file.name, read)] if file.is_file() else []

    def _adapted(self, raw: RawFile) -> Files:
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
        sources = {name: Source(entry.path.resolve() / f"{name}.parquet") for name in entry}
        return {
            name: [RawFile(f"{raw.name} ({name})", source, ReadOptions(), self.store)]
            for name, source in sources.items()
        }

    def _absent_columns(self, files: Files) -> list[str]:
        """Of the training searches' own columns, those that the test searches lack."""
        if not files.get("train"):
            return []
        train, test = files["train"][0], files["test"][-1]
        ours, theirs = (documented_columns("searches", raw, self.options) for raw in (train, test))
        if lacking := [own for name, own in ours.items() if name not in theirs]:
            raise UserError(f"{test.name} lacks {lacking[0]}, which {train.name} has. Add it.")
        return [
            c for c in train.header if c not in ours.values() and not find_column(c, test.header)
        ]

    def read(self, name: str, files: Sequence[RawFile]) -> pl.DataFrame:
        """Where files overlap, the later one counts."""
        table = pl.DataFrame()
        for raw in files:
            new = read_log_table(name, raw, self.options)
            table = _continued(name, table, new, raw.name) if table.width else new
        return table

    def _assembled(self, files: Files) -> Logs:
        def build() -> Artifacts:
            tables = {n: self.read(n, files[n]) for n in ASSEMBLED[2:] if files.get(n)}
            searches = self.read("searches", [*files.get("train", []), *files.get("test", [])])
            tested = self.read("searches", files.get("test", [])).get_column(
                "search_id", default=pl.Series(dtype=pl.String)
            )
            tables["searches"] = searches.with_columns(
                _test=pl.col("search_id").is_in(tested.implode())
            )
            return assemble(tables, self.options)

        options = self.options.model_dump(mode="json", include={*READ_OPTIONS, "label_days"})
        entry = self.store.entry("logs", _key_of(files), options, code_key(__name__), build=build)
        return Logs(entry, self.options, self.store, self.threads)


def _key_of(files: Files) -> str:
    return digest(
        {n: [(raw.key, vars(raw.options)) for raw in files.get(n, [])] for n in ASSEMBLED}
    )


def _continued(name: str, old: pl.DataFrame, new: pl.DataFrame, file: str) -> pl.DataFrame:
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

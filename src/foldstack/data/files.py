"""Finding a competition's files, and reading each through the store."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store, digest, frame_digest
from foldstack.config.competition import ROWS, Competition
from foldstack.config.reading import Reading
from foldstack.core.schema import DroppedRows, Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.file_roles import FileChooser, get_stem, guess_role, keep_last_round, name_pair
from foldstack.data.tables import reading
from foldstack.data.tables.id_values import add_id_values, name_id_copy
from foldstack.data.tables.names import match_column_names, normalise_name, strip_companion
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Source, check_file_size, find_sources
from foldstack.data.train_labels import join_labels, list_label_columns
from foldstack.errors import UserError, format_names
from foldstack.system.heartbeat import doing

# This stands between the names of a file that is published under several.
OR_ELSE = " | "
MAIN_FRAMES = ("train", "test", "sample", "extra_train")
SAMPLE_NAMES = (r"sample[ _-]?submission", r".*(sample|example).*")


@dataclass(frozen=True)
class RawFile:
    """A file, or a frame given in its place, with how to read it and how to spell its columns.

    `strict` names its columns that are not features, such as keys and times. If it is None, the
    file is no table of features: all its columns are strict, and none gets a companion. A file to
    predict has `predicted_ids`, which are its id columns so far as they are known. A training
    file's `labels` are in another file, whose columns are read as if they were its own.
    """

    name: str
    content: Source | pl.DataFrame
    options: ReadOptions
    store: Store
    spelling: tuple[str, ...] = ()
    strict: tuple[str, ...] | None = None
    predicted_ids: tuple[str, ...] | None = None
    labels: "RawFile | None" = None

    @cached_property
    def key(self) -> str:
        code = code_key(add_id_values.__module__)  # It imports all the code that reads a file.
        if isinstance(self.content, pl.DataFrame):
            return digest(frame_digest(self.content), code)
        check_file_size(self.content)
        return digest(self.store.hash_file(self.content.path), self.content.member, code)

    @cached_property
    def header(self) -> list[str]:
        def build() -> Artifacts:
            if isinstance(self.content, pl.DataFrame):
                frame, _ = reading.type_frame(self.content.clear(), self.name, self.options)
                return {"names": frame.columns}
            return {"names": reading.read_header(self.content, self.options)}

        entry = self._make_entry("headers", build, dict(self.options))
        names = match_column_names(entry["names"], self.name, (), self.spelling)
        return names + list_label_columns(self.labels.header, names) if self.labels else names

    def table(
        self,
        types: Mapping[str, str],
        like: Schema | None = None,
        valued: Sequence[str] = (),
        compound: bool = False,
        strict: Sequence[str] = (),
        may_be_ruined: bool = False,
    ) -> Table:
        """Read the file as a typed table.

        The `valued` ids may each get a typed copy, as `add_id_values` decides. No word may stand
        among the numbers of a `strict` column. If a feature `may_be_ruined`, such a one reads as
        empty, and its schema says why.
        """
        if self.labels:
            own, labels = replace(self, labels=None), self.labels
            theirs = {c: t for c, t in types.items() if c in self.header and c not in own.header}
            types = {c: kind for c, kind in types.items() if c not in theirs}
            table = RawFile.table(own, types, like, valued, compound, strict, may_be_ruined)
            keys = {c: entry for c, entry in table.schema.items() if find_column(c, labels.header)}
            theirs |= {c: "id" for c, entry in keys.items() if entry["type"] == "id"}
            known = labels.table(theirs, keys or None, strict=strict)
            return join_labels(table, known, self.name, labels.name, self.store)
        # A run's config.yaml declares the companions too, but their types are fixed.
        types = {c: t for c, t in types.items() if strip_companion(c) == c or c in self.header}
        options = self.options.replace(
            types=types,
            companions=self.strict is not None,
            predicted_ids=None
            if like is None or self.predicted_ids is None
            else tuple(valued) or self.predicted_ids,
        )
        copies = {name_id_copy(name) for name in valued}
        in_file = options.replace(types={c: kind for c, kind in types.items() if c not in copies})

        def build() -> Artifacts:
            dropped = DroppedRows()
            if isinstance(self.content, pl.DataFrame):
                frame, schema = reading.type_frame(self.content, self.name, in_file, like)
            else:
                frame, schema, dropped = reading.read_table(self.content, in_file, like)
            read = add_id_values(frame, schema, self.name, options, like, valued, compound)
            return Table.to_artifacts(*read, dropped)

        inputs = (dict(options), like, list(valued), compound)
        table = Table(self._make_entry("tables", build, *inputs))
        if self.strict is not None:
            self._check_columns(table.schema, [*self.strict, *strict], may_be_ruined)
        return table

    def _check_columns(self, schema: Schema, strict: Sequence[str], may_be_ruined: bool) -> None:
        """Check the table once it is stored, so that a change of roles reads no file again."""
        roles = {normalise_name(name.replace(".", " ")) for name in strict}
        for name, entry in schema.items():
            if "ruined" not in entry and "words" not in entry:
                continue
            is_strict = normalise_name(name.replace(".", " ")) in roles
            if "ruined" in entry and (is_strict or not may_be_ruined):
                raise UserError(entry["ruined"])
            if is_strict:
                raise UserError(
                    f"{self.name}: column {name} has {entry['words'][0][:60]!r} in data row "
                    f"{entry['word_row']:,}, which is not a number, but other rows have numbers "
                    "there. Correct it, list it in competition.read.missing, or set "
                    f"competition.types.{name}=text."
                )

    def read_as_text(self) -> Table:
        """Read every value as typed, such as `36 months` or `1.10`. No type can refuse the file."""
        return self.table(dict.fromkeys(self.header, "id"))

    def read_texts(self, names: Sequence[str]) -> pl.DataFrame:
        """Read a few columns as `read_as_text` does, which spares typing and storing the others."""
        if self.labels:
            return self.read_as_text().select(names)
        narrow = replace(self, options=self.options.replace(only_declared=True))
        return narrow.table(dict.fromkeys(names, "id")).select(names)

    def _make_entry(self, namespace: str, read: Callable[[], Artifacts], *inputs: object) -> Entry:
        """Return an entry for `read`, which fails if the file has changed since it was hashed."""

        def build() -> Artifacts:
            try:
                with doing(f"reading {self.name}"):
                    return read()
            finally:
                if isinstance(self.content, Source):
                    self.store.check_unchanged(self.content.path)

        return self.store.entry(namespace, self.key, *inputs, build=build)


@dataclass(frozen=True)
class DataFolder:
    """A competition's `data_dir`, and the frames that stand in for some of its files."""

    competition: Competition
    frames: Mapping[str, pl.DataFrame]
    store: Store

    @cached_property
    def sources(self) -> list[Source]:
        data_dir = self.competition.data_dir
        # A saved run's folder may have gone, which matters only if a file is needed from it.
        return find_sources(Path(data_dir)) if data_dir and Path(data_dir).exists() else []

    def find_main_file(self, role: str) -> RawFile | None:
        """Find the train, test or sample file: the one named, or the one whose name says so."""
        raw = self._find_by_role(role)
        if raw and role == "test" and raw.name == self.competition.sample:
            return self._keep_ids(raw)
        if raw and role == "train" and (labels := self._find_labels(raw)):
            raw = replace(raw, labels=replace(labels, strict=()))
        if raw and role == "train" and self.competition.blocks:
            # Blocks read columns by name, so they must be able to rely on the YAML's spelling.
            return replace(raw, spelling=tuple(self.competition.types))
        return raw

    def _keep_ids(self, sample: RawFile) -> RawFile:
        """Make a test file of the sample's ids, where only child tables describe the rows."""
        ids = self.competition.id or sample.header[:1]
        names = [name for name in sample.header if find_column(name, ids)]
        return replace(sample, content=replace(sample, strict=None).read_as_text().select(names))

    def _find_by_role(self, role: str) -> RawFile | None:
        competition = self.competition
        named = getattr(competition, role)
        if role in self.frames:
            return self._assign_role(self._open(self.frames[role], role), role)
        if named is False:
            return None
        if named is not None:
            names = named.split(OR_ELSE)
            return self.find_file(next(filter(self.has, names), names[0]), role)
        free = self.list_free_sources()
        matches = [source for source in free if guess_role(source.name) == role]
        if role == "train" and not matches:
            matches = [source for source in free if not guess_role(source.name)]
            if not matches:
                raise self._explain_absence("a training file", "train")
        # train.csv goes before train_extra.csv, and the sample before the user's submission.csv.
        plainest = SAMPLE_NAMES if role == "sample" else [role]
        by_name = ([s for s in matches if re.fullmatch(p, get_stem(s.name))] for p in plainest)
        exact = next(filter(None, by_name), [])
        matches = keep_last_round(matches) if competition.last_round else matches
        matches = _drop_copies(exact or matches)
        if len(matches) > 1 and role != "sample":
            with suppress(UserError):  # The files are then too unclear to choose among.
                matches = self._single_out(matches, role) or matches
        return self._open_only(matches, role) if matches else None

    def find_extra_files(self) -> list[RawFile]:
        """Find the `extra_train` files, and mark them as tables of features."""
        key = "extra_train"
        given = [self._open(self.frames[key], key)] if key in self.frames else []
        files = given or [self.find_file(name, key) for name in self.competition.extra_train]
        return [replace(file, strict=()) for file in files]

    def list_free_sources(self) -> list[Source]:
        """List the folder's files, but for those that the competition names."""
        competition = self.competition
        taken = [competition.train, competition.train_labels, competition.test, competition.sample]
        taken += [file for table in competition.tables.values() for file in table.files]
        taken += competition.extra_train
        spoken_for = {Path(name).name.casefold() for name in taken if isinstance(name, str)}
        return _drop_copies([s for s in self.sources if s.name.casefold() not in spoken_for])

    def _single_out(self, matches: list[Source], role: str) -> list[Source]:
        """Keep the main table's file, among those of several tables."""
        if role == "train":
            return self._make_chooser().choose_train(matches)
        train = self._find_by_role("train")
        if train is None or not isinstance(train.content, Source):
            return []
        return [source for source in matches if name_pair(source) == name_pair(train.content)]

    def _find_labels(self, train: RawFile) -> RawFile | None:
        named = self.competition.train_labels
        if named is not None:
            return self.find_file(named, "train_labels") if named else None
        if not isinstance(train.content, Source) or self.competition.logs:
            return None
        with suppress(UserError):
            labels = self._make_chooser().find_labels(train.content)
            return self.open_source(labels) if labels else None
        return None

    def _make_chooser(self) -> FileChooser:
        def read_header(role: str) -> list[str]:
            raw = self._find_by_role(role)
            return raw.header if raw else []

        return FileChooser(
            _drop_copies(self.sources),
            self.competition.label_columns,
            lambda source: self.open_source(source).header,
            partial(read_header, "sample"),
        )

    def open_source(self, source: Source, read: Reading | None = None) -> RawFile:
        return self._open(source, self._shorten_name(source), read)

    def open_side_file(self, source: Source, read: Reading | None) -> RawFile:
        return replace(self.open_source(source, read), strict=())

    def open_side_frame(self, name: str, read: Reading | None) -> RawFile:
        return replace(self._open(self.frames[name], name, read), strict=())

    def list_free_frames(self) -> list[str]:
        """Name the frames that are neither a main file nor a table with a `file`."""
        tables = self.competition.tables
        taken = {each for name, t in tables.items() if t.file for each in (name, t.file)}
        return [name for name in self.frames if name not in (*MAIN_FRAMES, *taken)]

    def find_table_file(self, name: str, file: str) -> RawFile:
        table = self.competition.tables[name]
        key = f"competition.tables.{name}.{'file' if file == table.file else 'test_file'}"
        # A frame that joins two parents is the file of two tables.
        if frame := next((n for n in (name, file) if n in self.frames.keys() - MAIN_FRAMES), None):
            raw = self.open_side_frame(frame, table.read)
        else:
            raw = self.find_file(file, key, table.read)
        return replace(raw, strict=self._list_strict(name, *table.key_columns, table.time))

    def _list_strict(self, table: str, *names: str | None) -> tuple[str, ...]:
        below = (t for t in self.competition.tables.values() if t.parent == table)
        links = (column for t in below for column in t.parent_columns)
        return tuple(name for name in (*names, *links) if name)

    def find_file(self, name: str, key: str, read: Reading | None = None) -> RawFile:
        """Find a file by its name in the folder, by its path, or by its name in another format."""
        path = Path(name).expanduser()
        is_path = path.name != name
        matches = [] if is_path and path.is_file() else self._match_name(name)
        if not matches and path.is_file():
            return self._assign_role(
                self._open(Source(path.resolve()), str(path.resolve()), read), key
            )
        if not matches and "/" not in name:
            matches = [s for s in self.sources if get_stem(s.name) == get_stem(name)]
        if not matches:
            raise self._explain_absence(name, key)
        return self._open_only(matches, key, read)

    def has(self, name: str) -> bool:
        return any(get_stem(source.name) == get_stem(name) for source in self.sources)

    def _match_name(self, name: str) -> list[Source]:
        ending = "/" + Path(name).as_posix().casefold()
        return _drop_copies([s for s in self.sources if _join_name(s).casefold().endswith(ending)])

    def _open_only(self, matches: list[Source], key: str, read: Reading | None = None) -> RawFile:
        matches = _drop_copies(matches)
        if len(matches) > 1:
            raise UserError(
                f"Several files could be {key}: {format_names(map(self._shorten_name, matches))}. "
                f"Choose one with {key}=NAME."
            )
        return self._assign_role(self.open_source(matches[0], read), key)

    def _shorten_name(self, source: Source) -> str:
        """Return the shortest name by which `find_file` finds this file again."""
        path_names = PurePosixPath(_join_name(source)).parts
        endings = ("/".join(path_names[-count:]) for count in range(1, len(path_names)))
        return next((e for e in endings if self._match_name(e) == [source]), source.name)

    def _open(
        self, content: Source | pl.DataFrame, name: str, read: Reading | None = None
    ) -> RawFile:
        competition = self.competition
        encoding = competition.encodings.get(Path(name).name, competition.encoding)
        options = competition.read.to_plain() | (read.to_plain() if read else {})
        return RawFile(name, content, ReadOptions(encoding=encoding, **options), self.store)

    def _assign_role(self, raw: RawFile, key: str) -> RawFile:
        """Mark a training or test file as a table of features. Any other is left as it is."""
        competition = self.competition
        if key not in ("train", "test") or competition.logs:
            return raw
        # A group is a name, which may be a word, and a time that was inferred is a feature as read.
        cv = competition.cv
        keys = competition.not_features - {cv.group}
        roles = (*keys, None if cv.reason else cv.time, competition.cutoff)
        ids = (competition.id or ()) if key == "test" else None
        return replace(raw, strict=self._list_strict(ROWS, *roles), predicted_ids=ids)

    def _explain_absence(self, what: str, key: str) -> UserError:
        if self.competition.data_dir is None:
            return UserError(f"There is no folder in which to find {what}. Set data_dir.")
        names = format_names(source.name for source in self.sources) or "no tables"
        return UserError(
            f"{self.competition.data_dir} lacks {what} (found: {names}). "
            f"Add it, or set {key} to the file's name."
        )


def _drop_copies(sources: list[Source]) -> list[Source]:
    """Drop the members of zips that also lie unpacked in the folder."""
    on_disk = {source.name for source in sources if source.member is None}
    return [source for source in sources if source.member is None or source.name not in on_disk]


def _join_name(source: Source) -> str:
    return "/".join(filter(None, [source.path.absolute().as_posix(), source.member]))

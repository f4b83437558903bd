"""Finding a folder's side tables before the data is loaded, and saying what was decided."""

from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import yaml

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.commands.settings import Settings
from foldstack.config.competition import Competition
from foldstack.config.overrides import escape_interpolations
from foldstack.data.column_lookup import find_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.infer_columns import infer_roles
from foldstack.data.patterns import escape_pattern, matches_column, matches_table
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError, format_names, suggest
from foldstack.system.terminal import Terminal


@dataclass(frozen=True)
class FoundTables:
    """A folder whose competition lists all its tables. `given` is that before the search."""

    folder: DataFolder
    given: Competition
    unused: dict[str, str]


def find_tables(folder: DataFolder, settings: Settings) -> FoundTables:
    given = folder.competition
    train = None if given.logs else folder.find_main_file("train")
    if train is None:
        return FoundTables(folder, given, {})
    test = folder.find_main_file("test")
    # The folder of one of several targets has a sample of its own making.
    sample = DataFolder.find_main_file(folder, "sample") if test else None
    if train.labels and not given.train and _is_child_of_labels(train, train.labels):
        keys = {"train": train.labels.name, "train_labels": False, "test": given.test}
        if sample and not given.test:
            keys |= {"test": sample.name, "sample": sample.name}
        keys["test"] = keys["test"] or False
        return find_tables(replace(folder, competition=given.model_copy(update=keys)), settings)
    files = (train, train.labels, test, sample)
    used = [raw.content for raw in files if raw and isinstance(raw.content, Source)]
    others = [source for source in folder.list_free_sources() if source not in used]
    found, unused = given, dict[str, str]()
    frames = folder.list_free_frames()
    if reason := _explain_no_search(settings):
        unused, others = dict.fromkeys((source.name for source in others), reason), []
    if reason := _explain_no_tables(settings):
        unused, frames = unused | dict.fromkeys(frames, reason), []
    if others or frames:
        # A folder of one table need not wait for these imports.
        from foldstack.features.discovery.candidates import group_files, list_frames
        from foldstack.features.discovery.search import MainFiles, search_folder

        main = MainFiles(train, test, folder.find_main_file("sample") if test else None)
        taken = [*train.header, *given.blocks, *(n for n, t in given.tables.items() if t.file)]
        candidates = list_frames(folder, frames, taken)
        of_files, skipped = group_files(folder, others, [*taken, *(c.name for c in candidates)])
        found, unlinked = search_folder(folder, main, candidates + of_files, settings.step != "eda")
        unused |= skipped | unlinked
        if refused := [n for n in frames if n in unlinked and not matches_table(given.exclude, n)]:
            raise UserError(
                f"The table {refused[0]} cannot be used: {unlinked[refused[0]]}. Leave it out, or "
                f"define competition.tables.{refused[0]} with file: {refused[0]} and its key."
            )
    for name, table in given.tables.items():
        if not table.file and not (name in found.tables and found.tables[name].file):
            raise UserError(
                f"competition.tables.{name}.file is missing, and no table of that name was found. "
                f"Set its file and key. {suggest(name, found.tables) if found.tables else ''}"
            )
    if train.labels and not test:
        found = _exclude_other_labels(found, train)
    # A run records what was found, so repeating it searches for nothing more.
    labels = train.labels.name if train.labels else given.train_labels
    found = found.model_copy(update={"find_tables": False, "train_labels": labels})
    return FoundTables(replace(folder, competition=found), given, unused)


def _is_child_of_labels(train: RawFile, labels: RawFile) -> bool:
    """Return whether the training file has several rows for each label, as statements have."""

    def build() -> Artifacts:
        rows, known = replace(train, labels=None, strict=()).table({}), labels.table({})
        keys = [name for name in rows.schema if find_column(name, known.schema)]
        is_longer = bool(keys) and rows.height > known.height
        return {"is_child": is_longer and rows.select(keys).is_duplicated().any()}

    inputs = (train.key, labels.key, code_key(__name__))
    return bool(train.store.entry("found_tables", *inputs, build=build)["is_child"])


def _exclude_other_labels(competition: Competition, train: RawFile) -> Competition:
    """Keep all of a file of labels from the features, where no test file shows what they are."""
    roles = competition.model_copy(update=vars(infer_roles(competition, train, None, None)))
    taken = {*replace(train, labels=None).header, *roles.not_features}
    named = (*competition.exclude, *competition.allow)
    others = [c for c in train.header if c not in taken and not matches_column(named, c)]
    exclude = (*competition.exclude, *map(escape_pattern, others))
    return competition.model_copy(update={"exclude": exclude})


def _explain_no_tables(settings: Settings) -> str | None:
    """Say why this step uses the main table alone, if it does."""
    if settings.stack.runs and settings.step in ("all", "stack"):
        return "the runs to stack have their own tables"
    if settings.step == "scorecard" and not settings.scorecard.derived:
        return "scorecard.derived is false"
    return None


def _explain_no_search(settings: Settings) -> str | None:
    given = settings.competition
    if reason := _explain_no_tables(settings):
        return reason
    if given.find_tables is not None:
        return None if given.find_tables else "find_tables is false"
    if any(not table.file for table in given.tables.values()):
        return None
    remedy = "find_tables=true would look at it"
    if given.tables:
        return f"tables does not list it; {remedy}"
    if given.data_dir is None and Path(given.train or "").expanduser().is_file():
        return f"it only lies beside the training file; {remedy}"
    return None


def print_found_tables(found: FoundTables, terminal: Terminal) -> None:
    competition, given = found.folder.competition, found.given
    if competition.train_labels:
        terminal.say("Labels", f"from {competition.train_labels}")
    new = {n: t.to_plain() for n, t in competition.tables.items() if t != given.tables.get(n)}
    if new:
        terminal.say(
            "Found",
            "these side tables. Edit them in a competition's YAML, or decline one with "
            "exclude=NAME, or all with find_tables=false",
        )
        keys = competition.to_plain()
        lines = [
            f"{key}: {_format_flow(keys[key])}"
            for key in ("cutoff", "exclude")
            if getattr(competition, key) != getattr(given, key) and key in keys
        ]
        lines += ["tables:", *(f"  {_format_flow({n: spec})[1:-1]}" for n, spec in new.items())]
        for line in lines:
            terminal.say("", line)
    for reason in dict.fromkeys(found.unused.values()):
        files = format_names(name for name, why in found.unused.items() if why == reason)
        terminal.say("Not used", f"{files}: {reason}")


def _format_flow(value: object) -> str:
    plain = [escape_interpolations(value)]
    text = yaml.safe_dump(
        plain, default_flow_style=True, allow_unicode=True, sort_keys=False, width=inf
    )
    return text.strip()[1:-1]

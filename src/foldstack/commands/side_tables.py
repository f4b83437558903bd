"""Finding a folder's side tables before the data is loaded, and saying what was decided."""

from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import yaml

from foldstack.commands.settings import Settings
from foldstack.config.competition import Competition
from foldstack.config.overrides import escape_interpolations
from foldstack.data.files import DataFolder
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError, format_names, suggest
from foldstack.features.discovery.candidates import Unused, group_files
from foldstack.features.discovery.search import MainFiles, search_folder
from foldstack.system.terminal import Terminal


@dataclass(frozen=True)
class FoundTables:
    """A folder whose competition lists all its tables. `given` is that before the search."""

    folder: DataFolder
    given: Competition
    unused: Unused


def find_tables(folder: DataFolder, settings: Settings) -> FoundTables:
    given = folder.competition
    train = None if given.logs else folder.find_main_file("train")
    if train is None:
        return FoundTables(folder, given, {})
    test = folder.find_main_file("test")
    main = MainFiles(train, test, folder.find_main_file("sample") if test else None)
    used = [raw.content for raw in (*main, train.labels) if raw and isinstance(raw.content, Source)]
    others = [source for source in folder.list_free_sources() if source not in used]
    found, unused = given, Unused()
    if reason := _explain_no_search(settings):
        unused = dict.fromkeys((source.name for source in others), reason)
    elif others:
        taken = [*train.header, *given.blocks, *(n for n, t in given.tables.items() if t.file)]
        candidates, unused = group_files(folder, others, taken)
        found, unlinked = search_folder(folder, main, candidates)
        unused |= unlinked
    for name, table in given.tables.items():
        if not table.file and not (name in found.tables and found.tables[name].file):
            raise UserError(
                f"competition.tables.{name}.file is missing, and no table of that name was found. "
                f"Set its file and key. {suggest(name, found.tables) if found.tables else ''}"
            )
    # A run records what was found, so repeating it searches for nothing more.
    labels = train.labels.name if train.labels else given.train_labels
    found = found.model_copy(update={"find_tables": False, "train_labels": labels})
    return FoundTables(replace(folder, competition=found), given, unused)


def _explain_no_search(settings: Settings) -> str | None:
    given = settings.competition
    # These steps use the main table alone.
    if settings.stack.runs and settings.step in ("all", "stack"):
        return "the runs to stack have their own tables"
    if settings.step == "scorecard" and not settings.scorecard.derived:
        return "scorecard.derived is false"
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

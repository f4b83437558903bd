"""step=stack with stack.runs: stack the stored predictions of earlier runs, and train nothing."""

from collections import defaultdict
from collections.abc import Sequence

from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.result import StepResult
from foldstack.commands.stages import Models, fit_stack, import_predictions, load_data
from foldstack.commands.write_run import write_run
from foldstack.config.competition import Competition
from foldstack.data import stand_in
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError, format_names, suggest
from foldstack.runs.catalogue import find_main_group
from foldstack.runs.folders import RunFolder
from foldstack.runs.provenance import Provenance, merge_digests
from foldstack.runs.stored_predictions import ImportedRun, Unstackable, import_run
from foldstack.stacking.postprocessing import check_postprocessing

ALL = "all"
LABEL_KEYS = ("id", "target", "task", "positive", "drop_unlabelled", "weight", "metric")
FILE_KEYS = ("data_dir", "train", "test", "sample")

Imports = dict[RunFolder, ImportedRun]


def run(command: Command) -> StepResult:
    command, takes_all = use_settings_of_runs(command), _takes_all(command)
    folders = command.catalogue.list_runs() if takes_all else _find_named(command)
    if not takes_all and ALL in command.settings.stack.runs:
        command.terminal.note(
            f"{ALL} is the name of a run here. To stack every run, rename that one's folder."
        )
    data = load_data(command)
    check_postprocessing(command.settings.stack, data)
    from_files = import_predictions(command, data)
    runs = (_import_all if takes_all else _import_named)(command, folders, data)
    if takes_all:
        # The config names what was stacked, so that repeating it takes no later run.
        options = command.settings.stack.model_copy(update={"runs": _name_imports(runs)})
        command = command.with_settings(stack=options)
    if others := sorted({folder.scores["metric"] for folder in runs} - {data.metric.name}):
        command.terminal.note(
            f"The stack is chosen by {data.metric.name}. To use {format_names(others)}, set metric."
        )
    provenance: Provenance = {
        **next(iter(runs.values())).provenance,
        "train": merge_digests(each.provenance["train"] for each in runs.values()),
        "test": merge_digests(each.provenance["test"] for each in runs.values()),
    }
    imported = [*(model for each in runs.values() for model in each.models), *from_files]
    branches = [branch for each in runs.values() for branch in each.branches]
    models = Models(data, [], imported, branches, provenance)
    is_tuned = any(folder.is_tuned for folder in runs)
    return print_result(
        command, write_run(command, models, fit_stack(command, models), tuned=is_tuned)
    )


def use_settings_of_runs(command: Command) -> Command:
    """Follow the first run named, or for all runs the latest on the folds that most share."""
    if not _takes_all(command):
        return _use_settings_of(_find_named(command)[0], command)
    on_latest_data = command.catalogue.group_by_data(command.catalogue.list_runs())[0]
    stacks = [folder for folder in on_latest_data if "scorecard" not in folder.scores]
    return _use_settings_of(find_main_group(stacks or on_latest_data)[-1], command)


def _takes_all(command: Command) -> bool:
    """Return whether stack.runs is the word all, and names no run that trained models."""
    names = command.settings.stack.runs
    if ALL not in names:
        return False
    named = [run for run in command.catalogue.list_runs() if run.name == ALL]
    if any(not run.config.get("stack", {}).get("runs") for run in named):
        return False
    if len(names) > 1:
        raise UserError(f"stack.runs={ALL} takes every run. Leave out the other names.")
    return True


def _find_named(command: Command) -> list[RunFolder]:
    names = dict.fromkeys(name.partition("/")[0] for name in command.settings.stack.runs)
    return [command.catalogue.find_run(name) for name in names]


def _import_named(command: Command, folders: Sequence[RunFolder], data: CompetitionData) -> Imports:
    given, source = command.settings.stack.runs, command.open_source(data.competition)
    runs = {folder: import_run(folder, data, source) for folder in folders}
    known = [model.name for each in runs.values() for model in each.models]
    if unknown := [name for name in given if "/" in name and name not in known]:
        raise UserError(f"stack.runs has no model {unknown[0]}. {suggest(unknown[0], known)}")
    return {f: each if f.name in given else each.select(given) for f, each in runs.items()}


def _import_all(command: Command, folders: Sequence[RunFolder], data: CompetitionData) -> Imports:
    """Import each distinct model once, from its oldest run, and say what is left out."""
    source, runs, seen = command.open_source(data.competition), Imports(), set[str]()
    left_out: dict[str, list[str]] = defaultdict(list)
    for folder in folders:
        try:
            imported = import_run(folder, data, source)
        except UserError as error:
            left_out[error.reason if isinstance(error, Unstackable) else str(error)].append(
                folder.name
            )
            continue
        distinct = {model.key: model.name for model in reversed(imported.models)}
        if new := {name for key, name in distinct.items() if key not in seen}:
            runs[folder] = imported.select(new)
        else:
            left_out["no model that an earlier run lacks"].append(folder.name)
        seen |= distinct.keys()
    notes = [f"{format_names(names)}: {why.rstrip('.')}" for why, names in left_out.items()]
    if not runs:
        raise UserError(
            f"No run can be stacked ({'; '.join(notes[:3])}). Use the data and cv settings of a "
            "run's config.yaml, or train one with these."
        )
    command.terminal.say(
        "Stacking", f"{len(runs)} of {len(folders)} runs; distinct models: {len(seen)}"
    )
    for note in notes:
        command.terminal.say("Left out", note)
    return runs


def _name_imports(runs: Imports) -> tuple[str, ...]:
    names: list[str] = []
    for folder, imported in runs.items():
        is_whole = len(imported.models) == len(folder.scores["models"])
        names += [folder.name] if is_whole else [model.name for model in imported.models]
    return tuple(names)


def _use_settings_of(first: RunFolder, command: Command) -> Command:
    """Label, split and score the rows as the run did, except where the user says otherwise."""
    competition, saved = command.settings.competition, first.config["competition"]
    keys = LABEL_KEYS if _has_own_files(command) else (*LABEL_KEYS, *FILE_KEYS)
    # A metric of the user's needs its code, so the user names it again.
    taken = {
        key: saved[key]
        for key in keys
        if getattr(competition, key) is None
        and saved.get(key) is not None
        and not (key == "metric" and isinstance(saved[key], dict))
    }
    if competition.targets:
        taken.pop("target", None)
    elif competition.target is None and "targets" in saved:
        taken["targets"] = saved["targets"]
    if "submission" in saved and "submission" not in competition.model_fields_set:
        taken["submission"] = saved["submission"]
    if competition.cv.is_undecided:
        given = competition.cv.model_dump(by_alias=True, exclude_unset=True)
        taken["cv"] = saved.get("cv", {}) | given
    checked = Competition.model_validate(taken)
    update = {key: getattr(checked, key) for key in taken}
    return command.with_settings(competition=competition.model_copy(update=update))


def _has_own_files(command: Command) -> bool:
    """Return whether the command says where the data is, or its default folder has some."""
    competition = command.settings.competition
    is_given = competition.data_dir or competition.train or "train" in command.frames
    return bool(is_given) or not stand_in.is_empty(stand_in.default_folder(competition))

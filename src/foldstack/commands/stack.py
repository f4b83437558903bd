"""step=stack with stack.runs: stack the stored predictions of earlier runs, and train nothing."""

from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.result import StepResult
from foldstack.commands.stages import Models, fit_stack, import_predictions, load_data
from foldstack.commands.write_run import write_run
from foldstack.config.competition import Competition
from foldstack.runs.folders import RunFolder
from foldstack.runs.provenance import Provenance, merge_digests
from foldstack.runs.stored_predictions import import_run

LABEL_KEYS = ("id", "target", "task", "positive", "weight", "metric")


def run(command: Command) -> StepResult:
    folders = [
        command.catalogue.find_run(name) for name in dict.fromkeys(command.settings.stack.runs)
    ]
    command = _use_settings_of(folders[0], command)
    data = load_data(command)
    from_files, source = import_predictions(command, data), command.open_source(data.competition)
    runs = [import_run(folder, data, source) for folder in folders]
    provenance: Provenance = {
        **runs[0].provenance,
        "train": merge_digests(each.provenance["train"] for each in runs),
        "test": merge_digests(each.provenance["test"] for each in runs),
    }
    imported = [*(model for each in runs for model in each.models), *from_files]
    branches = [branch for each in runs for branch in each.branches]
    models = Models(data, [], imported, branches, provenance)
    is_tuned = any(folder.is_tuned for folder in folders)
    return print_result(
        command, write_run(command, models, fit_stack(command, models), tuned=is_tuned)
    )


def _use_settings_of(first: RunFolder, command: Command) -> Command:
    """Label, split and score the rows as the run did, except where the user says otherwise."""
    competition, saved = command.settings.competition, first.config["competition"]
    # A metric of the user's needs its code, so the user names it again.
    taken = {
        key: saved[key]
        for key in LABEL_KEYS
        if getattr(competition, key) is None and not isinstance(saved.get(key), dict | None)
    }
    if competition.cv.is_undecided:
        given = competition.cv.model_dump(by_alias=True, exclude_unset=True)
        taken["cv"] = saved.get("cv", {}) | given
    checked = Competition.model_validate(taken)
    update = {key: getattr(checked, key) for key in taken}
    return command.with_settings(competition=competition.model_copy(update=update))

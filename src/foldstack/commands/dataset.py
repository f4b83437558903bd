"""What the models train on: the matrices and folds, with any extra rows and pseudo-labels."""

from foldstack.commands.command import Command
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.features.automatic import PRIORS
from foldstack.features.building import Features
from foldstack.features.extra_rows import build_extra_rows
from foldstack.runs.folders import RunFolder
from foldstack.runs.pseudo_labels import check_teacher, predict_teachers
from foldstack.training.predictions import Dataset
from foldstack.validation.extra_rows import PseudoLabels


def check_added_rows(command: Command, data: CompetitionData) -> None:
    """Fail before any features are built on a file or a run that cannot serve."""
    settings = command.settings
    if not data.competition.extra_train and data.competition.extra.to_plain():
        raise UserError("The extra.* keys need a file to apply to. Set extra_train=FILE.")
    steps = [step for spec in settings.models.values() for step in spec.fold_steps.values() if step]
    has_priors = any(s.target == PRIORS for s in (*steps, *data.competition.fold_steps.values()))
    if has_priors and not data.competition.extra_train:
        command.terminal.note("The step Priors makes no features without extra_train=FILE.")
    if settings.pseudo_labels:
        if settings.pseudo.confidence and data.labels.task.kind == "regression":
            raise UserError("pseudo.confidence needs probabilities of classes. Remove it.")
        check_teacher(*_find_teacher(command), data)
    elif settings.pseudo.to_plain():
        raise UserError("The pseudo.* keys need a run to apply to. Set pseudo_labels=RUN.")


def build_dataset(command: Command, features: Features) -> Dataset:
    data, extra = features.data, build_extra_rows(features, command.terminal)
    pseudo = _label_test_rows(command, data) if command.settings.pseudo_labels else None
    return Dataset(features.train, data.labels, data.folds, features.test, extra, pseudo)


def _find_teacher(command: Command) -> tuple[RunFolder, str]:
    """Find the run in RUN or RUN/MODEL, and return it with the model's name or nothing."""
    run, _, model = str(command.settings.pseudo_labels).partition("/")
    return command.catalogue.find_run(run), model


def _label_test_rows(command: Command, data: CompetitionData) -> PseudoLabels:
    settings, source = command.settings, command.open_source(data.competition)
    pseudo = PseudoLabels(predict_teachers(*_find_teacher(command), data, source), settings.pseudo)
    rows = len(set(pseudo.draw(data.folds.predicting[0], data.labels)[0].tolist()))
    how = "for each fold by that fold's models"
    if data.folds.is_forward:
        how = (
            "for the refit alone, as they are later than every fold; OOF scores cannot show the "
            "effect"
        )
    command.terminal.say(
        "Pseudo", f"{rows:,} test rows are labelled by {settings.pseudo_labels}, {how}"
    )
    return pseudo

"""step=predict: score new rows with a saved run or scorecard, into a new run folder."""

from dataclasses import replace
from pathlib import Path

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.commands.settings import Demo
from foldstack.config.competition import Competition
from foldstack.data import stand_in
from foldstack.data.location import DataLocation, in_folder, locate_data
from foldstack.runs.folders import SUBMISSION, RunFolder
from foldstack.runs.prediction import predict_stack
from foldstack.runs.saved import open_run
from foldstack.runs.scores import RunScores
from foldstack.runs.writer import write_run_folder, write_submission


def run(command: Command) -> StepResult:
    trained = command.find_run(command.settings.run)
    saved, given = open_run(trained.path), _locate_data(command, trained)
    source = command.open_source(saved.branches[0].plan.competition)
    if "scorecard" in trained.scores:
        from foldstack.scorecard.prediction import predict_with_card

        prediction = predict_with_card(saved, trained, given, source)
    else:
        prediction = predict_stack(saved, trained, given, source)

    is_demo = trained.scores["demo"] or stand_in.is_generated(prediction.file)
    scores: RunScores = {**trained.scores, "demo": is_demo, "predicted_from": trained.name}
    scores |= prediction.scores
    kaggle = given.kaggle or trained.config["competition"].get("kaggle")
    competition = given.model_copy(update={"kaggle": kaggle}).to_plain()
    config = {"step": "predict", "run": trained.name, "competition": competition}

    def write_files(folder: Path) -> None:
        write_submission(prediction.submission, saved, scores, folder)
        prediction.write_files(folder)

    runs = replace(command.folders, is_demo=is_demo).runs
    folder, say = write_run_folder(runs, None, scores, config, write_files), command.terminal.say
    rows = f"{prediction.submission.height:,} rows of {prediction.file.name}"
    say("Predicted", f"{rows} by {trained.name}")
    for name in (SUBMISSION, *prediction.new_files):
        say("Wrote", str(folder / name))
    if is_demo:
        command.terminal.note(stand_in.LABEL)
    return Result(folder, scores, submission=prediction.submission)


def _locate_data(command: Command, trained: RunFolder) -> Competition:
    """Use the run's files. A run on a stand-in records no folder, so that is generated again."""
    given, is_demo = command.settings.competition, trained.scores["demo"]
    command.location = DataLocation(given.data_dir, is_demo)
    if not is_demo or "data_dir" in trained.config["competition"]:
        return given
    scale = Demo.model_validate(trained.config.get("demo", {})).scale
    return in_folder(given, locate_data(given, command.frames, command.output_dir, scale).data_dir)

"""step=predict: score new rows with a saved run or scorecard, into a new run folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.memory_store import MemoryStore
from foldstack.cache.store import Store
from foldstack.commands.command import Command
from foldstack.commands.reasons import CONTRIBUTIONS, REASONS, write_reasons
from foldstack.commands.result import Result, StepResult
from foldstack.commands.settings import Demo
from foldstack.commands.target_command import SharedTerminal
from foldstack.config.competition import ROWS, Competition
from foldstack.data import stand_in
from foldstack.data.column_lookup import find_column
from foldstack.data.files import MAIN_FRAMES, DataFolder
from foldstack.data.location import DataLocation, in_folder, locate_data
from foldstack.errors import UserError, format_names
from foldstack.reports.summary import format_score
from foldstack.runs.folders import SUBMISSION, OutputFolders, RunFolder
from foldstack.runs.mean_scores import average_new_scores
from foldstack.runs.new_scores import score_new_rows
from foldstack.runs.prediction import Prediction
from foldstack.runs.saved import SavedRun
from foldstack.runs.scores import RunScores
from foldstack.runs.several_targets import open_targets, select_target
from foldstack.runs.writer import write_run_folder, write_submission
from foldstack.serving.predictor import Predictor

# A prediction whose `write_files` writes its submission too, and its scores on any new labels.
Scored = tuple[Prediction, dict[str, Any] | None]


def run(command: Command) -> StepResult:
    trained = command.catalogue.find_run(
        command.settings.run, suits=partial(_fits_test_file, command)
    )
    given = _locate_data(command, trained)
    predictor = Predictor.open(trained)
    predictor.check_tables(command.frames.keys() - MAIN_FRAMES)
    if command.settings.reasons and predictor.targets:
        raise UserError("A run of several targets has no contributions. Leave out reasons.")
    if predictor.targets or command.settings.reasons:
        command.terminal = SharedTerminal()  # The file is read more than once.
        command.cleanup.callback(command.terminal.close)
    predict = _predict_targets if predictor.targets else _predict_target
    prediction, new_rows = predict(command, predictor, given)
    if predictor.competition.logs is None:
        command.origins.test_order = np.arange(len(prediction.values))
        command.origins.submitted_ids = next(iter(predictor.runs.values())).submission_format.ids
    is_demo = trained.scores["demo"] or stand_in.is_generated(prediction.file)
    scores = _describe_origin(trained) | prediction.scores | {"demo": is_demo}
    if new_rows is not None:
        scores["new_rows"] = new_rows
    kaggle = given.kaggle or trained.config["competition"].get("kaggle")
    competition = given.model_copy(update={"kaggle": kaggle}).to_plain()
    config: dict[str, Any] = {"step": "predict", "run": trained.name, "competition": competition}
    if command.settings.reasons:
        config |= {
            "reasons": command.settings.reasons,
            "scorecard": command.settings.scorecard.to_plain(),
        }

    runs, write_files = replace(command.folders, is_demo=is_demo).runs, prediction.write_files
    folder, say = write_run_folder(runs, None, scores, config, write_files), command.terminal.say
    rows = f"{prediction.submission.height:,} rows of {prediction.file.name}"
    say("Predicted", f"{rows} by {trained.name}")
    for metric, score in scores.get("new_rows", {}).get("scores", {}).items():
        say(
            "Score",
            f"{metric} {format_score(score)} on its {scores['new_rows']['rows']:,} labelled rows",
        )
    for name in (SUBMISSION, *prediction.new_files):
        say("Wrote", str(folder / name))
    if is_demo:
        command.terminal.note(stand_in.LABEL)
    return Result(folder, scores, submission=prediction.submission)


def _predict_target(command: Command, predictor: Predictor, given: Competition) -> Scored:
    (saved,), source = predictor.runs.values(), command.open_source(predictor.competition)
    (prediction,) = predictor.predict_file(given, source, has_ids=True).values()
    settings, explained = command.settings, None
    if settings.reasons:
        explained = predictor.explain_file(given, source)
        prediction = replace(prediction, new_files=(*prediction.new_files, CONTRIBUTIONS, REASONS))

    def write_files(folder: Path) -> None:
        write_submission(prediction.submission, saved, predictor.scores, folder)
        prediction.write_files(folder)
        if settings.reasons and explained is not None:
            ids = prediction.submission.select(
                pl.selectors.by_name(list(saved.submission_format.ids))
            )
            write_reasons(ids, explained, settings.reasons, settings.scorecard, folder)

    return replace(prediction, write_files=write_files), _score(command, saved, prediction)


def _score(command: Command, saved: SavedRun, prediction: Prediction) -> dict[str, Any] | None:
    try:
        return score_new_rows(saved, prediction.file, prediction.values)
    except UserError as error:
        command.terminal.note(f"The predictions are not scored. {error}")
        return None


def _predict_targets(command: Command, predictor: Predictor, given: Competition) -> Scored:
    """Predict each of several targets, and score those of which the new rows have labels."""
    saved, runs = predictor.targets, predictor.runs
    assert saved is not None
    source = command.open_source(predictor.competition)
    predictions = predictor.predict_file(given, source, has_ids=True)
    submissions = {target: each.submission for target, each in predictions.items()}
    submission = saved.join_submissions(submissions)

    def write_files(folder: Path) -> None:
        submission.write_csv(folder / SUBMISSION)
        saved.write_decisions(submissions, runs, predictor.scores["targets"], folder)

    scored = {n: s for n, each in predictions.items() if (s := _score(command, runs[n], each))}
    if scored and (unscored := [target for target in saved.outputs if target not in scored]):
        command.terminal.note(f"The mean score leaves out {format_names(unscored)}.")
    joined = replace(predictions[saved.learned[0]], submission=submission, write_files=write_files)
    return joined, average_new_scores(scored)


def _describe_origin(trained: RunFolder) -> RunScores:
    """Keep what identifies the trained run, but none of its scores under their usual names."""
    scores = trained.scores
    return {
        "competition": scores["competition"],
        "data": trained.data_set,
        "metric": scores["metric"],
        "higher_is_better": scores["higher_is_better"],
        "predicted_from": trained.name,
        "trained_oof": scores["stack"]["oof"],
        "tuned": trained.is_tuned,
    }


def _fits_test_file(command: Command, trained: RunFolder) -> bool:
    """Return whether the file to predict has the columns that this run was trained on."""
    if "targets" in trained.scores:
        trained = select_target(trained, open_targets(trained).learned[0])
    plan, given = trained.open().branches[0].plan, command.settings.competition
    needed = plan.schemas[ROWS].keys() - plan.competition.unused(plan.hidden_columns[ROWS])
    store = MemoryStore(cache=Store(OutputFolders(command.output_dir, given.name).features))
    if given.test and Path(given.test).expanduser().is_dir():
        given = given.model_copy(update={"data_dir": given.test, "test": None})
    try:
        file = DataFolder(given, command.frames, store).find_main_file("test")
    except UserError:
        return True  # The name may be that of a file in any run's folder.
    return file is None or all(find_column(name, file.header) for name in needed)


def _locate_data(command: Command, trained: RunFolder) -> Competition:
    """Use the run's files. A run on a stand-in records no folder, so that is generated again."""
    given, is_demo = command.settings.competition, trained.scores["demo"]
    command.location = DataLocation(given.data_dir, is_demo)
    if not is_demo or "data_dir" in trained.config["competition"]:
        return given
    scale = Demo.model_validate(trained.config.get("demo", {})).scale
    return in_folder(given, locate_data(given, command.frames, command.output_dir, scale).data_dir)

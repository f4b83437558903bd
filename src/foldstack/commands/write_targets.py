"""Joining the targets' results: one table of scores, one submission and one run folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, digest
from foldstack.commands.command import Command
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.write_run import TargetResult, format_repeat_command, write_competition
from foldstack.config.competition import Competition
from foldstack.config.models import ModelSpec
from foldstack.data.constant_target import ConstantTarget
from foldstack.data.loading import CompetitionData
from foldstack.data.shared_rows import SharedRows
from foldstack.errors import format_names
from foldstack.reports.targets import render_targets
from foldstack.runs import folders, writer
from foldstack.runs.mean_scores import average_scores
from foldstack.runs.names import find_free_name
from foldstack.runs.scores import RunScores
from foldstack.runs.several_targets import TARGET_MARK, SavedTargets, name_columns, save_targets
from foldstack.stacking.totals import Total

# These are the same for every target, or are figures of the whole command.
SHARED_KEYS = ("competition", "demo", "metric", "higher_is_better", "tuned")
COST_KEYS = ("stages", "seconds", "peak_memory")


@dataclass(frozen=True)
class TargetResults:
    """Each target's result or constant. `first` is the data of the first that was learned."""

    shared: SharedRows
    first: CompetitionData
    competition: Competition
    learned: dict[str, StepResult]
    constants: dict[str, ConstantTarget]
    total: Total | None

    @property
    def targets(self) -> list[str]:
        return list(self.shared.files.outputs)


def write_targets(command: Command, results: TargetResults) -> StepResult:
    """Score the targets together, and write the run's folder if they were stacked."""
    scores, oof = _join_scores(command, results), _join_oof(results)
    stacked = {name: r for name, r in results.learned.items() if isinstance(r, TargetResult)}
    if not stacked:
        return Result(command.folders.models, scores, oof)
    command = command.with_settings(run=find_free_name(command.settings.run, command.folders.runs))
    files, first = results.shared.files, next(iter(stacked.values()))
    outcome = _record_outcome(results, stacked, oof)
    saved = SavedTargets(
        columns=_list_submission_columns(results),
        outputs=files.outputs,
        constants={target: each.value for target, each in results.constants.items()},
        outcome=outcome.key,
        has_ids=results.shared.has_ids,
        long=files.long,
        total=results.total,
    )
    submissions = {name: r.submission for name, r in stacked.items() if r.submission is not None}
    sample = files.folder.find_main_file("sample") if files.long else None
    submission = saved.join_submissions(submissions, sample) if submissions else None

    def write_files(folder: Path) -> None:
        if submission is not None and first.test is not None:
            submission.write_csv(folder / folders.SUBMISSION)
            runs = {target: result.run for target, result in stacked.items()}
            saved.write_decisions(submissions, runs, scores["targets"], folder)
            test = {"id": first.test["id"]}
            for target, result in stacked.items():
                test |= name_columns(target, cast(pl.DataFrame, result.test))
            pl.DataFrame(test).write_parquet(folder / folders.TEST_PREDICTIONS)
        oof.write_parquet(folder / folders.OOF)
        save_targets(saved, outcome, {n: (r.run, r.provenance) for n, r in stacked.items()}, folder)
        provenance = first.provenance | {"rows": scores["data"]["rows"]}
        writer.write_json(folder / folders.PROVENANCE, provenance)
        write_competition(command, replace(results.first, competition=results.competition), folder)
        sections = {target: result.section for target, result in stacked.items()}
        page = render_targets(scores, sections, files.values, format_repeat_command(command))
        (folder / folders.REPORT).write_text(page, encoding="utf-8")

    runs = tuple(dict.fromkeys(name for each in stacked.values() for name in each.stacked_runs))
    stack = command.settings.stack.model_copy(update={"runs": runs})
    decided = {"models": _join_models(stacked), "stack": stack, "time_budget": None}
    folder = record_run(command, results.competition, scores, write_files, **decided)
    return Result(folder, scores, oof, submission)


def _list_submission_columns(results: TargetResults) -> list[str]:
    files, ids = results.shared.files, results.first.submission_format.ids
    columns = [*ids, *files.outputs.values()]
    return [name for name in files.sample.header if name in columns] if files.sample else columns


def _join_scores(command: Command, results: TargetResults) -> RunScores:
    shared, learned = results.shared, [result.scores for result in results.learned.values()]
    targets = {target: _score_target(target, results) for target in results.targets}
    rows = digest([[name, each.get("data", {}).get("rows")] for name, each in targets.items()])
    data = learned[0]["data"] | {"target": format_names(targets), "rows": rows}
    notes = _list_notes(results, targets)
    for note in notes:
        command.terminal.note(note)
    return record_scores(
        command,
        fingerprint=digest([each["fingerprint"] for each in learned]),
        data=data,
        **{key: value for key, value in learned[0].items() if key in SHARED_KEYS},
        rows=len(shared.ids),
        rows_validated=len(shared.folds.covered),
        **average_scores(targets),
        targets=targets,
        notes=list(dict.fromkeys([*(n for each in learned for n in each["notes"]), *notes])),
        inputs=learned[0]["inputs"],
        failed={
            target + TARGET_MARK + model: reason
            for target, result in results.learned.items()
            for model, reason in result.scores["failed"].items()
        },
    )


def _score_target(target: str, results: TargetResults) -> RunScores:
    if constant := results.constants.get(target):
        stack: Any = {"oof": constant.score, "folds": []}
        stack |= {"holdout": constant.holdout} if results.shared.folds.holdout else {}
        rows = results.shared.files.values[target].count()
        return {"constant": constant.value, "rows": rows, "stack": stack}
    scores, dropped = results.learned[target].scores, (*SHARED_KEYS, *COST_KEYS, "notes", "inputs")
    return cast(RunScores, {key: value for key, value in scores.items() if key not in dropped})


def _list_notes(results: TargetResults, targets: dict[str, RunScores]) -> list[str]:
    notes = []
    if blanks := [
        f"{c.name} ({c.null_count():,})" for c in results.shared.files.values if c.has_nulls()
    ]:
        notes.append(
            "A target is neither trained nor scored on rows where it is blank: "
            f"{format_names(blanks)}."
        )
    if results.total:
        notes.append(
            "Each row's stacked predictions are scaled to the total that its labels are expected "
            "to have, which clearly improves the OOF score."
        )
    if results.constants:
        notes.append(
            "One value is predicted for every row, since some fold has no two different labels to "
            f"learn from: {format_names(results.constants)}."
        )
    if undefined := [
        n for n, each in targets.items() if each.get("stack", {"oof": 0})["oof"] is None
    ]:
        notes.append(
            f"Left out of the mean, since {results.first.metric.name} is undefined on their "
            f"labels: {format_names(undefined)}."
        )
    return notes


def _join_oof(results: TargetResults) -> pl.DataFrame:
    """Make oof.parquet's table, in which a row with no label has no predictions of that target."""
    shared, fold = results.shared, pl.Series(results.shared.folds.number, dtype=pl.Int16)
    columns = {"id": shared.ids, "fold": fold.set(fold < 0, None)}
    for target in results.targets:
        if constant := results.constants.get(target):
            values = pl.Series(constant.oof).fill_nan(None)
            table = pl.DataFrame({"target": shared.files.values[target], "stack": values})
        else:
            is_labelled = pl.Series(shared.find_labelled(target))
            places = (is_labelled.cum_sum().cast(pl.Int64) - 1).set(~is_labelled, None)
            table = cast(pl.DataFrame, results.learned[target].oof).select(pl.all().gather(places))
        columns |= name_columns(target, table)
    return pl.DataFrame(columns)


def _record_outcome(
    results: TargetResults, stacked: dict[str, TargetResult], oof: pl.DataFrame
) -> Entry:
    """Store the validated rows' labels and predictions, for comparing two runs."""
    shared, covered = results.shared, results.shared.folds.covered

    def build() -> Artifacts:
        y, scored = np.full((2, len(oof), len(results.targets)), np.nan)
        for index, target in enumerate(results.targets):
            if constant := results.constants.get(target):
                y[:, index], scored[:, index] = constant.y, constant.oof
                continue
            outcome, own = stacked[target].run.outcome, cast(pl.DataFrame, stacked[target].oof)
            rows = np.flatnonzero(shared.find_labelled(target))[
                own["fold"].is_not_null().arg_true()
            ]
            y[rows, index], scored[rows, index] = outcome["y"], outcome["scored"].ravel()
        labels = shared.labels.take(covered)
        return {
            "labels": digest("\n".join(shared.ids.gather(covered)), y[covered]),
            "y": y[covered],
            "scored": scored[covered],
            "weight": labels.weight,
            "group": labels.group,
        }

    keys = [result.run.outcome.key for result in stacked.values()]
    constants = [digest(each.y, each.oof) for each in results.constants.values()]
    inputs = (results.targets, keys, constants, shared.folds.fingerprint, code_key(__name__))
    return results.first.folder.store.entry("outcomes", *inputs, build=build)


def _join_models(stacked: dict[str, TargetResult]) -> dict[str, ModelSpec]:
    """Name the models once if all the targets have the same, and otherwise for each target."""
    first, *others = (result.models for result in stacked.values())
    if all(list(models.items()) == list(first.items()) for models in others):
        return first
    return {
        target + TARGET_MARK + name: spec
        for target, result in stacked.items()
        for name, spec in result.models.items()
    }

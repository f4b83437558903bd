"""What a run keeps so that it can predict again, and converting that to and from its folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Entry
from foldstack.config.competition import Competition
from foldstack.core.labels import Task
from foldstack.core.table import Table
from foldstack.data.submission_format import SubmissionFormat
from foldstack.errors import UserError, check_format
from foldstack.features.plan import FeaturePlan
from foldstack.runs import run_file
from foldstack.runs.reference_rows import ReferenceRows
from foldstack.training.models import FittedModel, FoldModel, Model

FITTED, INDEX = "fitted", "run.json"


@dataclass(frozen=True)
class Branch:
    """Models that share their features. A stack of several runs has one branch for each run.

    `test_predictions` has each model's predictions for the run's test rows, one for each fold.
    """

    plan: FeaturePlan
    reference: ReferenceRows
    models: dict[str, FittedModel]
    test_predictions: dict[str, tuple[Entry, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class SavedRun:
    """A fitted stack and all that feeds it.

    `inputs` names the stack's inputs in order; one that is in no branch was made elsewhere.
    `outcome` holds the validated rows' labels and predictions, for comparing two runs.
    """

    branches: tuple[Branch, ...]
    inputs: tuple[str, ...]
    stack: FittedModel
    thresholds: list[float] | None
    submission_format: SubmissionFormat
    fingerprint: str
    outcome: Entry


def save_run(run: SavedRun, folder: Path) -> None:
    record = _Writer(folder / FITTED).write_run(run)
    index = {"format": run_file.FORMAT_VERSION, "run": record.model_dump()}
    (folder / FITTED / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def open_run(folder: Path) -> SavedRun:
    with read_versioned_json(folder / FITTED / INDEX, run_file.FORMAT_VERSION) as index:
        return _Reader(folder / FITTED).read_run(run_file.RunRecord.model_validate(index["run"]))


def is_trained(folder: Path) -> bool:
    return (folder / FITTED / INDEX).exists()


@contextmanager
def read_versioned_json(file: Path, newest_format: int) -> Iterator[dict[str, Any]]:
    """Yield a file's content, and report any failure to make sense of it as damage."""
    try:
        content = json.loads(file.read_bytes())
        check_format(content.pop("format"), newest_format, file)
        yield content
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged. Restore it, or train again.") from error


@dataclass(frozen=True)
class _Writer:
    folder: Path

    def write_entry(self, entry: Entry) -> str:
        if not (self.folder / entry.key).exists():
            entry.save_to(self.folder / entry.key)
        return entry.key

    def write_run(self, run: SavedRun) -> run_file.RunRecord:
        layout = run.submission_format
        return run_file.RunRecord(
            branches=[self.write_branch(branch) for branch in run.branches],
            inputs=run.inputs,
            stack=self.write_fitted(run.stack),
            thresholds=run.thresholds,
            form=run_file.SubmissionRecord.model_validate(layout, from_attributes=True),
            fingerprint=run.fingerprint,
            outcome=self.write_entry(run.outcome),
        )

    def write_branch(self, branch: Branch) -> run_file.BranchRecord:
        plan, reference, write = branch.plan, branch.reference, self.write_entry
        return run_file.BranchRecord(
            plan=run_file.PlanRecord(
                competition=plan.competition.to_plain(),
                schemas=plan.schemas,
                hidden_columns=plan.hidden_columns,
                hidden_features=plan.hidden_features,
                emptied=plan.emptied,
                layout=write(plan.layout),
                details={name: write(entry) for name, entry in plan.details.items()},
                test_key=plan.test_key,
            ),
            probe=run_file.ReferenceRecord(
                tables={name: write(table.entry) for name, table in reference.tables.items()},
                expected=write(reference.expected),
            ),
            models={name: self.write_fitted(model) for name, model in branch.models.items()},
            tested={name: [*map(write, each)] for name, each in branch.test_predictions.items()},
        )

    def write_fitted(self, fitted: FittedModel) -> run_file.FittedRecord:
        write = self.write_entry
        return run_file.FittedRecord(
            model=run_file.ModelRecord.model_validate(fitted.model, from_attributes=True),
            members=[
                run_file.FoldModelRecord(model=write(fold.model), steps=[*map(write, fold.steps)])
                for fold in fitted.members
            ],
        )


@dataclass(frozen=True)
class _Reader:
    folder: Path

    def read_entry(self, key: str) -> Entry:
        return Entry(self.folder / key, key)

    def read_run(self, run: run_file.RunRecord) -> SavedRun:
        return SavedRun(
            branches=tuple(map(self.read_branch, run.branches)),
            inputs=run.inputs,
            stack=self.read_fitted(run.stack),
            thresholds=run.thresholds,
            submission_format=SubmissionFormat(**dict(run.form)),
            fingerprint=run.fingerprint,
            outcome=self.read_entry(run.outcome),
        )

    def read_branch(self, branch: run_file.BranchRecord) -> Branch:
        plan, reference, read = branch.plan, branch.probe, self.read_entry
        return Branch(
            FeaturePlan(
                competition=Competition.model_validate(plan.competition),
                schemas=plan.schemas,
                hidden_columns=plan.hidden_columns,
                hidden_features=plan.hidden_features,
                emptied=plan.emptied,
                layout=read(plan.layout),
                details={name: read(key) for name, key in plan.details.items()},
                test_key=plan.test_key,
            ),
            ReferenceRows(
                {name: Table(read(key)) for name, key in reference.tables.items()},
                read(reference.expected),
            ),
            {name: self.read_fitted(model) for name, model in branch.models.items()},
            {name: tuple(map(read, keys)) for name, keys in branch.tested.items()},
        )

    def read_fitted(self, fitted: run_file.FittedRecord) -> FittedModel:
        record, read = fitted.model, self.read_entry
        model = Model(
            name=record.name,
            learner=_to_recipe(record.learner),
            task=Task(**dict(record.task)),
            steps={name: _to_recipe(step) for name, step in record.steps.items()},
            seed=record.seed,
            hurry=record.hurry,
            rounds=record.rounds,
            samplers={name: _to_recipe(step) for name, step in record.samplers.items()},
            device=record.device,
        )
        folds = [
            FoldModel(read(fold.model), tuple(map(read, fold.steps))) for fold in fitted.members
        ]
        return FittedModel(model, tuple(folds))


def _to_recipe(record: run_file.RecipeRecord) -> Recipe:
    return Recipe(record.target, record.arguments)

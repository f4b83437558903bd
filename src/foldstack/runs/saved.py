"""What a run keeps so that it can predict again, and converting that to and from its folder."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Entry
from foldstack.cache.user_code import UserCode, get_user_code
from foldstack.core.labels import Task
from foldstack.data.submission_format import SubmissionFormat
from foldstack.errors import UserError, check_format
from foldstack.features.plan import FeaturePlan
from foldstack.runs import run_file
from foldstack.runs.reference_rows import ReferenceRows
from foldstack.training.models import FittedModel, FoldModel, Model

FITTED, INDEX = "fitted", "run.json"


@dataclass(frozen=True)
class Branch:
    """Models that share their features. A stack of several runs has one branch for each run."""

    plan: FeaturePlan
    reference: ReferenceRows
    models: dict[str, FittedModel]

    @cached_property
    def recipes(self) -> list[Recipe]:
        """The blocks, fold steps and learners that predicting runs."""
        competition, models = self.plan.competition, [each.model for each in self.models.values()]
        blocks = competition.blocks, competition.details, competition.log_blocks
        recipes = [spec.recipe for section in blocks for spec in section.values()]
        return recipes + [recipe for model in models for recipe in model.recipes]

    @cached_property
    def has_user_code(self) -> bool:
        has_logs = self.plan.competition.logs is not None  # Their adapter may be the user's.
        return has_logs or not all(recipe.is_shipped for recipe in self.recipes)

    def use_code(self) -> AbstractContextManager[None]:
        """Leave Python's imports alone unless some of the code may be the user's."""
        return self.plan.use_code() if self.has_user_code else nullcontext()


@dataclass(frozen=True)
class SavedRun:
    """A fitted stack and all that feeds it.

    `inputs` names the stack's inputs in order; one that is in no branch was made elsewhere.
    `outcome` holds the validated rows' labels and predictions, for comparing two runs.
    `code` has the user's metric. Each branch's plan has the code that the branch was trained with.
    """

    branches: tuple[Branch, ...]
    inputs: tuple[str, ...]
    stack: FittedModel
    thresholds: list[float] | None
    submission_format: SubmissionFormat
    fingerprint: str
    outcome: Entry
    code: UserCode = field(default_factory=get_user_code, compare=False)
    postprocessor: Entry | None = None

    def read_weights(self) -> dict[str, float]:
        """Return each input's weight in the stack."""
        return dict(zip(self.inputs, self.stack.members[0].fit.state["weights"], strict=True))

    def use_code(self) -> AbstractContextManager[None]:
        return self.code.activate(self.branches[0].plan.competition.code_dir)


RESTORED: dict[type[run_file.Record], type] = {
    run_file.RunRecord: SavedRun,
    run_file.BranchRecord: Branch,
    run_file.PlanRecord: FeaturePlan,
    run_file.ReferenceRecord: ReferenceRows,
    run_file.FittedRecord: FittedModel,
    run_file.FoldModelRecord: FoldModel,
    run_file.ModelRecord: Model,
    run_file.RecipeRecord: Recipe,
    run_file.TaskRecord: Task,
    run_file.SubmissionRecord: SubmissionFormat,
}


def save_run(run: SavedRun, folder: Path, name: str = INDEX) -> None:
    context = run_file.Context(folder / FITTED)
    content = run_file.RunRecord.model_validate(run).model_dump(by_alias=True, context=context)
    for key, entry in context.entries.items():
        if not (folder / FITTED / key).exists():  # Several targets share some entries.
            entry.save_to(folder / FITTED / key)
    for path, source in context.code_files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(source)
    index = {"format": run_file.FORMAT_VERSION, "run": content}
    (folder / FITTED / name).write_text(json.dumps(index, indent=1), encoding="utf-8")


def open_run(folder: Path, name: str = INDEX, held: dict[str, Entry] | None = None) -> SavedRun:
    """Open a run, whose entries are read when needed, or else all at once into `held`."""
    with read_versioned_json(folder / FITTED / name, run_file.FORMAT_VERSION) as index:
        context = run_file.Context(folder / FITTED, held=held)
        return _restore(run_file.RunRecord.model_validate(index["run"], context=context))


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


def _restore(value: Any) -> Any:
    """Turn each record into the object that it was saved from."""
    if isinstance(value, run_file.Record):
        return RESTORED[type(value)](**_restore(value.list_current()))
    if isinstance(value, dict):
        return {name: _restore(item) for name, item in value.items()}
    return tuple(map(_restore, value)) if isinstance(value, tuple) else value

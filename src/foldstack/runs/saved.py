"""What a run keeps so that it can predict again, and its format on disk.

fitted/run.json describes the run, and names the entries beside it by their keys.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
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
from foldstack.runs.reference_rows import Probe
from foldstack.training.models import FittedModel, FoldModel, Model

FORMAT_VERSION = 1
FITTED, INDEX = "fitted", "run.json"
Json = dict[str, Any]


@dataclass(frozen=True)
class Branch:
    """Models that share their features. A stack of several runs has one branch for each.

    `tested` holds each model's predictions for the run's own test rows, member by member.
    """

    plan: FeaturePlan
    probe: Probe
    models: dict[str, FittedModel]
    tested: dict[str, tuple[Entry, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class SavedRun:
    """`inputs` names the stack's inputs in order; one that no branch has was made elsewhere.

    `outcome` holds the covered `rows`, with the `y`, `weight` and `group` of each and what was
    `scored` for it.
    """

    branches: tuple[Branch, ...]
    inputs: tuple[str, ...]
    stack: FittedModel
    thresholds: list[float] | None
    form: SubmissionFormat
    fingerprint: str
    outcome: Entry


def save_run(run: SavedRun, folder: Path) -> None:
    entries: dict[str, Entry] = {}

    def named(value: Any) -> object:
        """JSON for what `json` cannot write itself."""
        if isinstance(value, Table):
            value = value.entry
        if isinstance(value, Entry):
            entries[value.key] = value
            return value.key
        if isinstance(value, Competition):
            return value.to_plain()
        return {each.name: getattr(value, each.name) for each in fields(value)}

    index = json.dumps({"format": FORMAT_VERSION, "run": run}, default=named, indent=1)
    for key, entry in entries.items():
        entry.save_to(folder / FITTED / key)
    (folder / FITTED / INDEX).write_text(index, encoding="utf-8")


def is_trained(folder: Path) -> bool:
    return (folder / FITTED / INDEX).exists()


@contextmanager
def stored_json(file: Path, newest_format: int) -> Iterator[Json]:
    """A file's content. A failure to make sense of it means that it is damaged."""
    try:
        content = json.loads(file.read_bytes())
        check_format(content.pop("format"), newest_format, file)
        yield content
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged. Restore it, or train again.") from error


def open_run(folder: Path) -> SavedRun:
    with stored_json(folder / FITTED / INDEX, FORMAT_VERSION) as index:
        return _run(index["run"], folder)


def _run(run: Json, folder: Path) -> SavedRun:
    def entry(key: str) -> Entry:
        return Entry(folder / FITTED / key, key)

    def entries(keys: dict[str, str]) -> dict[str, Entry]:
        return {name: entry(key) for name, key in keys.items()}

    def fitted(saved: Json) -> FittedModel:
        members = [
            FoldModel(entry(m["model"]), tuple(map(entry, m["steps"]))) for m in saved["members"]
        ]
        return FittedModel(_model(saved["model"]), tuple(members))

    def branch(saved: Json) -> Branch:
        plan, probe = saved["plan"], saved["probe"]
        opened = {
            "competition": Competition.model_validate(plan["competition"]),
            "layout": entry(plan["layout"]),
            "details": entries(plan["details"]),
        }
        return Branch(
            FeaturePlan(**plan | opened),
            Probe(
                {n: Table(entry(key)) for n, key in probe["tables"].items()},
                entry(probe["expected"]),
            ),
            {name: fitted(model) for name, model in saved["models"].items()},
            {name: tuple(map(entry, keys)) for name, keys in saved["tested"].items()},
        )

    form = run["form"]
    return SavedRun(
        tuple(map(branch, run["branches"])),
        tuple(run["inputs"]),
        fitted(run["stack"]),
        run["thresholds"],
        SubmissionFormat(**form | {"columns": tuple(form["columns"])}),
        run["fingerprint"],
        entry(run["outcome"]),
    )


def _model(saved: Json) -> Model:
    task = saved["task"]
    opened: Json = {
        "learner": Recipe(**saved["learner"]),
        "task": Task(**task | {name: tuple(task[name]) for name in ("classes", "grades")}),
        "steps": {name: Recipe(**step) for name, step in saved["steps"].items()},
        "samplers": {name: Recipe(**step) for name, step in saved["samplers"].items()},
    }
    return Model(**saved | opened)

"""The stored form of fitted/run.json. Every name here is a promise to runs that users have saved.

A string that is called a key names a folder beside the file, which holds one entry of the store.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict

from foldstack.core.labels import Kind, Loss, Scale
from foldstack.learners.contract import Device

FORMAT_VERSION = 1
Key = str


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class RecipeRecord(Record):
    target: str
    arguments: dict[str, Any]


class TaskRecord(Record):
    kind: Kind
    classes: tuple[str, ...]
    loss: Loss
    scale: Scale
    offset: float
    unit: float
    grades: tuple[float, ...]


class ModelRecord(Record):
    name: str
    learner: RecipeRecord
    task: TaskRecord
    steps: dict[str, RecipeRecord]
    seed: int
    hurry: float
    rounds: dict[str, int]
    samplers: dict[str, RecipeRecord]
    device: Device


class FoldModelRecord(Record):
    model: Key
    steps: list[Key]


class FittedRecord(Record):
    model: ModelRecord
    members: list[FoldModelRecord]


class PlanRecord(Record):
    competition: dict[str, Any]
    schemas: dict[str, Any]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: Key
    details: dict[str, Key]
    test_key: str | None


class ReferenceRecord(Record):
    tables: dict[str, Key]
    expected: Key


class BranchRecord(Record):
    plan: PlanRecord
    probe: ReferenceRecord
    models: dict[str, FittedRecord]
    tested: dict[str, list[Key]]


class SubmissionRecord(Record):
    columns: tuple[str, ...]
    ids: dict[str, str | None]
    outputs: dict[str, int | None]
    first_number: int
    within: str | None


class RunRecord(Record):
    branches: list[BranchRecord]
    inputs: tuple[str, ...]
    stack: FittedRecord
    thresholds: list[float] | None
    form: SubmissionRecord
    fingerprint: str
    outcome: Key

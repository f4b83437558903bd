"""The stored form of fitted/run.json. Every name here is a promise to runs that users have saved.

A field's name is the attribute that it saves. Where the file says otherwise, that is its alias.
"""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)

from foldstack.cache.store import Entry
from foldstack.config.competition import Competition
from foldstack.core.labels import Kind, Loss, Scale
from foldstack.core.table import Table
from foldstack.learners.contract import Device

FORMAT_VERSION = 1


def _open_entry(value: Any, info: ValidationInfo[Any]) -> Entry:
    return value if isinstance(value, Entry) else Entry(info.context / value, value)


def _open_table(value: Any, info: ValidationInfo[Any]) -> Table:
    return value if isinstance(value, Table) else Table(_open_entry(value, info))


def _to_key(value: Entry | Table, info: SerializationInfo[Any]) -> str:
    info.context[value.key] = value.entry if isinstance(value, Table) else value
    return value.key


# The file holds an entry's key, which names a folder beside it. pydantic's context is that parent
# folder in reading, and in writing a dict that collects the entries to copy there.
SavedEntry = Annotated[Any, PlainValidator(_open_entry), PlainSerializer(_to_key)]
SavedTable = Annotated[Any, PlainValidator(_open_table), PlainSerializer(_to_key)]


class Record(BaseModel):
    model_config = ConfigDict(
        extra="forbid", defer_build=True, from_attributes=True, populate_by_name=True
    )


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
    model: SavedEntry
    steps: tuple[SavedEntry, ...]


class FittedRecord(Record):
    model: ModelRecord
    members: tuple[FoldModelRecord, ...]


class PlanRecord(Record):
    competition: Annotated[Competition, PlainSerializer(Competition.to_plain)]
    schemas: dict[str, Any]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: SavedEntry
    details: dict[str, SavedEntry]
    test_key: str | None


class ReferenceRecord(Record):
    tables: dict[str, SavedTable]
    expected: SavedEntry


class BranchRecord(Record):
    plan: PlanRecord
    reference: ReferenceRecord = Field(alias="probe")
    models: dict[str, FittedRecord]
    test_predictions: dict[str, tuple[SavedEntry, ...]] = Field(alias="tested")


class SubmissionRecord(Record):
    columns: tuple[str, ...]
    ids: dict[str, str | None]
    outputs: dict[str, int | None]
    first_number: int
    within: str | None


class RunRecord(Record):
    branches: tuple[BranchRecord, ...]
    inputs: tuple[str, ...]
    stack: FittedRecord
    thresholds: list[float] | None
    submission_format: SubmissionRecord = Field(alias="form")
    fingerprint: str
    outcome: SavedEntry

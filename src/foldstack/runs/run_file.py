"""The stored form of fitted/run.json. Every name here is a promise to runs that users have saved.

A field's name is the attribute that it saves. Where the file says otherwise, that is its alias.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from foldstack.cache.memory_store import MemoryEntry
from foldstack.cache.store import Entry
from foldstack.cache.user_code import UserCode
from foldstack.cache.values import from_json, to_json
from foldstack.config.competition import Competition
from foldstack.core.labels import Kind, Loss, Scale
from foldstack.core.table import Table
from foldstack.learners.contract import Device
from foldstack.runs.code_copy import list_code, read_code

FORMAT_VERSION = 4


@dataclass
class Context:
    """The folder of run.json, and in writing the entries and the user's files to copy.

    In reading, each entry is copied into `held`, if that is given.
    """

    fitted: Path
    entries: dict[str, Entry] = field(default_factory=dict)
    code_files: dict[Path, bytes] = field(default_factory=dict)
    held: dict[str, Entry] | None = None

    def open_entry(self, key: str) -> Entry:
        entry = Entry(self.fitted / key, key)
        if self.held is None:
            return entry
        if key not in self.held:
            self.held[key] = MemoryEntry.copy_of(entry)
        return self.held[key]


def _open_entry(value: Any, info: "ValidationInfo[Any]") -> Entry:
    return value if isinstance(value, Entry) else info.context.open_entry(value)


def _open_code(value: Any, info: "ValidationInfo[Any]") -> UserCode:
    return value if isinstance(value, UserCode) else read_code(value, info.context.fitted.parent)


def _list_code(code: UserCode, info: "SerializationInfo[Any]") -> Any:
    return list_code(code, info.context.code_files)


def _read_exact(value: Any, info: "ValidationInfo[Any]") -> Any:
    return from_json(value) if info.context else value


def _open_table(value: Any, info: "ValidationInfo[Any]") -> Table:
    return value if isinstance(value, Table) else Table(_open_entry(value, info))


def _to_key(value: Entry | Table, info: "SerializationInfo[Any]") -> str:
    info.context.entries[value.key] = value.entry if isinstance(value, Table) else value
    return value.key


# The file holds an entry's key, which names a folder beside it.
SavedEntry = Annotated[Any, PlainValidator(_open_entry), PlainSerializer(_to_key)]
SavedTable = Annotated[Any, PlainValidator(_open_table), PlainSerializer(_to_key)]
# A run of format 1 has no copy of the user's code, so it uses what is there now.
SavedCode = Annotated[
    Any,
    PlainValidator(_open_code),
    PlainSerializer(_list_code),
    Field(default_factory=lambda: UserCode(is_saved=True)),
]
# Plain JSON would turn the keys of an argument's mappings into text.
Exact = BeforeValidator(_read_exact)


class Record(BaseModel):
    model_config = ConfigDict(
        extra="forbid", defer_build=True, from_attributes=True, populate_by_name=True
    )

    def list_current(self) -> dict[str, Any]:
        """Return the fields, without the excluded ones, which only format 1 wrote."""
        return {name: value for name, value in self if not type(self).model_fields[name].exclude}


class RecipeRecord(Record):
    target: str
    arguments: Annotated[dict[str, Any], Exact, PlainSerializer(lambda value: to_json(value))]


class TaskRecord(Record):
    kind: Kind
    classes: tuple[str, ...]
    loss: Loss
    scale: Scale
    offset: float
    unit: float
    grades: tuple[float, ...]
    bounds: tuple[float | None, float | None] = (None, None)
    quantile: float = 0.5
    log_unit: float = 1.0
    zero_below: float = 0.0
    percentiles: tuple[float, ...] = ()
    margin: str | None = None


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
    competition: Annotated[Competition, Exact, PlainSerializer(lambda c: to_json(c.to_plain()))]
    schemas: dict[str, Any]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: SavedEntry
    details: dict[str, SavedEntry]
    test_key: str | None = Field(default=None, exclude=True)
    code: SavedCode
    joins: dict[str, dict[str, int | float]] = {}
    is_strict: bool = False
    raw_columns: list[str] = []

    @model_validator(mode="after")
    def _keep_log_columns(self) -> "PlanRecord":
        """Name all the columns of the cars and renters for a run from before they had to be."""
        if self.competition.logs and not self.is_strict:
            keys = self.competition.to_plain()
            for table in ("cars", "renters"):
                keys["logs"][table] = (keys["logs"].get(table) or {}) | {"features": ["*"]}
            self.competition = Competition.model_validate(keys)
        return self


class ReferenceRecord(Record):
    tables: dict[str, SavedTable]
    expected: SavedEntry


class BranchRecord(Record):
    plan: PlanRecord
    reference: ReferenceRecord = Field(alias="probe")
    models: dict[str, FittedRecord]
    tested: dict[str, list[str]] = Field(default={}, exclude=True)


class SubmissionRecord(Record):
    columns: tuple[str, ...]
    ids: dict[str, str | None]
    outputs: dict[str, int | None]
    first_number: int
    within: str | None
    labels: tuple[str, ...] = ()
    top: int = 0
    id_parts: tuple[str, ...] = ()
    id_separator: str = ""


class RunRecord(Record):
    branches: tuple[BranchRecord, ...]
    inputs: tuple[str, ...]
    stack: FittedRecord
    thresholds: list[float] | None
    submission_format: SubmissionRecord = Field(alias="form")
    fingerprint: str
    outcome: SavedEntry
    code: SavedCode
    postprocessor: Annotated[
        Any,
        PlainValidator(lambda value, info: None if value is None else _open_entry(value, info)),
        PlainSerializer(_to_key, when_used="unless-none"),
    ] = None

"""A competition as its YAML describes it. docs/configuration.md explains each key."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PositiveFloat,
    model_serializer,
    model_validator,
)

from foldstack.config.extra_rows import ExtraOptions
from foldstack.config.reading import Reading
from foldstack.config.spec import Names, OneOrMany, Removable, Seed, Share, Spec, TargetSpec
from foldstack.core.labels import Kind, Loss, Scale
from foldstack.errors import UserError, suggest

Probability = Annotated[float, Field(gt=0, le=1)]
Reads = Literal["probabilities", "labels", "values", "lists"]
Scheme = Literal[
    "stratified", "kfold", "group", "stratified_group", "time", "column", "holdout", "bootstrap",
    "leave_one_out",
]  # fmt: skip
# The names of the main table, and of the source of the features that are its own columns.
ROWS, RAW = "rows", "raw"
MAX_FOLDS = 1_000
LABEL_DAYS = 7
FORECAST = "foldstack.fold_steps.forecast.Forecast"

# A column's name, or `false` to say that there is none. That is held as "", which is false too.
# YAML reads the labels yes and no as truth values.
Label = Annotated[str, BeforeValidator(str)]
Declinable = Annotated[
    str,
    BeforeValidator(lambda given: "" if given is False or given == "false" else given),
    PlainSerializer(lambda name: name or False),
]
# One column is written as its name, and several as a list.
KeyColumns = Annotated[Names, PlainSerializer(lambda names: names if names[1:] else "".join(names))]


def _to_pivots(given: object) -> object:
    """Read a column or a list of them as pivots with no numbers to sum."""
    names = [given] if isinstance(given, str) else given
    return dict.fromkeys(names, ()) if isinstance(names, list | tuple) else given


class Block(TargetSpec):
    """A feature block. Its `zeros`, such as counts, are 0 for a row whose `key` it leaves out.

    With `pandas` it is given pandas frames, which by default its first annotation decides.
    """

    tables: Names = (ROWS,)
    blocks: Names = ()
    key: str | None = None
    zeros: Names = ()
    pandas: bool | None = None


class StandIn(TargetSpec):
    scale: float = Field(gt=0)


class CustomMetric(TargetSpec):
    higher_is_better: bool | None = None
    reads: Reads | None = None
    loss: Loss | None = None
    scale: Scale = "plain"

    @property
    def is_settled(self) -> bool:
        return self.higher_is_better is not None and self.reads is not None


class TableSpec(Spec):
    """A side table. With no `file`, its keys amend the table of its name that is found."""

    file: str = ""
    test_file: str | None = None
    pooled: bool = False
    key_columns: KeyColumns = Field(default=(), alias="key")
    parent: str = ROWS
    parent_key: KeyColumns = ()
    lookup: bool = False
    keep_first: bool = False
    exact_keys: bool = False
    time: Declinable | None = None
    windows: Annotated[tuple[PositiveFloat, ...], OneOrMany] = ()
    filters: dict[str, str] = {}
    date_gaps: bool = False
    pivot: Annotated[dict[str, Names], BeforeValidator(_to_pivots)] = {}
    types: dict[str, str] = {}
    read: Reading | None = None

    @property
    def key(self) -> str:
        """The key's name. A composite key is one column of this name while tables are linked."""
        return ", ".join(self.key_columns)

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return self.parent_key or self.key_columns

    @property
    def joins_on(self) -> str:
        return ", ".join(self.parent_columns)

    @property
    def is_composite(self) -> bool:
        return len(self.key_columns) > 1

    @property
    def files(self) -> list[str]:
        return [name for name in (self.file, self.test_file) if name]

    @property
    def is_timeless(self) -> bool:
        return self.time == ""

    @property
    def link(self) -> tuple[object, ...]:
        """The keys that decide which of its rows and dates a parent's row gets."""
        return self.key, self.joins_on, self.exact_keys, self.time


class Validation(Spec):
    """The `cv` keys. Beside a splitter's `_target_`, keys that are not fields are its arguments."""

    model_config = ConfigDict(extra="allow")
    splitter: str | None = Field(default=None, alias="_target_")
    scheme: Scheme | None = None
    folds: int = Field(default=5, ge=2, le=MAX_FOLDS)
    repeats: int = Field(default=1, ge=1, le=100)
    seed: Seed = 0
    share: float = Field(default=0.2, gt=0, lt=1)
    gap: int = Field(default=0, ge=0)
    horizon: int | None = Field(default=None, ge=1)
    holdout: Share = 0
    group: str | None = None
    group_pattern: str | None = None
    group_copies: bool = False
    time: str | None = None
    time_parts: Names = ()
    column: str | None = None
    refit: bool | None = None
    stratify: bool = True
    infer: bool = True
    reason: str | None = None

    @classmethod
    def _accepts_any_key(cls, given: dict[str, Any]) -> bool:
        return bool(given.get("_target_"))

    @model_serializer(mode="wrap")
    def _keep_shared_keys(self, dump: Callable[["Validation"], dict[str, Any]]) -> dict[str, Any]:
        """Write these keys even at their defaults, which may not be the splitter's."""
        return dump(self) | (self.shared_keys if self.splitter else {})

    @property
    def shared_keys(self) -> dict[str, Any]:
        """The keys that were set and that a splitter may have as arguments too."""
        keys = ("folds", "share", "gap", "stratify")
        return {key: getattr(self, key) for key in keys if key in self.model_fields_set}

    @property
    def time_columns(self) -> tuple[str, ...]:
        return (self.time, *self.time_parts) if self.time else ()

    @property
    def is_undecided(self) -> bool:
        """Whether no key says how to split the rows, so that the files must."""
        given = (self.splitter, self.scheme, self.group, self.group_copies, self.time, self.column)
        return self.infer and not any(given)

    @property
    def description(self) -> str:
        if self.scheme == "time":
            return f"forward, by {' and '.join(self.time_columns)}"
        name = self.splitter.rpartition(".")[2] if self.splitter else self.scheme
        return f"{name}, seed {(self.model_extra or {}).get('random_state', self.seed)}"


class Submission(Spec):
    """`labels` maps each class to what a submission of labels says for it."""

    labels: dict[Label, Label] = {}


class Threshold(Spec):
    """At most one rule for a threshold. `cost` is a false negative's, in false positives."""

    recall: Probability | None = None
    precision: Probability | None = None
    cost: PositiveFloat | None = None
    at: Probability | None = None
    table: Annotated[tuple[Probability, ...], OneOrMany] = ()

    @property
    def rules(self) -> dict[str, float]:
        return self.model_dump(exclude={"table"}, exclude_none=True)

    @model_validator(mode="after")
    def _check_one_rule(self) -> "Threshold":
        if len(self.rules) > 1:
            raise ValueError(f"has both {' and '.join(self.rules)}. Keep one.")
        return self


class Dictionary(Spec):
    """A file that describes columns. The other keys name that file's own columns."""

    file: str
    column: str
    description: str
    table: str | None = None


class LogSource(Spec):
    """The main table is made from logs by these `blocks`. ranking.log_options has the rest."""

    model_config = ConfigDict(extra="allow")
    blocks: Annotated[dict[str, TargetSpec], Removable] = {}

    @property
    def label_days(self) -> float:
        """The days after a row's time in which the logs can still change its label."""
        return float((self.model_extra or {}).get("label_days", LABEL_DAYS))


class Competition(Spec):
    """A competition's keys. Those left out are inferred; `false` means there is no such file."""

    name: str = Field(default="custom", pattern=r"^[^/\\:.][^/\\:]*$")
    data_dir: str | None = None
    code_dir: str | None = None
    kaggle: str | None = None
    train: str | None = None
    train_labels: Literal[False] | str | None = None
    test: Literal[False] | str | None = None
    sample: Literal[False] | str | None = None
    extra_train: Names = ()
    extra: ExtraOptions = ExtraOptions()
    last_round: bool = False
    id: Names | None = None
    target: str | None = None
    targets: Names = ()
    task: Kind | Literal["ranking"] | None = None
    positive: dict[str, Label] | Label | None = Field(default=None, union_mode="left_to_right")
    drop_unlabelled: bool | None = None
    submission: Submission = Submission()
    metric: str | CustomMetric | None = None
    also: Names = ()
    threshold: Threshold = Threshold()
    weight: str | None = None
    cutoff: Declinable | None = None
    allow_unjoined: bool = False
    series: Literal[False] | Names | None = None
    cv: Validation = Validation()
    include: Names = ()
    exclude: Names = ()
    allow: Names = ()
    monotone: Annotated[dict[str, Literal["up", "down"]], Removable] = {}
    features_known: bool = False
    encoding: str = "utf-8"
    encodings: dict[str, str] = {}
    read: Reading = Reading()
    find_tables: bool | None = None
    tables: Annotated[dict[str, TableSpec], Removable] = {}
    blocks: Annotated[dict[str, Block], Removable] = {}
    details: Annotated[dict[str, Block], Removable] = {}
    fold_steps: Annotated[dict[str, TargetSpec], Removable] = {}
    text_model: str | None = None
    types: dict[str, str] = {}
    dictionary: Dictionary | None = None
    logs: LogSource | None = None
    stand_in: StandIn | None = None

    @model_validator(mode="before")
    @classmethod
    def _list_targets(cls, given: object) -> object:
        """Move a list of targets to `targets`, so that `target` is always the one in hand."""
        if not isinstance(given, dict) or not isinstance(
            names := given.get("target"), list | tuple
        ):
            return given
        return given | (
            {"target": names[0]} if len(names) == 1 else {"target": None, "targets": names}
        )

    @model_validator(mode="after")
    def _check_references(self) -> "Competition":
        """Check that a table's parent and a block's inputs come before it, so there is no cycle."""
        tables, blocks = [ROWS], list[str]()
        for name, table in self.tables.items():
            if not table.file:
                tables.append(name)  # It is checked once it has been found.
                continue
            _check_key(f"competition.tables.{name}", table)
            _check_known(f"tables.{name}.parent", [table.parent], tables)
            if name == ROWS:
                raise UserError(f"The name {ROWS} is the main table's. Rename tables.{ROWS}.")
            if table.parent != ROWS and self.tables[table.parent].lookup and not table.lookup:
                raise UserError(f"tables.{name}: a look-up table cannot have children.")
            above = self.tables.get(table.parent)
            if above and not table.lookup and table.joins_on == above.key:
                raise UserError(
                    f"tables.{name} joins on {above.key}, as its parent {table.parent} does. "
                    f"Set its parent to {above.parent}, or its key to {table.parent}'s own id."
                )
            tables.append(name)
        for section in ("blocks", "details"):
            for name, block in getattr(self, section).items():
                if name in (ROWS, RAW, *self.log_blocks):
                    raise UserError(f"The name {name} is the main table's. Rename that block.")
                _check_known(f"{section}.{name}.tables", block.tables, tables)
                _check_known(f"{section}.{name}.blocks", block.blocks, blocks)
                blocks += [name] if section == "blocks" else []
        return self

    def to_plain(self) -> dict[str, Any]:
        """Return the keys with the name, which would otherwise be taken from the YAML's file."""
        return {"name": self.name, **super().to_plain()}

    def children(self, parent: str) -> dict[str, TableSpec]:
        return {n: t for n, t in self.tables.items() if t.parent == parent and not t.lookup}

    def lookups(self, parent: str) -> dict[str, TableSpec]:
        return {n: t for n, t in self.tables.items() if t.parent == parent and t.lookup}

    @property
    def join_columns(self) -> list[str]:
        """The columns on which any table joins its parent."""
        return [name for table in self.tables.values() for name in table.parent_columns]

    @property
    def monotone_signs(self) -> dict[str, int]:
        return {name: 1 if way == "up" else -1 for name, way in self.monotone.items()}

    @property
    def has_forecast(self) -> bool:
        return any(step.target == FORECAST for step in self.fold_steps.values())

    @property
    def log_blocks(self) -> dict[str, TargetSpec]:
        """The blocks that make the main table's columns from logs."""
        return self.logs.blocks if self.logs else {}

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, dict.fromkeys((*self.targets, self.target))))

    @property
    def not_features(self) -> set[str]:
        """The columns with another role, including the group: new rows come from new groups."""
        group = None if self.cv.group_pattern else self.cv.group
        roles = (*(self.id or ()), *self.label_columns, self.weight, self.cv.column, group)
        return {name for name in (*roles, self.cv.time if self.logs else None) if name}

    def unused(self, excluded: Iterable[str]) -> set[str]:
        """Return the main table's columns that rows to predict need not have, ids aside."""
        links = {self.cutoff, *self.join_columns}
        return {name for name in (*self.not_features, *excluded) if name not in links}


def _check_key(where: str, table: TableSpec) -> None:
    if not table.key_columns:
        raise UserError(f"{where}.key is missing. Set it to the column or columns that join it.")
    if len(table.parent_columns) != len(table.key_columns):
        raise UserError(f"{where}.parent_key must have as many columns as its key, in that order.")


def _check_known(where: str, names: tuple[str, ...] | list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(
                f"competition.{where} names {name}, which is not defined above it. "
                f"{suggest(name, known)}"
            )

"""The keys of a competition's `logs`. docs/ranking.md explains each."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, PositiveFloat, ValidationError

from foldstack.config.competition import LABEL_DAYS, Competition
from foldstack.config.reading import Reading
from foldstack.config.spec import Names, Removable, Spec, TargetSpec, explain_invalid
from foldstack.errors import UserError
from foldstack.ranking.options import Buckets, Embedding

Outcome = Literal["click", "wishlist", "contact", "booking", "rejection"]
Action = Outcome | Literal["other"]


class LogTable(Spec):
    """How to read one table. `columns` maps documented names to the names in the file."""

    file: str | None = None
    columns: Annotated[dict[str, str], Removable] = {}
    types: dict[str, str] = {}
    read: Reading | None = None


class AttributeTable(LogTable):
    """A table with no times. `features` names those of its further columns that may be used."""

    features: Names = ()


class Snapshots(Spec):
    first: int = Field(default=2_000, ge=1)
    growth: float = Field(default=0.5, ge=0.01)
    window_days: PositiveFloat = 120


class Types(Buckets):
    """Bucket rules in which null removes a rule that an inherited YAML has."""

    columns: Annotated[dict[str, list[FiniteFloat] | Literal["categorical"]], Removable]


class LogOptions(Spec):
    adapter: TargetSpec | None = None
    searches: LogTable = LogTable()
    events: LogTable = LogTable()
    cars: AttributeTable = AttributeTable()
    renters: AttributeTable = AttributeTable()
    availability: LogTable = LogTable()
    separator: str = Field(default="|", min_length=1)
    time_unit: Literal["s", "ms", "us"] | None = None
    actions: Annotated[dict[Action, Names], Removable] = {}
    utilities: Annotated[dict[Outcome, FiniteFloat], Removable] = {}
    label_days: PositiveFloat = LABEL_DAYS
    booked_only: bool = True
    train_days: PositiveFloat | None = None
    history_days: PositiveFloat = 14
    long_click_seconds: PositiveFloat = 60
    studies: bool = True
    snapshots: Snapshots = Snapshots()
    embedding: Embedding = Embedding.model_validate({})
    car_types: Types | None = None
    renter_types: Types | None = None

    def get_table(self, name: str) -> LogTable:
        table: LogTable = getattr(self, "searches" if name == "train" else name)
        return table


def parse_log_options(competition: Competition) -> LogOptions:
    if competition.logs is None:
        raise UserError(f"{competition.name} has no logs. Start from competition=car_rental.")
    try:
        options = LogOptions.model_validate(competition.logs.model_extra)
    except ValidationError as error:
        path, problem = explain_invalid(error)
        raise UserError(".".join(["competition", "logs", *path]) + problem) from None
    if options.searches.file:
        raise UserError("The searches' files are train and test. Remove logs.searches.file.")
    return options

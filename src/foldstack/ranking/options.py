"""The keys of the embeddings and of the rules that sort renters and cars into types."""

from datetime import date
from itertools import pairwise
from typing import Literal

from pydantic import Field, FiniteFloat, field_validator, model_validator

from foldstack.config.spec import Spec


class Embedding(Spec):
    """Skip-gram's settings. Zero or false switches a term of the loss off."""

    dimensions: int = Field(32, ge=1)
    window: int = Field(5, ge=1)
    passes: int = Field(10, ge=1)
    rate: float = Field(0.025, gt=0, le=1)
    seed: int = Field(0, ge=0)
    negatives: int = Field(5, ge=0)  # for each positive
    market_negatives: int = Field(5, ge=0)  # for each click; cars only
    booking_context: bool = True  # cars only
    rejection_negatives: int = Field(5, ge=0)  # uses of each rejection in a pass; types only
    booked_oversampling: int = Field(5, ge=1)
    gap_minutes: FiniteFloat = Field(30, gt=0)
    shortest_dwell: FiniteFloat = Field(30, ge=0)  # seconds


class Buckets(Spec):
    """The rules of a type: for each column, the lower edge of each bucket after the first."""

    columns: dict[str, list[FiniteFloat] | Literal["categorical"]] = Field(min_length=1)

    @field_validator("columns")
    @classmethod
    def _check_edges(cls, columns: dict[str, list[float] | str]) -> object:
        for name, edges in columns.items():
            if isinstance(edges, list) and (not edges or any(a >= b for a, b in pairwise(edges))):
                raise ValueError(f"needs rising edges for {name}, such as [40, 70], not {edges}")
        return columns


class Similar(Spec):
    """The keys of step=similar. Cars must be free from `start` to `end`, both included."""

    car: str | None = None
    count: int = Field(default=12, ge=1)
    start: date | None = None
    end: date | None = None

    @model_validator(mode="after")
    def _check_dates(self) -> "Similar":
        if self.end and not (self.start and self.start <= self.end):
            raise ValueError("has an end with no start on or before it. Set similar.start.")
        return self

"""The keys of the embeddings and of the rules that sort renters and cars into types."""

from itertools import pairwise
from typing import Literal

from pydantic import Field, FiniteFloat, field_validator

from foldstack.competition import Spec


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
    """For each column of a type, the lowest value of each bucket after the first."""

    columns: dict[str, list[FiniteFloat] | Literal["categorical"]] = Field(min_length=1)

    @field_validator("columns")
    @classmethod
    def _check_edges(cls, columns: dict[str, list[float] | str]) -> object:
        for name, edges in columns.items():
            if isinstance(edges, list) and (not edges or any(a >= b for a, b in pairwise(edges))):
                raise ValueError(f"needs rising edges for {name}, such as [40, 70], not {edges}")
        return columns

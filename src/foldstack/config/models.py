"""The keys of a model and of the stack. docs/models.md explains each."""

from typing import Annotated, Literal

from pydantic import Field

from foldstack.config.spec import Names, Seed, Spec, TargetSpec
from foldstack.core.labels import Loss, Scale

Method = Literal["mean", "blend", "meta", "single", "second_level"]
Property = Literal[
    "rows", "width", "cells", "classes", "rarest_share", "most_levels", "skew", "absolute_error",
    "quantile", "ranking",
]  # fmt: skip


class ModelSpec(TargetSpec):
    name: str | None = None
    fold_steps: dict[str, TargetSpec | None] = {}
    loss: Loss | None = None
    scale: Scale | None = None
    seed: Seed = 0
    hurry: float = Field(default=1, ge=1)
    hurry_beyond: float | None = Field(default=None, gt=0)
    rounds: dict[str, Annotated[int, Field(ge=1)]] = {}
    when: dict[Property, tuple[float | None, float | None]] = {}
    spare: bool = False
    max_targets: int | None = Field(default=None, ge=1)
    share: float = Field(default=0.4, gt=0, le=1)


class Imported(Spec):
    oof: str
    test: str | None = None


class Stacking(Spec):
    method: Method | None = None
    runs: Names = ()
    imports: dict[str, Imported] = {}

"""The keys of a model and of the stack. docs/models.md explains each."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from foldstack.config.spec import Names, Seed, Spec, TargetSpec
from foldstack.config.sweep import Range
from foldstack.core.labels import Loss, Scale

Method = Literal["mean", "blend", "meta", "single", "inverse", "hill", "second_level"]
Property = Literal[
    "rows", "width", "cells", "classes", "rarest_share", "most_levels", "skew", "absolute_error",
    "percentage_error", "quantile", "ranking", "text", "forecast",
]  # fmt: skip


class ModelSpec(TargetSpec):
    name: str | None = None
    fold_steps: dict[str, TargetSpec | None] = {}
    loss: Loss | None = None
    scale: Scale | Literal["metric"] | None = None
    margin: str | None = None
    seed: Seed = 0
    seeds: int | None = Field(default=None, ge=1)
    refit: bool = False
    hurry: float = Field(default=1, ge=1)
    hurry_beyond: float | None = Field(default=None, gt=0)
    rounds: dict[str, Annotated[int, Field(ge=1)]] = {}
    when: dict[Property, tuple[float | None, float | None]] = {}
    needs: str | None = None
    spare: bool = False
    spare_beyond: float | None = Field(default=None, gt=0)
    vary: dict[str, Range] = {}
    max_targets: int | None = Field(default=None, ge=1)
    share: float = Field(default=0.4, gt=0, le=1)


class Imported(Spec):
    oof: str
    test: str | None = None


def _to_target(given: object) -> object:
    return {"_target_": given} if isinstance(given, str) else given


class Stacking(Spec):
    method: Method | None = None
    runs: Names = ()
    imports: dict[str, Imported] = {}
    function: Annotated[TargetSpec | None, BeforeValidator(_to_target)] = None
    round_to: Annotated[float, Field(gt=0, allow_inf_nan=False)] | Literal["seen"] | None = None
    clip: tuple[float | None, float | None] | None = None
    calibrate: Literal["platt", "isotonic"] | None = None
    bad_rate: float | None = Field(default=None, gt=0, lt=1)
    population_rate: float | None = Field(default=None, gt=0, lt=1)

    @property
    def is_calibrated(self) -> bool:
        return bool(self.calibrate or self.bad_rate or self.population_rate)

    @field_validator("round_to", "clip", mode="wrap")
    @classmethod
    def _explain(cls, given: object, check: Callable[[object], Any], info: ValidationInfo) -> Any:
        with suppress(ValidationError):
            value = check(given)
            if info.field_name == "round_to" or None in value or value[0] < value[1]:
                return value
        if info.field_name == "round_to":
            raise ValueError("takes a step above 0, such as 1 or 0.5, or the word seen.")
        raise ValueError("takes a low and a high limit, as in [0,100] or [0,null].")

"""The `scorecard.*` keys, which docs/scorecards.md explains."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from foldstack.config.spec import Names, OneOrMany, Removable, Spec
from foldstack.errors import UserError

Params = Mapping[str, Any] | None
Method = Literal["monotone", "one_turn", "tree", "chi_merge", "equal_frequency", "equal_width"]
Trend = Literal["up", "down", "peak", "valley", "monotone", "one_turn"]
Numbers = Annotated[tuple[FiniteFloat, ...], OneOrMany]
# YAML reads the level True as a truth value.
Levels = Annotated[tuple[Annotated[str, BeforeValidator(str)], ...], OneOrMany]
Dialect = Literal["sqlite", "duckdb", "postgres", "mysql"]
ReasonCode = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,20}$")]
# The keys whose own keys, or items, are features' names.
BY_FEATURE = ("cuts", "special", "groups", "trend", "keep")


class Binning(Spec):
    method: Method = "one_turn"
    bins: int = Field(default=8, ge=2, le=50)
    min_share: float | None = Field(default=None, ge=0, le=0.5)
    cuts: Annotated[dict[str, Numbers], Removable] = {}
    groups: Annotated[dict[str, tuple[Levels, ...]], Removable] = {}
    special: Annotated[dict[str, Numbers], Removable] = {}
    special_codes: Numbers = ()
    find_special: bool = True
    trend: Annotated[dict[str, Trend], Removable] = {}


class Screening(Binning):
    min_iv: float = Field(default=0.02, ge=0)
    max_correlation: float = Field(default=0.8, gt=0, le=1)
    keep: Names = ()

    @property
    def named(self) -> set[str]:
        """The features that the user has given bins, a trend or a place on the card."""
        return {name for key in BY_FEATURE for name in getattr(self, key)}


class Fitting(Screening):
    max_features: int = Field(default=20, ge=1)
    max_psi: float | None = Field(default=None, gt=0)
    base_score: FiniteFloat = 600
    base_odds: FiniteFloat = Field(default=50, gt=0)
    pdo: FiniteFloat = Field(default=20, gt=0)
    decimals: int = Field(default=0, ge=0, le=6)
    unseen: Literal["neutral", "worst"] = "neutral"


class Cutoff(Spec):
    """At most one rule for the lowest approved score. `cost` is a bad's loss in goods' profits."""

    points: FiniteFloat | None = None
    approval: float | None = Field(default=None, gt=0, le=1)
    bad_rate: float | None = Field(default=None, gt=0, lt=1)
    cost: FiniteFloat | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_one_rule(self) -> "Cutoff":
        if len(self.to_plain()) > 1:
            raise ValueError(f"has both {' and '.join(self.to_plain())}. Keep one.")
        return self


class Options(Fitting):
    derived: bool = True
    refit: bool = False
    cutoff: Cutoff = Cutoff()
    dialect: Dialect = "sqlite"
    reasons: int = Field(default=4, ge=0, le=20)
    reason_codes: Annotated[dict[str, ReasonCode], Removable] = {}
    reason_texts: Annotated[dict[str, str], Removable] = {}
    bands: int = Field(default=10, ge=2, le=100)
    period: str | None = None
    period_unit: Literal["day", "week", "month", "quarter", "year"] = "month"
    table: str | None = Field(default=None, min_length=1)


def read_params(kind: type[Spec], params: Params, owner: str) -> Any:
    """Validate the options of a learner or a fold step, which the settings leave unchecked."""
    try:
        return kind.model_validate(dict(params or {}))
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "value_error":
            raise UserError(f"{owner} {problem['ctx']['error']}") from None
        key, value = ".".join(map(str, problem["loc"])), problem["input"]
        raise UserError(f"{owner}: {key}={value} is not valid. {problem['msg']}.") from None

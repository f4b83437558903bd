"""A whole run's configuration, checked and typed. docs/configuration.md explains each key."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ByteSize, Field, ValidationError, model_validator

from foldstack.binning.options import Options
from foldstack.competition import Code, Competition, Names, Seed, Spec
from foldstack.errors import UserError, suggestion
from foldstack.labels import Loss, Scale
from foldstack.learners.contract import Device

Step = Literal[
    "all", "features", "train", "stack", "predict", "leaderboard", "compare", "demo_data",
    "download", "submit", "clean", "eda", "scorecard", "similar",
]  # fmt: skip
Method = Literal["mean", "blend", "meta", "single", "second_level"]
Property = Literal[
    "rows", "width", "cells", "classes", "rarest_share", "most_levels", "skew", "absolute_error",
    "ranking",
]  # fmt: skip
THOROUGH_REPEATS = 2
OOF_COLUMNS = {"id", "fold", "target", "stack"}
# Top-level keys that stand for the competition's own.
SHORTHANDS = (
    "data_dir", "train", "test", "sample", "id", "target", "task", "positive", "metric", "weight",
    "encoding", "include", "exclude", "allow", "cv", "also", "threshold",
)  # fmt: skip


class ModelSpec(Code):
    name: str | None = None
    fold_steps: dict[str, Code | None] = {}
    loss: Loss | None = None
    scale: Scale | None = None
    seed: Seed = 0
    hurry: float = Field(default=1, ge=1)
    hurry_beyond: float | None = Field(default=None, gt=0)
    rounds: dict[str, Annotated[int, Field(ge=1)]] = {}
    when: dict[Property, tuple[float | None, float | None]] = {}
    spare: bool = False
    share: float = Field(default=0.4, gt=0, le=1)


class Imported(Spec):
    oof: str
    test: str | None = None


class Stacking(Spec):
    method: Method | None = None
    runs: Names = ()
    imports: dict[str, Imported] = {}


class Demo(Spec):
    scale: float | None = Field(default=None, gt=0, le=10)
    dir: str | None = None


class Similar(Spec):
    """With dates, only cars that are free from `start` to `end`, both included."""

    car: str | None = None
    count: int = Field(default=12, ge=1)
    start: date | None = None
    end: date | None = None

    @model_validator(mode="after")
    def _check_dates(self) -> "Similar":
        if self.end and not (self.start and self.start <= self.end):
            raise ValueError("has an end with no start on or before it. Set similar.start.")
        return self


class Dimension(Spec):
    """Either `choices` or a range, of whole numbers if both its ends are written as such.

    A greedy sweep tunes the dimensions of one `group` together.
    """

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[Any, ...] = ()
    group: str | None = None

    @model_validator(mode="after")
    def _check_range(self) -> "Dimension":
        if self.choices and self.low is None and self.high is None:
            return self
        if self.choices or self.low is None or self.high is None or self.low > self.high:
            raise ValueError("needs a list of choices, or a low and a high, as {low: 1, high: 9}.")
        if self.log and self.low <= 0:
            raise ValueError("has log: true, so its low must be above 0. Raise it.")
        return self


def _as_dimension(given: object) -> object:
    if given is None or isinstance(given, dict | Dimension):
        return given
    return {"choices": given if isinstance(given, list | tuple) else [given]}


class Sweep(Spec):
    """docs/tuning.md explains these."""

    method: Literal["bayes", "random", "greedy"] = "bayes"
    trials: int = Field(default=40, ge=1)
    space: dict[str, Annotated[Dimension | None, BeforeValidator(_as_dimension)]] = {}
    only: bool = False
    prune: bool = True
    parallel: int = Field(default=3, ge=1)
    seed: Seed = 0


class Settings(Spec):
    step: Step = "all"
    competition: Competition
    models: dict[str, ModelSpec] = {}
    seed: Seed = 0
    stack: Stacking = Stacking()
    demo: Demo = Demo()
    scorecard: Options = Options()
    similar: Similar = Similar()
    output_dir: str = "."
    run: str | None = Field(default=None, pattern=r"^[^/\\:.][^/\\:]*$")
    against: str | None = None
    message: str | None = None
    threads: int | None = Field(default=None, ge=1)
    memory: ByteSize | None = None
    time_budget: float | None = Field(default=None, gt=0)
    thorough: bool = False
    cluster: str | None = None
    device: Device = "cpu"
    sweep: Sweep | None = None

    @model_validator(mode="after")
    def _check_model_names(self) -> "Settings":
        if taken := {*self.models, *self.stack.imports} & OOF_COLUMNS:
            raise UserError(f"A model cannot be named {min(taken)}, as a column of oof.parquet is.")
        return self


def read_settings(config: Mapping[str, Any]) -> Settings:
    """From Hydra's composed config, as plain containers."""
    given = {key: value for key, value in config.items() if value is not None}
    known = [*Settings.model_fields, *SHORTHANDS, "model", "preset"]
    if unknown := given.keys() - known:
        key = min(unknown)
        raise UserError(f"There is no key {key}. {suggestion(key, known)}")
    competition = dict(given.pop("competition"))
    for key in given.keys() & SHORTHANDS:
        competition[key] = _combined(key, competition.get(key), given.pop(key))
    model, preset = given.pop("model", None), given.pop("preset", {})
    section = "model" if model else "models" if "models" in given else "preset"
    if model:
        if "_target_" not in model:
            raise UserError("model.* keys need a model to apply to. Add model=lightgbm or another.")
        given["models"] = {model.get("name") or "model": model}
    given["models"] = {name: spec for name, spec in given.get("models", preset).items() if spec}
    if given.get("thorough") and _is_shuffled(cv := competition.get("cv") or {}):
        competition["cv"] = {"repeats": THOROUGH_REPEATS, **cv}
    try:
        return Settings.model_validate({**given, "competition": competition})
    except ValidationError as error:
        raise UserError(explained(error, section)) from None


def _is_shuffled(cv: Mapping[str, Any]) -> bool:
    k_fold = cv.get("scheme") in (None, "stratified", "kfold", "group", "stratified_group")
    return k_fold and not cv.get("time") and not cv.get("column")


def _combined(key: str, own: Any, given: Any) -> Any:
    if key in ("cv", "threshold"):
        merged = {**(own or {}), **given}
        return {name: value for name, value in merged.items() if value is not None}
    if key in ("exclude", "allow") and own:
        return [name for part in (own, given) for name in (part if type(part) is list else [part])]
    return given


def explained(error: ValidationError, models_section: str = "models") -> str:
    problem = error.errors()[-1]
    path = [str(part) for part in problem["loc"] if not str(part).startswith("function-")]
    path = [part for part in path if part not in ("str", "OwnMetric")]
    if path[:1] == ["models"]:
        path = ["model", *path[2:]] if models_section == "model" else [models_section, *path[1:]]
    elif len(path) > 1 and path[0] == "competition" and path[1] in SHORTHANDS:
        path = path[1:]
    key = ".".join(path)
    if problem["type"] == "value_error":
        return f"{key} {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{key} is missing. Set it, or check the spelling of {key.rpartition('.')[0]}."
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}={problem['input']} cannot name a folder. Leave out slashes and colons."
    return f"{key}={problem['input']} is not valid. {problem['msg']}."

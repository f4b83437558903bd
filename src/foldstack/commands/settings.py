"""A whole run's configuration, checked and typed. docs/configuration.md explains each key."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import ByteSize, Field, ValidationError, model_validator

from foldstack.binning.options import Options
from foldstack.config.competition import Competition, Validation
from foldstack.config.extra_rows import PseudoOptions
from foldstack.config.models import ModelSpec, Stacking
from foldstack.config.spec import Seed, Spec, explain_invalid
from foldstack.config.sweep import Sweep
from foldstack.eda.options import Plots
from foldstack.errors import UserError, suggest
from foldstack.learners.contract import Device
from foldstack.ranking.options import Similar
from foldstack.training.portfolio import Portfolio

Step = Literal[
    "all", "features", "train", "stack", "predict", "leaderboard", "compare", "demo_data",
    "download", "submit", "record", "clean", "eda", "scorecard", "similar", "export",
]  # fmt: skip
THOROUGH_REPEATS = 2
# Any of the first keys decides how rows are split. A run sets the second when it infers that.
SPLITTING_KEYS = {"scheme", "_target_", "group", "group_copies", "time", "column", "infer"}
INFERRED_KEYS = {
    *SPLITTING_KEYS,
    "group_pattern",
    "time_parts",
    "horizon",
    "gap",
    "refit",
    "reason",
}
OOF_COLUMNS = {"id", "fold", "target", "stack"}
# Top-level keys that stand for the competition's own.
SHORTHANDS = (
    "data_dir", "train", "test", "sample", "id", "target", "task", "positive", "metric", "weight",
    "drop_unlabelled",
    "encoding", "include", "exclude", "allow", "cv", "also", "threshold", "cutoff", "extra_train",
    "extra", "allow_unjoined", "series", "submission", "text_model", "find_tables", "train_labels",
    "monotone",
)  # fmt: skip


class Demo(Spec):
    scale: float | None = Field(default=None, gt=0, le=10)
    dir: str | None = None


class Settings(Spec):
    step: Step = "all"
    competition: Competition
    models: dict[str, ModelSpec] = {}
    seed: Seed = 0
    seeds: int = Field(default=1, ge=1)
    stack: Stacking = Stacking()
    pseudo_labels: str | None = None
    pseudo: PseudoOptions = PseudoOptions()
    demo: Demo = Demo()
    scorecard: Options = Options()
    reasons: int | None = Field(default=None, ge=1, le=20)
    similar: Similar = Similar()
    eda: Plots = Plots()
    export: Literal["csv", "parquet"] | None = None
    export_fold: int | None = Field(default=None, ge=0)
    output_dir: str = "."
    run: str | None = Field(default=None, pattern=r"^[^/\\:.][^/\\:]*$")
    against: str | None = None
    message: str | None = None
    public_score: float | None = Field(default=None, allow_inf_nan=False)
    threads: int | None = Field(default=None, ge=1)
    memory: ByteSize | None = None
    time_budget: float | None = Field(default=None, gt=0)
    thorough: bool = False
    keep_rows: bool | None = None
    cluster: str | None = None
    device: Device = "cpu"
    sweep: Sweep | None = None

    @property
    def portfolio(self) -> Portfolio:
        options = self.time_budget, self.thorough, self.device
        return Portfolio(self.models, self.seed, *options, self.seeds, self.keep_rows is not False)

    @model_validator(mode="after")
    def _check_model_names(self) -> "Settings":
        if taken := {*self.models, *self.stack.imports} & OOF_COLUMNS:
            raise UserError(f"A model cannot be named {min(taken)}, as a column of oof.parquet is.")
        if self.public_score is not None and self.step != "record":
            raise UserError("public_score is recorded for a saved run. Add step=record.")
        return self

    @model_validator(mode="after")
    def _check_challenger(self) -> "Settings":
        if self.reasons and self.step != "predict":
            raise UserError("reasons explains a saved run's predictions. Add step=predict.")
        breakers = {"stack.function": self.stack.function, "stack.imports": self.stack.imports}
        if self.competition.monotone and (given := [key for key in breakers if breakers[key]]):
            raise UserError(f"monotone cannot be promised with {given[0]}. Do without one of them.")
        return self

    @model_validator(mode="after")
    def _check_export(self) -> "Settings":
        is_wanted = self.export or self.export_fold is not None
        if is_wanted and not (self.export and self.step == "features"):
            raise UserError("To export the features, give step=features and export=csv or parquet.")
        return self


def read_settings(config: Mapping[str, Any]) -> Settings:
    """Check and type Hydra's composed config, which is given as plain containers."""
    given = {key: value for key, value in config.items() if value is not None}
    known = [*Settings.model_fields, *SHORTHANDS, "model", "preset"]
    if unknown := given.keys() - known:
        key = min(unknown)
        raise UserError(f"There is no key {key}. {suggest(key, known)}")
    competition = dict(given.pop("competition"))
    for key in given.keys() & SHORTHANDS:
        competition[key] = _combine(key, competition.get(key), given.pop(key))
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
        path, problem = explain_invalid(error)
        raise UserError(_as_typed(path, section) + problem) from None


def _is_shuffled(cv: Mapping[str, Any]) -> bool:
    k_fold = cv.get("scheme") in (None, "stratified", "kfold", "group", "stratified_group")
    return k_fold and not any(cv.get(key) for key in ("time", "column", "_target_"))


def _combine(key: str, in_yaml: Any, given: Any) -> Any:
    if key == "cv" and in_yaml and in_yaml.get("_target_") and given.get("scheme"):
        # A scheme replaces the splitter, and the splitter's arguments go with it.
        in_yaml = {
            name: value for name, value in in_yaml.items() if name in Validation.model_fields
        }
    if key == "cv" and in_yaml and in_yaml.get("reason") and _overrules(given, in_yaml):
        in_yaml = {name: value for name, value in in_yaml.items() if name not in INFERRED_KEYS}
    if key in ("cv", "threshold", "extra", "monotone"):
        merged = {**(in_yaml or {}), **given}
        return {name: value for name, value in merged.items() if value is not None}
    if key in ("exclude", "allow") and in_yaml:
        return [
            name for part in (in_yaml, given) for name in (part if type(part) is list else [part])
        ]
    return given


def _overrules(given: Mapping[str, Any], inferred: Mapping[str, Any]) -> bool:
    """Return whether these keys decline the folds that an earlier run inferred and recorded."""
    return any(given[key] != inferred.get(key) for key in SPLITTING_KEYS & given.keys())


def _as_typed(path: list[str], models_section: str) -> str:
    """Spell a key as the user gave it, before shorthands and presets were expanded."""
    if path[:1] == ["models"]:
        path = ["model", *path[2:]] if models_section == "model" else [models_section, *path[1:]]
    elif len(path) > 1 and path[0] == "competition" and path[1] in SHORTHANDS:
        path = path[1:]
    return ".".join(path)

"""What every section of the configuration shares: checked keys, common types and `_target_`."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from foldstack.errors import suggest

if TYPE_CHECKING:
    from foldstack.cache.recipe import Recipe


def _to_sequence(value: object) -> object:
    return () if value is None else value if isinstance(value, list | tuple) else (value,)


def _drop_nulls(given: object) -> object:
    """Drop null keys, so that an override can undo a YAML's key."""
    return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


def _to_yaml_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_yaml_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_yaml_types, value))
    return str(value) if isinstance(value, PurePath) else value


Removable = BeforeValidator(_drop_nulls)
OneOrMany = BeforeValidator(_to_sequence)
Names = Annotated[tuple[str, ...], OneOrMany]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**30)]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        known = {field.alias or name for name, field in cls.model_fields.items()}
        if not cls._accepts_any_key(given) and (unknown := given.keys() - known):
            key = min(map(str, unknown))
            raise ValueError(f"has no key {key}. {suggest(key, sorted(known))}")
        return _drop_nulls(given)

    @classmethod
    def _accepts_any_key(cls, given: dict[str, Any]) -> bool:
        return cls.model_config["extra"] == "allow"

    def to_plain(self) -> dict[str, Any]:
        """Return the keys as they would be written in YAML, without those at their defaults."""
        # pydantic's JSON mode would turn keys into text, and NaN and infinity into null.
        return dict(_to_yaml_types(self.model_dump(by_alias=True, exclude_defaults=True)))


class TargetSpec(Spec):
    """A `_target_` and its arguments, which are the keys that are not fields."""

    model_config = ConfigDict(extra="allow")
    target: str = Field(alias="_target_")

    @property
    def recipe(self) -> "Recipe":
        from foldstack.cache.recipe import Recipe  # It loads NumPy, which the reader does without.

        return Recipe(self.target, dict(self.model_extra or {}))


def explain_invalid(error: ValidationError) -> tuple[list[str], str]:
    """Return the path of the key that is wrong, and the words that follow it in a message."""
    problem = error.errors()[-1]
    path = [str(part) for part in problem["loc"] if not str(part).startswith("function-")]
    path = [part for part in path if part not in ("str", "CustomMetric")]
    if problem["type"] == "value_error":
        return path, f" {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return path, " is missing. Set it, or check the spelling of the keys above it."
    if problem["type"] == "string_pattern_mismatch":
        return path, f"={problem['input']} cannot name a folder. Leave out slashes and colons."
    return path, f"={problem['input']} is not valid. {problem['msg']}."

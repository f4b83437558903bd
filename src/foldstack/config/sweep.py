"""The keys of a sweep. docs/tuning.md explains each."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from foldstack.config.spec import Seed, Spec


class Dimension(Spec):
    """A parameter's `choices` or its range, of whole numbers if both ends are written as such.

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

    def draw(self, share: float) -> Any:
        """Return the choice or the value that lies this share of the way along."""
        if self.low is None or self.high is None:
            return self.choices[int(share * len(self.choices))]
        ratio, width = self.high / (self.low or 1), self.high - self.low
        value = self.low * ratio**share if self.log else self.low + width * share
        is_whole = isinstance(self.low, int) and isinstance(self.high, int)
        return round(value) if is_whole else float(f"{value:.3g}")


def _as_dimension(given: object) -> object:
    if given is None or isinstance(given, dict | Dimension):
        return given
    return {"choices": given if isinstance(given, list | tuple) else [given]}


Range = Annotated[Dimension | None, BeforeValidator(_as_dimension)]


class Sweep(Spec):
    method: Literal["bayes", "random", "greedy"] = "bayes"
    trials: int = Field(default=40, ge=1)
    space: dict[str, Range] = {}
    only: bool = False
    prune: bool = True
    parallel: int = Field(default=3, ge=1)
    seed: Seed = 0

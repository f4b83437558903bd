"""The models that a time budget may train, and the variants that it makes of them."""

import random
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from foldstack.config.models import ModelSpec
from foldstack.training.models import Model

VARIANT_MARK, VERSION_MARK = "_variant_", "_version_"
SEEDS_PER_VARIANT = 1_000


@dataclass(frozen=True)
class Candidate:
    """A model, and the `share` of the remaining time that it may take before it must hurry.

    `vary` makes the variant of a given number, if the model has any.
    """

    model: Model
    share: float
    is_spare: bool = False
    vary: Callable[[int], Model] | None = None


def vary_spec(spec: ModelSpec, number: int) -> ModelSpec:
    """Give a model another seed, and draw the parameters in `vary` that its `params` leave open."""
    given, draws = spec.model_dump(by_alias=True), random.Random(f"{spec.seed} {number}")
    drawn = {name: each.draw(draws.random()) for name, each in spec.vary.items() if each}
    params = {name: v for name, v in (given.get("params") or {}).items() if v is not None}
    seed = (spec.seed + number * SEEDS_PER_VARIANT) % 2**30
    return ModelSpec.model_validate(given | {"params": drawn | params, "seed": seed})


def read_variant_name(name: str, models: Collection[str]) -> tuple[str, int]:
    """Return which of these models this is named as a variant of, and its number or else 0."""
    parent, _, number = name.rpartition(VARIANT_MARK)
    return (parent, int(number)) if parent in models and number.isdigit() else (name, 0)


def name_family(name: str) -> str:
    """Return the name that a model shares with its variants, and with its hurried versions."""
    return re.sub(rf"(({VARIANT_MARK}|{VERSION_MARK})\d+)+$", "", name)


def find_parent(name: str, configured: Collection[str]) -> tuple[str, int]:
    """Return the configured model behind a name. A saved config lists each variant as its own."""
    return (name, 0) if name in configured else read_variant_name(name, configured)

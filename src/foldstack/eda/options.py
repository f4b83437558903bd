"""The keys of step=eda."""

from typing import Any

from pydantic import field_validator

from foldstack.config.spec import Names, Spec


class Plots(Spec):
    """The columns, and the pairs of columns, that the user wants plotted."""

    columns: Names = ()
    pairs: tuple[tuple[str, str], ...] = ()

    @field_validator("pairs", mode="before")
    @classmethod
    def _check_pairs(cls, given: Any) -> object:
        def is_pair(value: Any) -> bool:
            is_two = isinstance(value, list | tuple) and len(value) == 2
            return is_two and all(isinstance(name, str | int | float) for name in value)

        pairs = [given] if is_pair(given) else given
        if not isinstance(pairs, list | tuple) or not all(map(is_pair, pairs)):
            raise ValueError("must list pairs of columns, as in [[age,fare],[class,sex]].")
        return pairs

"""A function or class named in the configuration, with its arguments."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from foldstack.cache.source_code import code_key, load
from foldstack.cache.store import digest
from foldstack.errors import UserError, suggest


@dataclass(frozen=True)
class Recipe:
    target: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.target.rpartition(".")[2]

    @cached_property
    def key(self) -> str:
        return digest(self.target, self.arguments, code_key(self.target))

    def __call__(self, *inputs: object) -> Any:
        """Call the function, or make the object, with these inputs first."""
        function = load(self.target)
        signature = inspect.signature(function)
        try:
            signature.bind_partial(**self.arguments)
        except TypeError:
            unknown = min(self.arguments.keys() - signature.parameters.keys())
            hint = suggest(unknown, signature.parameters)
            raise UserError(f"{self.target} has no argument {unknown}. {hint}") from None
        try:
            signature.bind(*inputs, **self.arguments)
        except TypeError as error:
            raise UserError(
                f"{self.target}{signature} cannot be called as configured: {error}. "
                "Give the missing keys beside its _target_."
            ) from None
        return function(*inputs, **self.arguments)

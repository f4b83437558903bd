"""A function or class named in the configuration, with its arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from foldstack.cache.source_code import code_key, is_shipped, load
from foldstack.cache.store import digest
from foldstack.cache.user_code import UserCode, UserFile, get_user_code
from foldstack.errors import UserError, suggest


@dataclass(frozen=True)
class Recipe:
    """A target and its arguments. The user's code gets a copy of each file that these name."""

    target: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.target.rpartition(".")[2]

    @property
    def is_shipped(self) -> bool:
        return is_shipped(self.target)

    @cached_property
    def key(self) -> str:
        key = digest(self._description, code_key(self.target))
        if self.is_shipped:
            return key
        code = get_user_code()
        hashed = self._replace_files(code, lambda _, file: file.sha256)
        return digest(key, hashed, code.memo.get(self._description, []))

    def add_result_to_key(self, result: str) -> None:
        """Make the keys of later recipes like this depend on a result that was computed afresh."""
        get_user_code().memo.setdefault(self._description, []).append(result)

    def bind(self) -> "partial[Any]":
        """Return the function or class with its arguments filled in."""
        if self.is_shipped:
            return partial(load(self.target), **self.arguments)
        code = get_user_code()
        arguments = self._replace_files(code, lambda text, _: code.write_copy(text))
        return partial(load(self.target), **arguments)

    def __call__(self, *inputs: object) -> Any:
        """Call the function, or make the object, with these inputs first."""
        signature = inspect.signature(load(self.target))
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
        return self.bind()(*inputs)

    @property
    def _description(self) -> str:
        return digest(self.target, list(self.arguments.items()))

    def _replace_files(self, code: UserCode, convert: Callable[[str, UserFile], str]) -> Any:
        """Return a copy of the arguments, with each name of a file converted."""

        def visit(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: visit(item) for key, item in value.items()}
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            if isinstance(value, str | Path) and (file := code.read_file(str(value))):
                return type(value)(convert(str(value), file))
            return value

        return visit(self.arguments)

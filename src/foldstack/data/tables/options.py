"""The checked options with which one file is read."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from foldstack.config.reading import Reading
from foldstack.errors import UserError, suggest

TYPES = ("integer", "number", "text", "date", "id")


class ReadOptions(Reading):
    """The `read` keys, with the file's encoding and the types declared for its columns."""

    encoding: str = "utf-8"
    types: dict[str, str] = {}

    def replace(self, **changes: Any) -> "ReadOptions":
        return ReadOptions(**dict(self) | changes)

    @field_validator("separator")
    @classmethod
    def _read_tab(cls, separator: str | None) -> str | None:
        """Accept words for a tab, which is hard to type on a command line."""
        return "\t" if separator in ("\\t", "tab") else separator

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UserError(
                f"encoding={self.encoding} is not a text encoding. Try utf-8, gb18030 or cp1252."
            ) from None
        mark = self.separator
        if mark is not None and (len(mark.encode()) != 1 or mark.isalnum() or mark in '"\r\n'):
            raise UserError(
                f"competition.read.separator is {mark!r}. Give one ASCII sign, such as ';' or tab."
            )
        if self.decimal not in (None, ".", ","):
            raise UserError(f"competition.read.decimal is {self.decimal!r}. Give '.' or ','.")
        row = self.header_row
        if row is not None and row < 1:
            raise UserError(f"competition.read.header_row is {row!r}. Give a row number from 1 up.")
        for column, kind in self.types.items():
            if kind not in TYPES:
                raise UserError(f"competition.types.{column} is {kind!r}. {suggest(kind, TYPES)}")
        return self

"""The checked options with which one file is read."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from foldstack.config.reading import Reading
from foldstack.data.tables.zones import is_zone
from foldstack.errors import UserError, suggest

TYPES = ("integer", "number", "text", "date", "id")


class ReadOptions(Reading):
    """The `read` keys, with the file's encoding and the types declared for its columns.

    With `companions`, the words among a column's numbers and the local times of a zoned column
    get columns of their own. `predicted_ids` is set for a file to predict, to its id columns.
    With `only_declared`, the columns that have no declared type are left out.
    """

    encoding: str = "utf-8"
    types: dict[str, str] = {}
    companions: bool = False
    predicted_ids: tuple[str, ...] | None = None
    only_declared: bool = False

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
        if self.zone is not None and not is_zone(self.zone):
            raise UserError(
                f"competition.read.zone is {self.zone!r}. Give a name such as Asia/Shanghai or "
                "UTC, or an offset such as '+08:00'."
            )
        row = self.header_row
        if row is not None and row < 1:
            raise UserError(f"competition.read.header_row is {row!r}. Give a row number from 1 up.")
        for column, kind in self.types.items():
            if kind not in TYPES:
                raise UserError(f"competition.types.{column} is {kind!r}. {suggest(kind, TYPES)}")
        return self

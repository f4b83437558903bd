"""What a user may say about how files are read, and what a read settled."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from foldstack.errors import UserError, suggestion

TYPES = ("integer", "number", "text", "date", "id")


@dataclass(frozen=True)
class ReadOptions:
    """None means: work it out from the file. `header_row` counts from 1, as editors do."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise UserError(
                f"encoding={self.encoding} is not a text encoding. Try utf-8, gb18030 or cp1252."
            ) from None
        # A tab is hard to type on a command line, and YAML makes numbers of -999 and 2020.
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))
        missing = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(str(word) for word in missing))

        mark = self.separator
        if mark is not None and (
            len(str(mark).encode()) != 1 or str(mark).isalnum() or mark in '"\r\n'
        ):
            raise UserError(
                f"competition.read.separator is {mark!r}. Give one ASCII sign, such as ';' or tab."
            )
        if self.decimal not in (None, ".", ","):
            raise UserError(f"competition.read.decimal is {self.decimal!r}. Give '.' or ','.")
        row = self.header_row
        if row is not None and (not isinstance(row, int) or row < 1):
            raise UserError(f"competition.read.header_row is {row!r}. Give a row number from 1 up.")
        for column, kind in self.types.items():
            if kind not in TYPES:
                raise UserError(
                    f"competition.types.{column} is {kind!r}. {suggestion(str(kind), TYPES)}"
                )

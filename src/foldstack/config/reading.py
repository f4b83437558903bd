"""The `read` keys, which say how a file was saved."""

from foldstack.config.spec import Names, Spec


class Reading(Spec):
    """What is None is worked out from the file. `header_row` counts from 1, as editors do."""

    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    date_format: str | None = None
    zone: str | None = None
    missing: Names = ()

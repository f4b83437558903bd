"""From a tabular competition's raw files to a stacked submission and an honest OOF score."""

from typing import TYPE_CHECKING, Any

from foldstack.errors import UserError

if TYPE_CHECKING:
    from foldstack.api import Result, run

__all__ = ["Result", "UserError", "run"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Import the API late, so that the command line can size polars' thread pool first."""
    if name not in __all__:
        raise AttributeError(name)
    from foldstack import api

    return getattr(api, name)

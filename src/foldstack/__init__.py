"""From a tabular competition's raw files to a stacked submission and an honest OOF score."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foldstack.errors import UserError

if TYPE_CHECKING:
    from foldstack.commands.result import Result
    from foldstack.python.api import run
    from foldstack.python.estimators import StackClassifier, StackRegressor
    from foldstack.serving.predictor import Predictor, load

__all__ = ["Predictor", "Result", "StackClassifier", "StackRegressor", "UserError", "load", "run"]
__version__ = "0.1.0"
_MODULES = {
    "Predictor": "serving.predictor",
    "Result": "commands.result",
    "StackClassifier": "python.estimators",
    "StackRegressor": "python.estimators",
    "load": "serving.predictor",
    "run": "python.api",
}


def __getattr__(name: str) -> Any:
    """Import the API late, so that the command line can size polars' thread pool first."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

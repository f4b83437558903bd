"""Finding the learners of this package, and completing one that has no base class."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from foldstack import learners
from foldstack.learners.contract import Learner, RoundLearner


@cache
def find_shipped_learners() -> list[type[Learner]]:
    paths = [f"{learners.__name__}.{each.name}" for each in pkgutil.iter_modules(learners.__path__)]
    values = [value for path in paths for value in vars(import_module(path)).values()]
    return [*dict.fromkeys(v for v in values if isinstance(v, type) and issubclass(v, Learner))]


def find_shipped_libraries() -> tuple[str, ...]:
    return tuple(name for learner in find_shipped_learners() for name in learner.libraries)


def fill_defaults(learner: Any) -> Learner:
    """Return a Learner that has this object's methods, and the defaults for those it lacks."""
    base = RoundLearner if hasattr(learner, "trim") else Learner
    if isinstance(learner, base):
        return learner
    complete = base()
    complete.libraries = find_shipped_libraries()  # Unless it says which, it may wrap any.
    for name in dir(base):
        if not name.startswith("_") and hasattr(learner, name):
            setattr(complete, name, getattr(learner, name))
    return complete

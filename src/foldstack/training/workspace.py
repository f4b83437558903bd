"""Where a run keeps its work, and what does that work."""

from dataclasses import dataclass

from foldstack.cache.store import Store
from foldstack.training.scheduler import Scheduler


@dataclass(frozen=True)
class Workspace:
    """`features` holds what is safe to delete; `seed` is the fold steps'.

    With `keeps_bins`, learners keep their binned rows for later fits, until `binned.forget()`.
    """

    features: Store
    models: Store
    scheduler: Scheduler
    seed: int = 0
    keeps_bins: bool = False

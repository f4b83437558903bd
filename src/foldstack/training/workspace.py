"""Where a run keeps its work, and what does that work."""

from dataclasses import dataclass

from foldstack.cache.store import Store
from foldstack.training.scheduler import Scheduler


@dataclass(frozen=True)
class Workspace:
    """The stores, of which `features` is safe to delete, the scheduler and the fold steps' seed.

    With `keeps_bins`, learners keep their binned rows for later fits, until `binned.forget()`.
    """

    features: Store
    models: Store
    scheduler: Scheduler
    seed: int = 0
    keeps_bins: bool = False

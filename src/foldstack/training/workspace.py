"""Where a run keeps its work, and what does that work."""

from dataclasses import dataclass

from foldstack.store import Store
from foldstack.training.scheduler import Scheduler


@dataclass(frozen=True)
class Workspace:
    """`features` holds what is safe to delete; `seed` is the fold steps'."""

    features: Store
    models: Store
    scheduler: Scheduler
    seed: int = 0

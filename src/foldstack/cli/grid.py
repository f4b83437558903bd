"""Naming the runs of Hydra's multirun, and ranking them in one table at its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from foldstack.config.overrides import expand_user_path
from foldstack.errors import UserError
from foldstack.runs.names import find_free_name
from foldstack.system.terminal import Terminal

if TYPE_CHECKING:
    from foldstack.runs.scores import RunScores

# For these steps, `run` names a run to read and not one to write.
READING_STEPS = ("predict", "compare", "submit")


@dataclass(frozen=True)
class GridJob:
    """One job of a multirun: the overrides that vary, and its scores and folder or its failure."""

    overrides: Sequence[str]
    scores: "RunScores"
    run: str = ""
    failure: str | None = None

    @property
    def oof(self) -> float | None:
        return self.scores.get("stack", {}).get("oof")


def choose_run_name(config: Mapping[str, Any], job: int) -> str | None:
    """Number the run by its job, avoiding names that an interrupted grid has taken.

    A sweep keeps a name that is taken, since it finds its earlier run by it.
    """
    given: str | None = config.get("run")
    if not given or config.get("step") in READING_STEPS:
        return given
    name, competition = f"{given}-{job}", config["competition"]["name"]
    if config.get("sweep"):
        return name
    runs = expand_user_path(config.get("output_dir") or ".") / "submissions"
    return find_free_name(name, runs / f"{competition}", runs / f"{competition}_demo")


def print_grid(jobs: Sequence[GridJob]) -> None:
    """Print the jobs, ranked within each competition and metric, or raise if all failed."""
    if jobs and all(job.failure for job in jobs):
        raise UserError(jobs[0].failure)
    if len(jobs) < 2 or not any(job.oof is not None or job.failure for job in jobs):
        return

    from foldstack.reports.summary import format_oof

    def sort_key(job: GridJob) -> tuple[object, ...]:
        sign = 1 if job.scores.get("higher_is_better") else -1
        group = (job.scores.get(key, "") for key in ("competition", "metric"))
        return job.oof is None, *group, -sign * (job.oof or 0)

    def to_row(job: GridJob) -> list[str]:
        differing = " ".join(job.overrides)
        if job.failure:
            return [differing, "", "failed", job.failure]
        score = format_oof(job.scores) if "stack" in job.scores else ""
        return [differing, job.scores.get("competition", ""), score, job.run]

    terminal, rows = Terminal(), map(to_row, sorted(jobs, key=sort_key))
    terminal.table(["overrides", "competition", "OOF", "run"], rows)
    terminal.note("As the best of several runs, the top score is a little optimistic.")

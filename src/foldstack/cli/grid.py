"""The one ranked table that ends Hydra's own grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from foldstack.config.overrides import user_path
from foldstack.errors import UserError
from foldstack.runs.names import free_name
from foldstack.system.terminal import Terminal

if TYPE_CHECKING:
    from foldstack.runs.scores import RunScores

# Their `run` names a run to read, not one to write.
READING_STEPS = ("predict", "compare", "submit")


@dataclass(frozen=True)
class Point:
    """One job of a multirun: the overrides that vary, and its scores and folder or its failure."""

    overrides: Sequence[str]
    scores: "RunScores"
    run: str = ""
    failure: str | None = None

    @property
    def oof(self) -> float | None:
        return self.scores.get("stack", {}).get("oof")


def run_name(config: Mapping[str, Any], job: int) -> str | None:
    """Numbered by the job. A grid that was stopped has taken some names, and must still carry on.

    A sweep finds its own earlier run by that name, so it keeps it.
    """
    given: str | None = config.get("run")
    if not given or config.get("step") in READING_STEPS:
        return given
    name, competition = f"{given}-{job}", config["competition"]["name"]
    if config.get("sweep"):
        return name
    runs = user_path(config.get("output_dir") or ".") / "submissions"
    return free_name(name, runs / f"{competition}", runs / f"{competition}_demo")


def close_grid(points: Sequence[Point]) -> None:
    """Scores are ranked within each competition and metric."""
    if points and all(point.failure for point in points):
        raise UserError(points[0].failure)
    if len(points) < 2 or not any(point.oof is not None or point.failure for point in points):
        return
    from foldstack.reports.summary import format_score

    def order(point: Point) -> tuple[object, ...]:
        sign = 1 if point.scores.get("higher_is_better") else -1
        contest = (point.scores.get(key, "") for key in ("competition", "metric"))
        return point.oof is None, *contest, -sign * (point.oof or 0)

    def row(point: Point) -> list[str]:
        differing = " ".join(point.overrides)
        if point.failure:
            return [differing, "", "failed", point.failure]
        demo = " (generated data)" if point.scores.get("demo") else ""
        score = f"{point.scores.get('metric', '')} {format_score(point.oof)}{demo}"
        return [differing, point.scores.get("competition", ""), score, point.run]

    terminal = Terminal()
    terminal.table(["overrides", "competition", "OOF", "run"], map(row, sorted(points, key=order)))
    terminal.note("The best score was selected from these runs, which flatters it a little.")

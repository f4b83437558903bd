"""The one ranked table that ends Hydra's own grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from foldstack.errors import UserError
from foldstack.terminal import Terminal


@dataclass(frozen=True)
class Point:
    """One job of a multirun: its overrides, and its scores.json and folder, or why it failed."""

    overrides: Sequence[str]
    scores: dict[str, Any]
    run: str = ""
    failure: str | None = None

    @property
    def oof(self) -> float | None:
        score: float | None = self.scores.get("stack", {}).get("oof")
        return score


def close_grid(points: Sequence[Point]) -> None:
    """Scores are ranked within each competition and metric."""
    if points and all(point.failure for point in points):
        raise UserError(points[0].failure)
    if len(points) < 2 or not any(point.oof is not None or point.failure for point in points):
        return
    from foldstack.reports.summary import shown

    shared = set.intersection(*(set(point.overrides) for point in points))

    def order(point: Point) -> tuple[object, ...]:
        sign = 1 if point.scores.get("higher_is_better") else -1
        contest = (point.scores.get(key, "") for key in ("competition", "metric"))
        return point.oof is None, *contest, -sign * (point.oof or 0)

    def row(point: Point) -> list[str]:
        differing = " ".join(word.lstrip("+") for word in point.overrides if word not in shared)
        if point.failure:
            return [differing, "", "failed", point.failure]
        demo = " (generated data)" if point.scores.get("demo") else ""
        score = f"{point.scores.get('metric', '')} {shown(point.oof)}{demo}"
        return [differing, point.scores.get("competition", ""), score, point.run]

    terminal = Terminal()
    terminal.table(["overrides", "competition", "OOF", "run"], map(row, sorted(points, key=order)))
    terminal.note("The best score was selected from these runs, which flatters it a little.")

"""A run's score on the public leaderboard, which is known only after the run is written.

It lies in the run's folder, so that it moves with the run, but outside the run's checksums.
"""

import json
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter, ValidationError

from foldstack.errors import UserError
from foldstack.runs.folders import RunFolder
from foldstack.system.staging import make_unfinished_folder

PUBLIC_SCORE = "public_score.json"


@dataclass(frozen=True)
class PublicScore:
    """The score, and the competition and number of a Kaggle submission that awaits its own."""

    score: float | None = None
    kaggle: str | None = None
    pending: int | None = None


def read_public_score(run: RunFolder) -> PublicScore:
    file = run.path / PUBLIC_SCORE
    if not file.exists():
        return PublicScore()
    try:
        return TypeAdapter(PublicScore).validate_json(file.read_bytes())
    except ValidationError:
        raise UserError(
            f"{file} is damaged. Write it again with step=record run={run.name} public_score=SCORE."
        ) from None


def write_public_score(run: RunFolder, record: PublicScore) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the earlier score."""
    with make_unfinished_folder(run.path.parent) as folder:
        (folder / PUBLIC_SCORE).write_text(json.dumps(asdict(record)) + "\n", encoding="utf-8")
        (folder / PUBLIC_SCORE).replace(run.path / PUBLIC_SCORE)

"""Writing a run's folder: submission.csv, scores.json, config.yaml and the step's other files."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from foldstack.config.overrides import escape_interpolations
from foldstack.errors import UserError
from foldstack.runs.checksums import write_checksums
from foldstack.runs.folders import CONFIG, SCORES, SUBMISSION
from foldstack.runs.names import propose_names
from foldstack.runs.saved import SavedRun
from foldstack.runs.scores import RunScores
from foldstack.system.installation import get_program
from foldstack.system.staging import publish, stage_folder

DECISIONS = "decisions.csv"


def check_name_is_free(parent: Path, name: str | None) -> None:
    if name is not None and (parent / name).exists():
        raise UserError(f"The run {parent / name} exists already. Choose another name for run.")


def write_run_folder(
    parent: Path,
    name: str | None,
    scores: RunScores,
    config: Mapping[str, Any],
    write_files: Callable[[Path], None],
) -> Path:
    """Add a run, which appears whole or not at all, and never replaces another.

    If another process has taken the name meanwhile, a number is added to it.
    """
    with stage_folder(parent) as folder:
        write_files(folder)
        stamped = {**scores, "created": datetime.now(UTC).isoformat(timespec="microseconds")}
        write_json(folder / SCORES, stamped)
        write_yaml(folder / CONFIG, f"To repeat this run: {get_program()} config=THIS_FILE", config)
        write_checksums(folder)
        paths = (parent / each for each in propose_names(name))
        return next(path for path in paths if not path.exists() and publish(folder, path))


def write_submission(
    submission: pl.DataFrame | None, run: SavedRun, scores: RunScores, folder: Path
) -> None:
    """Write submission.csv, and decisions.csv if the user asked for a threshold."""
    if submission is None:
        return
    submission.write_csv(folder / SUBMISSION)
    # Under a metric on labels the run has thresholds, and the submission holds the decisions.
    if "threshold" in scores and run.thresholds is None:
        task, threshold = run.stack.model.task, scores["threshold"]["at"]
        run.submission_format.apply_threshold(submission, task, threshold).write_csv(
            folder / DECISIONS
        )


def write_json(file: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    file.write_text(text + "\n", encoding="utf-8")


class _Dumper(yaml.SafeDumper):
    """Quotes the texts, such as 1e5, that OmegaConf reads as numbers although YAML 1.1 does not."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), None
)


def write_yaml(file: Path, comment: str, content: Mapping[str, Any]) -> None:
    escaped = escape_interpolations(content)
    text = yaml.dump(escaped, Dumper=_Dumper, allow_unicode=True, sort_keys=False)
    file.write_text(f"# {comment}\n{text}", encoding="utf-8")

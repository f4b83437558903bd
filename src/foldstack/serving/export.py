"""Exporting a run for serving, with what predicting needs and no training row, id or label."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foldstack.cache.memory_store import MemoryEntry
from foldstack.cache.store import Artifacts, Entry, digest
from foldstack.core.schema import ColumnSchema
from foldstack.errors import UserError, format_names
from foldstack.features.column_values import SAMPLE_ROWS, ColumnValues, load_values
from foldstack.features.hashed_levels import hash_levels, hash_texts
from foldstack.features.plan import FeaturePlan
from foldstack.learners import estimators, skops_files
from foldstack.runs import writer
from foldstack.runs.checksums import write_checksums
from foldstack.runs.folders import CONFIG, SCORES
from foldstack.runs.reference_rows import ReferenceRows
from foldstack.runs.saved import Branch, SavedRun, save_run
from foldstack.runs.scores import RunScores
from foldstack.runs.several_targets import SavedTargets, save_targets
from foldstack.serving.saving import check_stands_alone, write_new_folder
from foldstack.training.models import FittedModel, FoldModel
from foldstack.training.state import read_state

if TYPE_CHECKING:
    from foldstack.scorecard.saved import SavedCard

KEPT_SCORES = ("competition", "demo", "metric", "higher_is_better", "rows", "created")
# The checks of new rows keep a value only if this many training rows have it.
MIN_SHARED_ROWS = 10
NOTHING = MemoryEntry(digest("nothing"), artifacts={})


def export_run(
    runs: Mapping[str, SavedRun],
    scores: RunScores,
    targets: SavedTargets | None,
    card: "SavedCard | None",
    path: Path,
    keep_rows: bool,
) -> Path:
    check_stands_alone(runs.values())
    salt, rows = secrets.token_bytes(16), scores.get("rows", MIN_SHARED_ROWS)
    stripped = {target: _strip_run(run, salt, rows) for target, run in runs.items()}
    if not keep_rows:
        _refuse_models_with_rows(stripped)
    names = {"name": scores["competition"], "target": ", ".join(runs)}

    def write_files(folder: Path) -> None:
        if targets is None:
            save_run(next(iter(stripped.values())), folder)
        else:
            parts = {target: (run, None) for target, run in stripped.items()}
            save_targets(
                targets.model_copy(update={"outcome": NOTHING.key}), NOTHING, parts, folder
            )
        if card:
            card.save(folder)
        writer.write_json(folder / SCORES, _strip_scores(scores))
        comment = "This run was exported for serving. Open it with foldstack.load."
        writer.write_yaml(folder / CONFIG, comment, {"competition": names})
        write_checksums(folder)

    return write_new_folder(path, write_files)


def _refuse_models_with_rows(runs: Mapping[str, SavedRun]) -> None:
    models = (item for run in runs.values() for b in run.branches for item in b.models.items())
    if names := dict.fromkeys(name for name, fitted in models if _has_rows(fitted)):
        raise UserError(
            f"These models predict from stored training rows: {format_names(names)}. Train with "
            "keep_rows=false, which does without such models. To export them as they are, with "
            "those rows' features and labels but no ids or text, export with keep_rows=true."
        )


def _has_rows(fitted: FittedModel) -> bool:
    states = [read_state(e) for member in fitted.members for e in (member.model, *member.steps)]
    return fitted.model.keeps_rows or any(_is_rows(str(key), s) for s in states for key in s)


def _is_rows(key: str, state: Artifacts) -> bool:
    """Find what a model's configuration does not show.

    Only the process that trained a Python object knows it, and generated features keep points only
    in the folds where they found coordinates.
    """
    if key.endswith(".skops"):
        return estimators.keeps_rows(skops_files.list_classes(state[key]))
    return key.endswith("-points")


def _strip_scores(scores: RunScores) -> dict[str, Any]:
    """Keep the few scores that predicting reads, since notes and tables may quote values."""
    given: Mapping[str, Any] = scores
    kept = {key: given[key] for key in KEPT_SCORES if key in given}
    if "stack" in given:
        kept["stack"] = {"oof": given["stack"]["oof"]}
    if "threshold" in given:
        kept["threshold"] = {"at": given["threshold"]["at"]}
    if "targets" in given:
        kept["targets"] = {name: _strip_scores(each) for name, each in scores["targets"].items()}
    return kept | ({"scorecard": {}} if "scorecard" in given else {})


def _strip_run(run: SavedRun, salt: bytes, rows: int) -> SavedRun:
    weights = run.read_weights() if run.stack.members else {}
    branches = tuple(
        Branch(
            _strip_plan(branch.plan, salt, rows),
            ReferenceRows({}, NOTHING),
            {name: _strip_model(model) for name, model in branch.models.items() if weights[name]},
        )
        for branch in run.branches
    )
    return replace(run, branches=branches, stack=_strip_model(run.stack), outcome=NOTHING)


def _strip_model(fitted: FittedModel) -> FittedModel:
    """Leave out each fit's predictions for its validation rows."""

    def strip(entry: Entry) -> Entry:
        return _change(
            entry, lambda kept: {n: kept[n] for n in kept if n not in ("valid", "shown")}
        )

    members = (FoldModel(strip(m.model), tuple(map(strip, m.steps))) for m in fitted.members)
    return replace(fitted, members=tuple(members))


def _strip_plan(plan: FeaturePlan, salt: bytes, rows: int) -> FeaturePlan:
    def strip_layout(layout: Artifacts) -> Artifacts:
        if "salt" in layout:
            return layout
        vocabularies = {
            name: terms.with_columns(hash_texts(terms["term"], salt))
            if terms["term"].dtype == pl.String
            else terms
            for name, terms in layout.get("vocabularies", {}).items()
        }
        levels = hash_levels(layout["levels"], salt)
        stripped = {**layout, "levels": levels, "vocabularies": vocabularies, "salt": salt}
        if "values" in layout:
            values = [vars(_strip_values(each, rows)) for each in load_values(layout["values"])]
            stripped["values"] = pl.DataFrame(values, infer_schema_length=None)
        return stripped

    return replace(
        plan,
        # Side tables must then come with the rows to predict.
        competition=plan.competition.model_copy(update={"data_dir": None}),
        schemas={t: {n: _strip_entry(e) for n, e in s.items()} for t, s in plan.schemas.items()},
        layout=_change(plan.layout, strip_layout),
        details={name: _change(layout, strip_layout) for name, layout in plan.details.items()},
    )


def _strip_values(column: ColumnValues, rows: int) -> ColumnValues:
    """Keep the values that many rows share, and the levels only if all are such values."""
    kept = sum(share * min(rows, SAMPLE_ROWS) >= MIN_SHARED_ROWS for share in column.shares)
    common = column.common[:kept]
    if not set(column.levels) <= set(common):
        # With no levels and no share of single ones, nothing is asked of the column's text.
        column = replace(column, levels=[], single_share=0.0)
    return replace(column, common=common or [None], shares=column.shares[: kept or 1])


def _strip_entry(entry: ColumnSchema) -> ColumnSchema:
    """Forget which words stood among a column's numbers."""
    return {**entry, "words": []} if "words" in entry else entry


def _change(entry: Entry, change: Callable[[Artifacts], Artifacts]) -> Entry:
    return MemoryEntry(entry.key, lambda: change(entry))

"""Scoring new applicants with a saved scorecard."""

from pathlib import Path

from foldstack.cache.source_code import allow_imports_from
from foldstack.config.competition import Competition
from foldstack.runs.folders import OOF, RunFolder
from foldstack.runs.new_rows import note_empty_joins, read_new_rows
from foldstack.runs.prediction import Prediction
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import SavedRun
from foldstack.scorecard import exports
from foldstack.scorecard.inputs import Inputs
from foldstack.scorecard.monitoring import shifts
from foldstack.scorecard.saved import SavedCard, Scored


def predict_with_card(
    run: SavedRun, folder: RunFolder, given: Competition, source: RowSource
) -> Prediction:
    (branch,), saved, store = run.branches, SavedCard.open(folder.path), source.workspace.features
    plan, inputs = branch.plan, Inputs(branch.plan, saved.origins)
    rows = read_new_rows(plan, folder.name, run.submission_format, given, source)
    with allow_imports_from(plan.competition.code_dir):
        if inputs.derived:
            check_unchanged(branch.reference, plan, [], folder.name, store)
        scored = Scored.of(saved, inputs, rows.tables, store)
    periods = scored.stability("the new rows")
    joins = note_empty_joins(plan.linked(rows.tables), store)
    for note in [*joins, *scored.unseen(), *shifts(saved.card, saved.bands, periods)]:
        source.terminal.note(note)
    ids, task = rows.test.ids, run.stack.model.task
    submission = run.submission_format.filled(ids, scored.probabilities(), task, run.thresholds)

    def write_files(new: Path) -> None:
        scored.write(ids, rows.test.order, new)
        folder.copy_to(new, (OOF, exports.PAGE, exports.CSV, exports.SQL))

    figures = {**folder.scores["scorecard"], "new_rows": periods}
    return Prediction(
        rows.file, submission, write_files, {"scorecard": figures}, (exports.APPLICANTS,)
    )

"""Scoring applicants with a saved scorecard."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.sample import Outcomes, read_cells
from foldstack.config.competition import ROWS, Competition
from foldstack.data.patterns import escape_pattern
from foldstack.errors import UserError
from foldstack.features.familiar import FamiliarReader, Records
from foldstack.runs.contributions import BASE
from foldstack.runs.folders import RunFolder
from foldstack.runs.new_rows import NewRows, read_new_rows
from foldstack.runs.new_scores import read_new_labels
from foldstack.runs.prediction import Prediction, check_new_rows
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import SavedRun
from foldstack.runs.scores import RunScores
from foldstack.scorecard import exports, stability
from foldstack.scorecard.inputs import Inputs
from foldstack.scorecard.monitoring import Monitoring
from foldstack.scorecard.saved import SavedCard
from foldstack.scorecard.scored_rows import ScoredRows


class CardPredictor:
    """A saved scorecard. A submission comes with the card's own files, copied from `folder`."""

    def __init__(self, run: SavedRun, saved: SavedCard, folder: RunFolder) -> None:
        self.run, self.saved, self.folder, self.is_checked = run, saved, folder, False
        self.inputs = Inputs(run.branches[0].plan, saved.origins, saved.infinity_is_missing)

    def score_file(
        self, given: Competition, source: RowSource, has_ids: bool
    ) -> tuple[NewRows, ScoredRows]:
        run, saved, name, store = self.run, self.saved, self.folder.name, source.workspace.features
        (branch,), plan = run.branches, self.inputs.plan
        rows = read_new_rows(plan, name, run.submission_format if has_ids else None, given, source)
        unused = [escape_pattern(each) for each in plan.schemas[ROWS] if each not in saved.origins]
        check_new_rows(run, branch, rows, [*given.allow, *unused], source)
        with branch.use_code():
            if self.inputs.derived and not self.is_checked:
                check_unchanged(branch.reference, plan, [], name, store)
                self.is_checked = True
            scored = ScoredRows.score(saved, self.inputs, rows.tables, store)
        for note in scored.describe_unseen():
            source.terminal.note(note)
        return rows, scored

    def predict_file(self, given: Competition, source: RowSource, has_ids: bool) -> Prediction:
        (rows, scored), run = self.score_file(given, source, has_ids), self.run
        ids, values = rows.test.ids, scored.probabilities
        if not has_ids:
            return Prediction(rows.file, values, pl.DataFrame())
        outcomes = None
        with suppress(UserError):  # The command says why labels cannot be read.
            if labelled := read_new_labels(run, rows.file):
                outcomes = stability.KnownOutcomes(labelled[0], Outcomes.of(labelled[1]))
        monitoring = Monitoring(scored, outcomes, self.folder, rows.file.name)
        for note in monitoring.alarms:
            source.terminal.note(note)
        submission = run.submission_format.fill(ids, values, run.stack.model.task, run.thresholds)

        def write_files(new: Path) -> None:
            scored.write(ids, rows.test.order, new)
            self.folder.copy_to(new, (exports.CSV, exports.SQL))
            (new / exports.MONITORING).write_text(monitoring.render(), encoding="utf-8")

        scores: RunScores = {"scorecard": monitoring.figures}
        files = (exports.APPLICANTS, exports.MONITORING)
        return Prediction(rows.file, values, submission, write_files, scores, files)

    def explain_file(self, given: Competition, source: RowSource) -> pl.DataFrame:
        """Return each feature's points as log odds of bad, and the base points likewise."""
        card, scale = self.saved.card, self.saved.card.scale
        _, scored = self.score_file(given, source, False)
        by_feature = zip(card.characteristics, scored.positions, strict=True)
        points = {feature.name: feature.column("points")[bins] for feature, bins in by_feature}
        points[BASE] = np.full(scored.table.height, card.base_points - scale.offset)
        return pl.DataFrame({name: -values / scale.factor for name, values in points.items()})

    @cached_property
    def _reader(self) -> FamiliarReader | None:
        return None if self.inputs.derived else FamiliarReader.create(self.inputs.plan)

    def score_familiar(self, records: Records) -> np.ndarray | None:
        """Return the points of rows that need no reading, or None if these do or deserve a note."""
        if not self._reader or (columns := self._reader.read(records)) is None:
            return None
        card, rows = self.saved.card, len(records.rows)
        schema = self.inputs.plan.schemas[ROWS]
        features = [
            read_cells(c.name, columns[c.name], c.kind, schema[c.name].get("boolean", ()))
            for c in card.characteristics
        ]
        positions = card.locate(features, rows)
        by_feature = zip(card.characteristics, positions.tolist(), strict=True)
        is_seen = all(each.bins[at].rows for each, places in by_feature for at in places)
        return card.score(positions) if is_seen else None

    def predict_familiar(self, records: Records) -> np.ndarray | None:
        points = self.score_familiar(records)
        return None if points is None else self.saved.card.scale.to_probability(points)[:, None]

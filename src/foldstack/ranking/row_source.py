"""Search logs as the source of a competition's main table."""

from collections.abc import Mapping, Sequence
from functools import partial

from foldstack.cache.source_code import allow_imports_from
from foldstack.config.competition import LOG_TABLES, Competition
from foldstack.core.table import Table
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.loading import CompetitionData
from foldstack.ranking import log_probe
from foldstack.ranking.embedding_study import judge_embeddings, study_embeddings
from foldstack.ranking.log_files import LogFolder
from foldstack.reports.page import stack_importance
from foldstack.reports.rendering import render
from foldstack.reports.summary import format_score
from foldstack.runs.row_source import ReportSection, RowSource
from foldstack.stacking.stack import Stack
from foldstack.training.predictions import Predictions


class SearchLogs(RowSource):
    """The train and test files hold searches, and the main table has a row for each car shown."""

    table_names = LOG_TABLES

    def open_folder(self, competition: Competition) -> LogFolder:
        store, threads = self.workspace.features, self.workspace.scheduler.threads
        return LogFolder(competition, self.frames, store, threads, self.terminal)

    def convert_new_file(
        self, file: RawFile, usual: DataFolder, newer: DataFolder | None
    ) -> RawFile:
        with allow_imports_from(usual.competition.code_dir):
            rows = self.open_folder(usual.competition).to_rank(file, newer)
            rows.made.ensure()
        return rows

    def select_reference_tables(self, folder: DataFolder) -> dict[str, Table]:
        entries = log_probe.probe_entries(
            self.open_folder(folder.competition).logs, folder.competition
        )
        return {name: Table(entry) for name, entry in entries.items()}

    def check_unchanged(
        self, tables: Mapping[str, Table], competition: Competition, run_name: str
    ) -> None:
        entries = {name: table.entry for name, table in tables.items()}
        log_probe.check_unchanged(entries, competition, run_name, self.workspace.features)

    def name_utilities(self, competition: Competition) -> dict[float, str]:
        utilities = getattr(competition.logs, "utilities", {})
        return {
            v: " or ".join(a for a in utilities if utilities[a] == v) for v in utilities.values()
        }

    def study(
        self, data: CompetitionData, trained: Sequence[Predictions], stack: Stack, may_train: bool
    ) -> ReportSection | None:
        assert isinstance(data.folder, LogFolder)
        models = trained, stack_importance(trained, stack), data.scorer, self.workspace
        study = study_embeddings(data.folder.logs, data.train, *models, may_train)
        if study is None:
            return None
        scores = {"embeddings": {key: value for key, value in study.items() if key != "pictures"}}
        values = {"found": study, "metric": data.metric.name, "shown": format_score}
        findings = judge_embeddings(study["without"], data.metric.sign)
        return ReportSection(scores, findings, partial(render, "ranking/embeddings.html", **values))

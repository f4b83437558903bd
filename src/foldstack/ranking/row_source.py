"""Search logs as the source of a competition's main table."""

from collections.abc import Mapping, Sequence

from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.loading import CompetitionData
from foldstack.ranking import reference_rows
from foldstack.ranking.embedding_study import study_embeddings
from foldstack.ranking.log_folder import LOG_TABLES, LogFolder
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
        rows = self.open_folder(usual.competition).build_test_file(file, newer)
        rows.main_table.ensure()
        return rows

    def select_reference_tables(self, folder: DataFolder) -> dict[str, Table]:
        if not reference_rows.list_user_blocks(folder.competition):
            return {}
        logs = self.open_folder(folder.competition).logs
        return reference_rows.select_reference_tables(logs, folder.competition)

    def check_unchanged(
        self, tables: Mapping[str, Table], competition: Competition, run_name: str
    ) -> None:
        reference_rows.check_unchanged(tables, competition, run_name, self.workspace.features)

    def name_utilities(self, competition: Competition) -> dict[float, str]:
        utilities = getattr(competition.logs, "utilities", {})
        values = utilities.values()
        return {v: " or ".join(a for a in utilities if utilities[a] == v) for v in values}

    def study(
        self, data: CompetitionData, trained: Sequence[Predictions], stack: Stack, may_train: bool
    ) -> ReportSection | None:
        assert isinstance(data.folder, LogFolder)
        return study_embeddings(data.folder.logs, data, trained, stack, self.workspace, may_train)

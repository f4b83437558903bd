"""Choosing where a competition's rows come from."""

from foldstack.config.competition import Competition
from foldstack.runs.row_source import RowSource


def choose_source(competition: Competition) -> type[RowSource]:
    if competition.logs is None:
        return RowSource
    # Ranking imports numba, which other competitions should not wait for.
    from foldstack.ranking.row_source import SearchLogs

    return SearchLogs

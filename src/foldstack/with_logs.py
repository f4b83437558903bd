"""Where a competition with `logs` leaves the usual path. Only then is ranking/ imported."""

from collections.abc import Mapping

import polars as pl

from foldstack.competition import Competition
from foldstack.raw_files import Folder, Raw
from foldstack.source_code import importable
from foldstack.store import Entry, Store
from foldstack.terminal import Terminal


def open_folder(
    competition: Competition,
    frames: Mapping[str, pl.DataFrame],
    store: Store,
    threads: int = 1,
    terminal: Terminal | None = None,
) -> Folder:
    """With logs, its train and test files read as the tables that are made from them."""
    if competition.logs is None:
        return Folder(competition, frames, store)
    from foldstack.ranking.log_files import LogFolder

    return LogFolder(competition, frames, store, threads, terminal)


def rows_to_predict(raw: Raw, usual: Folder, newer: Folder | None) -> Raw:
    """With logs, `raw` holds searches, and those in `newer` continue those in `usual`."""
    if usual.competition.logs is None:
        return raw
    from foldstack.ranking.log_files import LogFolder

    folder = LogFolder(usual.competition, usual.frames, usual.store, pl.thread_pool_size())
    with importable(usual.competition.code_dir):
        rows = folder.to_rank(raw, newer)
        rows.made.ensure()
    return rows


def logs_probe(folder: Folder) -> dict[str, Entry]:
    """What a run keeps among its probe's tables, for `check_log_blocks`."""
    if folder.competition.logs is None:
        return {}
    from foldstack.ranking.log_files import LogFolder
    from foldstack.ranking.log_probe import probe_entries

    assert isinstance(folder, LogFolder)
    return probe_entries(folder.logs, folder.competition)


def check_log_blocks(
    probe: Mapping[str, Entry], competition: Competition, run: str, store: Store
) -> None:
    if competition.logs is not None:
        from foldstack.ranking.log_probe import check_unchanged

        check_unchanged(probe, competition, run, store)

"""Where a competition with `logs` leaves the usual path. Only then is ranking/ imported."""

from collections.abc import Mapping

import polars as pl

from foldstack.cache.source_code import allow_imports_from
from foldstack.cache.store import Store
from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.files import DataFolder, RawFile
from foldstack.system.terminal import Terminal


def open_folder(
    competition: Competition,
    frames: Mapping[str, pl.DataFrame],
    store: Store,
    threads: int = 1,
    terminal: Terminal | None = None,
) -> DataFolder:
    """With logs, its train and test files read as the tables that are made from them."""
    if competition.logs is None:
        return DataFolder(competition, frames, store)
    from foldstack.ranking.log_files import LogFolder

    return LogFolder(competition, frames, store, threads, terminal)


def rows_to_predict(raw: RawFile, usual: DataFolder, newer: DataFolder | None) -> RawFile:
    """With logs, `raw` holds searches, and those in `newer` continue those in `usual`."""
    if usual.competition.logs is None:
        return raw
    from foldstack.ranking.log_files import LogFolder

    folder = LogFolder(usual.competition, usual.frames, usual.store, pl.thread_pool_size())
    with allow_imports_from(usual.competition.code_dir):
        rows = folder.to_rank(raw, newer)
        rows.made.ensure()
    return rows


def logs_probe(folder: DataFolder) -> dict[str, Table]:
    """What a run keeps among its probe's tables, for `check_log_blocks`."""
    if folder.competition.logs is None:
        return {}
    from foldstack.ranking.log_files import LogFolder
    from foldstack.ranking.log_probe import probe_entries

    assert isinstance(folder, LogFolder)
    return {n: Table(e) for n, e in probe_entries(folder.logs, folder.competition).items()}


def check_log_blocks(
    probe: Mapping[str, Table], competition: Competition, run: str, store: Store
) -> None:
    if competition.logs is not None:
        from foldstack.ranking.log_probe import check_unchanged

        check_unchanged({n: t.entry for n, t in probe.items()}, competition, run, store)

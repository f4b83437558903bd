"""step=eda: report what a careful analyst would notice in the files, most important first."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

from foldstack.commands.command import Command
from foldstack.commands.features import fit_fold_steps
from foldstack.commands.printing import note_if_generated
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import build_features, load_data
from foldstack.core.matrix import View
from foldstack.data.loading import CompetitionData
from foldstack.eda import page
from foldstack.eda.analysis import Analysis
from foldstack.eda.frames import load_frames
from foldstack.eda.named_columns import Source, select_named_columns
from foldstack.training import feature_table

PAGE = "eda.html"


def run(command: Command) -> StepResult:
    data, say = load_data(command), command.terminal.say
    threads = command.workspace.scheduler.threads
    frames, plots, named = load_frames(data), command.settings.eda, None
    if plots.columns or plots.pairs:
        named = select_named_columns(frames, plots, _build_sources(command, data))
    with threadpool_limits(threads):
        analysis = Analysis(frames, threads)
    findings, columns = page.list_findings(analysis), page.describe_columns(analysis)
    html = page.render_page(analysis, findings, named, command.location.is_generated)
    scores = record_scores(
        command,
        step="eda",
        findings=[asdict(finding) for finding in findings],
        columns=columns,
        adversarial_auc=analysis.adversarial and analysis.adversarial.auc,
        sampled=page.describe_sampling(analysis),
    )

    def write_files(folder: Path) -> None:
        (folder / PAGE).write_text(html, encoding="utf-8")

    folder = record_run(command, data.competition, scores, write_files)
    for finding in next(iter(page.group_findings(findings).values())):
        say("Finding", finding.headline)
    say("Wrote", str(folder / PAGE))
    say("Done", f"in {command.stopwatch.elapsed:.1f} s")
    note_if_generated(command)
    return Result(folder, scores, table=pl.DataFrame(columns, infer_schema_length=None))


def _build_sources(command: Command, data: CompetitionData) -> Iterator[Source]:
    """Yield the features before the fold steps and then after them, each only when it is needed."""
    features = build_features(command, data)

    def tabulate(views: list[View]) -> Source:
        blocks = {column.name: column.source for column in views[0].columns}
        return Source(feature_table.tabulate_features(features, views), blocks)

    yield tabulate(feature_table.view_matrices(features))
    fitted = feature_table.choose_fitted_rows(data.folds)
    yield tabulate(fit_fold_steps(command, features, fitted))

"""step=eda: report what a careful analyst would notice in the files, most important first."""

from dataclasses import asdict
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

from foldstack.commands.command import Command
from foldstack.commands.printing import note_if_generated
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import load_data
from foldstack.eda import page
from foldstack.eda.analysis import Analysis
from foldstack.eda.frames import load_frames

PAGE = "eda.html"


def run(command: Command) -> StepResult:
    data, say = load_data(command), command.terminal.say
    threads = command.workspace.scheduler.threads
    with threadpool_limits(threads):
        analysis = Analysis(load_frames(data), threads)
    findings, columns = page.list_findings(analysis), page.describe_columns(analysis)
    html = page.render_page(analysis, findings, command.location.is_generated)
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

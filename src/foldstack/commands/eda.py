"""step=eda: what a careful analyst would notice in the files, ranked, as eda.html."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from foldstack.commands.command import Command, Result
from foldstack.commands.opening import open_job
from foldstack.eda import joins, pictures
from foldstack.eda.on_columns import on_columns
from foldstack.eda.on_target import on_target
from foldstack.eda.remedies import Finding
from foldstack.eda.study import open_study
from foldstack.eda.survey import Survey, take_survey
from foldstack.reports.rendering import percent, render
from foldstack.runs import folders

PAGE = "eda.html"
# The least weight of a finding under each heading.
HEADINGS = {"What matters most": 60, "Worth knowing": 30, "Smaller things": 0}


def explore(given: Command) -> Result:
    opened = open_job(given)
    command, contest = opened.command, opened.contest
    settings, workspace, terminal = command.settings, command.workspace, command.terminal
    with threadpool_limits(workspace.scheduler.threads):
        survey = take_survey(open_study(contest, opened.folder), workspace.scheduler.threads)
    findings = sorted([*on_target(survey), *on_columns(survey)], key=lambda one: -one.weight)
    columns = _columns(survey)
    page = render(
        "eda/eda.html",
        demo=command.demo,
        survey=survey,
        study=survey.study,
        sections=_sections(findings),
        files=joins.overview(survey.study, survey.joins),
        columns=columns,
        sampled=_sampled(survey),
        pictures=pictures,
        percent=percent,
    )
    scores = command.scores(
        step="eda",
        findings=[asdict(one) for one in findings],
        columns=columns,
        adversarial_auc=survey.adversary and survey.adversary.auc,
        sampled=_sampled(survey),
    )

    def fill(folder: Path) -> None:
        (folder / PAGE).write_text(page, encoding="utf-8")
        folders.write_scores(folder, scores)
        folders.write_config(folder, command.recorded_settings(contest.competition))

    folder = folders.add_run(command.folder("submissions"), settings.run, fill)
    for one in next(iter(_sections(findings).values())):
        terminal.say("Finding", one.headline)
    terminal.say("Wrote", str(folder / PAGE))
    terminal.say("Done", f"in {time.time() - command.started:.1f} s")
    command.note_if_demo()
    return Result(folder, scores, table=pl.DataFrame(columns, infer_schema_length=None))


def _sections(findings: list[Finding]) -> dict[str, list[Finding]]:
    sections: dict[str, list[Finding]] = {}
    for one in findings:
        heading = next(text for text, least in HEADINGS.items() if one.weight >= least)
        sections.setdefault(heading, []).append(one)
    return sections


def _columns(survey: Survey) -> list[dict[str, Any]]:
    """The main table's, strongest first."""
    study = survey.study
    return [
        {
            "column": one.name,
            "type": (own := study.profiles[one.name]).kind,
            "missing": own.missing,
            "distinct": own.distinct,
            "strength": one.strength,
            "pearson": one.pearson,
            "spearman": one.spearman,
            "with_class": one.towards,
            "psi": survey.shifts.get(one.name),
            "values": own.summary,
            "description": study.described(one.name),
        }
        for one in survey.relations
    ]


def _sampled(survey: Survey) -> list[str]:
    """Where less than a whole table was looked at."""
    study, found = survey.study, []
    if len(study.rows) < study.train.height:
        found.append(
            f"Strengths, correlations, PSI and the charts of columns use {len(study.rows):,} of "
            f"the {study.train.height:,} training rows, drawn at random."
        )
    test, some = study.test, study.test_sample
    if test is not None and some is not None and some.height < test.height:
        found.append(f"PSI and charts use {some.height:,} of the {test.height:,} test rows.")
    if parts := [f"{j.table.file} on {j.profiled:,}" for j in survey.joins if j.profiled < j.rows]:
        found.append(f"Columns are described on evenly spaced rows: {', '.join(parts)}.")
    return found

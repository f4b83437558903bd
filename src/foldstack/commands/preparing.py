"""The first half of a job: from raw files to the matrices that models train on and predict."""

from dataclasses import dataclass, replace

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.commands.command import Command
from foldstack.config.competition import ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.table import Table
from foldstack.data import stand_in
from foldstack.data.files import DataFolder
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError, listed
from foldstack.features import automatic, side_tables
from foldstack.features.findings import findings
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.features.planning import Planner
from foldstack.runs.reference_rows import check_rows_stand_alone, probe_tables
from foldstack.training.predictions import Dataset


@dataclass(frozen=True)
class Prepared:
    """`inputs` has a key for each file and each block's code, to tell later what differed."""

    plan: FeaturePlan
    data: Dataset
    probe_tables: dict[str, Table]
    notes: list[str]
    inputs: dict[str, str]


def announce(contest: CompetitionData, command: Command) -> None:
    """Print what was decided."""
    competition, task, say = contest.competition, contest.labels.task, command.terminal.say
    if command.demo:
        command.terminal.note(stand_in.LABEL)
    files = [f"train {competition.train} ({len(contest.labels):,} rows)"]
    files += [f"test {competition.test} ({len(contest.test.order):,} rows)"] if contest.test else []
    files += [f"sample {competition.sample}"] if competition.sample else []
    say("Files", ", ".join(files) + ("" if contest.test else "; no test file, so OOF results only"))
    kind = f"{len(task.classes)} classes" if len(task.classes) > 2 else task.kind
    kind = f"ranking within each {competition.cv.group}" if task.ranks else kind
    kind += f", positive class {competition.positive}" if competition.positive else ""
    ids = listed(competition.id or ()) or "none"
    say("Task", f"target {competition.target} ({kind}), metric {contest.metric.name}, id {ids}")
    by_type: dict[str, list[str]] = {}
    for name, entry in contest.train.schema.items():
        if name not in competition.not_features:
            by_type.setdefault(entry["type"].replace("integer", "number"), []).append(name)
    counts = [
        f"{len(names)} {kind}"
        + (f" ({listed(names)})" if kind != "number" and len(names) < 9 else "")
        for kind, names in by_type.items()
    ]
    say("Columns", ", ".join(counts))
    folds, cv = contest.folds, competition.cv
    text = f"{len(folds.scored)} {cv.scheme}, seed {cv.seed}"
    if len(folds.covered) < len(contest.labels):
        text += f", validating {len(folds.covered) / len(contest.labels):.0%} of the rows"
    text += f"; {len(folds.holdout.valid):,} rows held out" if folds.holdout else ""
    refit = folds.predicting != folds.scored
    say("Folds", text + ("; test rows are predicted by a refit on all rows" if refit else ""))


def prepare(contest: CompetitionData, folder: DataFolder, command: Command) -> Prepared:
    store, terminal = command.workspace.features, command.terminal
    entries = {ROWS: contest.train, **side_tables.read_tables([folder])}
    competition = side_tables.with_links_checked(contest.competition, entries)
    competition = automatic.with_automatic_blocks(LinkedTables(competition, entries))
    competition = automatic.with_text_blocks(LinkedTables(competition, entries), store)
    test_table = contest.test.table if contest.test else None
    if test_table is not None:
        check_links_in_test(contest, test_table)
    steps = {name: spec.fold_steps for name, spec in command.settings.models.items()}
    planner = Planner(LinkedTables(competition, entries), contest.labels, store, terminal, steps)
    plan = replace(planner.plan(test_table), test_key=side_tables.test_key(folder))
    batches = [entries, *([] if test_table is None else [{**entries, ROWS: test_table}])]
    train, *test = [plan.matrix(batch, store) for batch in batches]
    probe = probe_tables(plan, entries, store)
    check_rows_stand_alone(train, plan.matrix(probe, store), store)
    terminal.say("Matrix", f"{len(contest.labels):,} rows by {len(train.columns):,} features")

    linked = [plan.linked(batch) for batch in batches]
    notes = [
        *planner.notes,
        *side_tables.join_notes(linked, store, terminal),
        *_findings(contest, plan, linked, store),
    ]
    for note in notes:
        terminal.note(note)
    inputs = {f"table {name}": entry.key for name, entry in entries.items()}
    recipes: dict[str, TargetSpec] = {
        **competition.blocks,
        **competition.details,
        **competition.fold_steps,
    }
    recipes |= competition.log_blocks
    inputs |= {f"code of {name}": code_key(spec.target) for name, spec in recipes.items()}
    for entry in (entry for matrix in test for entry in (matrix.main, *matrix.details.values())):
        entry.ensure()  # A block that fails on the test rows should do so before any training.
    data = Dataset(train, contest.labels, contest.folds, *test)
    return Prepared(plan, data, probe, notes, inputs)


def check_links_in_test(contest: CompetitionData, test: Table) -> None:
    competition = contest.competition
    links = [
        competition.cutoff,
        *(t.joins_on for t in competition.tables.values() if t.parent == ROWS),
    ]
    own = contest.train.schema
    if absent := [name for name in links if name in own and name not in test.schema]:
        raise UserError(
            f"{competition.test} lacks {absent[0]}, which links other tables to it. Add it."
        )


def _findings(
    contest: CompetitionData, plan: FeaturePlan, batches: list[LinkedTables], store: Store
) -> list[str]:
    def build() -> Artifacts:
        hidden = pl.selectors.by_name(plan.hidden_columns[ROWS], require_all=False)
        train, *test = [batch.features().drop(hidden) for batch in batches]
        # Rows of different groups are different records, however alike they look.
        fold = contest.folds.number if contest.labels.group is None else None
        return {"notes": findings(train, test[0] if test else None, fold)}

    inputs = (
        [b.key(ROWS) for b in batches],
        contest.folds.fingerprint,
        code_key(findings.__module__),
    )
    return list(store.entry("findings", *inputs, build=build)["notes"])

"""Building the features: from a competition's tables to its training and test matrices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.spill import split_columns
from foldstack.cache.store import Artifacts
from foldstack.config.competition import ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.matrix import StoredMatrix
from foldstack.data.loading import CompetitionData
from foldstack.features import findings, joins, side_tables
from foldstack.features.across_rows import check_rows_stand_alone
from foldstack.features.automatic import add_automatic_features
from foldstack.features.blocks import Blocks
from foldstack.features.cutoffs import check_cutoff
from foldstack.features.linking import LinkedTables
from foldstack.features.monotone import apply_monotone
from foldstack.features.plan import FeaturePlan
from foldstack.features.planning import Planner
from foldstack.features.series import add_forecast
from foldstack.features.unfilled import find_unfilled_columns
from foldstack.system.terminal import Terminal


@dataclass(frozen=True)
class Features:
    """The matrices that models train on and predict, and the plan that made them.

    `blocks` are those of the training rows. `input_keys` has a key for each table and each block's
    code, to tell later how two runs differ.
    """

    data: CompetitionData
    plan: FeaturePlan
    train: StoredMatrix
    test: StoredMatrix | None
    blocks: Blocks
    notes: list[str]
    input_keys: dict[str, str]


def build_features(
    data: CompetitionData,
    terminal: Terminal,
    model_steps: Mapping[str, dict[str, TargetSpec | None]],
    keeps_raw: bool = False,
) -> Features:
    """Plan the features on the training rows, and build them for those and for the test rows.

    The models' fold steps are given only so that the columns they name can be checked.
    """
    store, linked = data.folder.store, side_tables.link_tables(data)
    check_cutoff(linked[0], store)
    competition, tables = add_automatic_features(linked[0], data), linked[0].entries
    for name, spec in competition.tables.items():
        side_tables.note_reading(spec.file, tables[name], terminal)
    if unfilled := find_unfilled_columns(linked, store):
        competition = competition.model_copy(update={"exclude": (*competition.exclude, *unfilled)})
    planner = Planner(
        LinkedTables(competition, tables),
        data.labels,
        store,
        terminal,
        model_steps,
        linked[-1].entries,
        keeps_raw,
    )
    plan = planner.make_plan(data.test.table if data.test else None)
    plan, monotone_notes = apply_monotone(plan, plan.link(tables), store)
    visible = [plan.link(rows.entries) for rows in linked]
    counts = _report_joins(data, visible, terminal)
    plan = replace(plan, joins=counts)
    blocks = Blocks(plan.link(tables), plan.hidden_features, store)
    train = plan.build_matrix(tables, store, is_test=False)
    check_rows_stand_alone(plan, blocks, train)
    test = [plan.build_matrix(rows.entries, store) for rows in linked[1:]]
    terminal.say("Matrix", f"{len(data.labels):,} rows by {len(train.columns):,} features")

    competition = add_forecast(plan.competition, data, train, next(iter(test), None), terminal)
    plan = replace(plan, competition=competition)

    notes = [*planner.notes, *monotone_notes, *side_tables.note_unused_rows(visible, store)]
    notes += [
        f"Kept out, since it seems to be filled in later: {name} has one value for all the test "
        "rows, but not for the training rows. To let it in, name it in allow."
        for name in unfilled
    ]
    notes += _inspect_main_table(data, visible)
    for note in notes:
        terminal.note(note)
    specs: dict[str, TargetSpec] = {**competition.blocks, **competition.details}
    specs |= competition.fold_steps | competition.log_blocks
    input_keys = {f"table {name}": table.key for name, table in tables.items()}
    input_keys |= {f"code of {name}": code_key(spec.target) for name, spec in specs.items()}
    for entry in (entry for matrix in test for entry in (matrix.main, *matrix.details.values())):
        entry.ensure()  # A block that fails on the test rows should do so before any training.
    return Features(data, plan, train, next(iter(test), None), blocks, notes, input_keys)


def _report_joins(
    data: CompetitionData, linked: list[LinkedTables], terminal: Terminal
) -> joins.JoinCounts:
    """Print the joins, hold the test rows to those of the training rows, and return the latter."""
    counts = [joins.count_joins(tables, data.folder.store) for tables in linked]
    joins.print_joins(linked[0], dict(zip(("training", "test"), counts, strict=False)), terminal)
    if data.test and not data.competition.allow_unjoined:
        joins.check_joins(linked[1], counts[0], counts[1], str(data.competition.test))
    return counts[0]


def _inspect_main_table(data: CompetitionData, linked: list[LinkedTables]) -> list[str]:
    def build() -> Artifacts:
        hidden = pl.selectors.by_name(linked[0].hidden[ROWS], require_all=False)
        train, *test = [tables.scan_main().drop(hidden) for tables in linked]
        rows = sum(tables.entries[ROWS].height for tables in linked)
        batches = (
            (_collect(train, names), _collect(test[0], names) if test else None)
            for names in split_columns(train.collect_schema(), rows)
        )
        # Rows that were counted, or have their own groups or children, are different records.
        is_told_apart = data.labels.group is not None or data.competition.children(ROWS)
        fold = None if is_told_apart or data.is_counted else data.folds.number
        return {"notes": findings.list_notes(batches, fold)}

    keys = [tables.compute_key(ROWS) for tables in linked]
    inputs = (keys, data.folds.fingerprint, code_key(findings.__name__))
    return list(data.folder.store.entry("findings", *inputs, build=build)["notes"])


def _collect(rows: pl.LazyFrame, names: list[str]) -> pl.DataFrame:
    return rows.select(pl.selectors.by_name(names, require_all=False)).collect()

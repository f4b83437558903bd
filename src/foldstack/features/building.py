"""Building the features: from a competition's tables to its training and test matrices."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.matrix import StoredMatrix
from foldstack.data.loading import CompetitionData
from foldstack.features import findings, side_tables
from foldstack.features.across_rows import check_rows_stand_alone
from foldstack.features.automatic import add_automatic_features
from foldstack.features.blocks import Blocks
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.features.planning import Planner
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
) -> Features:
    """Plan the features on the training rows, and build them for those and for the test rows.

    The models' fold steps are given only so that the columns they name can be checked.
    """
    store, linked = data.folder.store, side_tables.link_tables(data)
    competition, tables = add_automatic_features(linked[0], store), linked[0].entries
    planner = Planner(LinkedTables(competition, tables), data.labels, store, terminal, model_steps)
    plan = planner.make_plan(data.test.table if data.test else None)
    blocks = Blocks(plan.link(tables), plan.hidden_features, store)
    train = plan.build_matrix(tables, store, is_test=False)
    check_rows_stand_alone(plan, blocks, train)
    test = [plan.build_matrix(rows.entries, store) for rows in linked[1:]]
    terminal.say("Matrix", f"{len(data.labels):,} rows by {len(train.columns):,} features")

    visible = [plan.link(rows.entries) for rows in linked]
    notes = planner.notes + side_tables.report_joins(visible, store, terminal)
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


def _inspect_main_table(data: CompetitionData, linked: list[LinkedTables]) -> list[str]:
    def build() -> Artifacts:
        hidden = pl.selectors.by_name(linked[0].hidden[ROWS], require_all=False)
        train, *test = [tables.read_main().drop(hidden) for tables in linked]
        # Rows of different groups are different records, however alike they look.
        fold = data.folds.number if data.labels.group is None else None
        return {"notes": findings.list_notes(train, test[0] if test else None, fold)}

    keys = [tables.compute_key(ROWS) for tables in linked]
    inputs = (keys, data.folds.fingerprint, code_key(findings.__name__))
    return list(data.folder.store.entry("findings", *inputs, build=build)["notes"])

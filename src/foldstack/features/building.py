"""Building the features: from a competition's tables to its training and test matrices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.config.spec import TargetSpec
from foldstack.core.matrix import StoredMatrix
from foldstack.core.table import Table
from foldstack.data.loading import CompetitionData
from foldstack.features import automatic, side_tables
from foldstack.features.findings import findings
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.features.planning import Planner
from foldstack.features.reference_rows import check_rows_stand_alone, select_reference_rows
from foldstack.features.side_tables import check_links_in_test as check_links_in_test
from foldstack.system.terminal import Terminal


@dataclass(frozen=True)
class Features:
    """The matrices that models train on and predict, and the plan that made them.

    `input_keys` has a key for each table and each block's code, to tell later how two runs differ.
    """

    data: CompetitionData
    plan: FeaturePlan
    train: StoredMatrix
    test: StoredMatrix | None
    reference_tables: dict[str, Table]
    notes: list[str]
    input_keys: dict[str, str]


def build_features(
    data: CompetitionData,
    terminal: Terminal,
    model_steps: Mapping[str, dict[str, TargetSpec | None]],
) -> Features:
    """Plan the features on the training rows, and build them for those and for the test rows.

    The models' own fold steps are given only so that the columns they name can be checked.
    """
    store, training = data.folder.store, side_tables.link_tables(data)[0]
    tables, competition = training.entries, automatic.with_automatic_blocks(training)
    competition = automatic.with_text_blocks(LinkedTables(competition, tables), store)
    test_table = data.test.table if data.test else None
    planner = Planner(LinkedTables(competition, tables), data.labels, store, terminal, model_steps)
    plan = replace(planner.plan(test_table), test_key=side_tables.test_key(data.folder))
    batches = [tables, *([] if test_table is None else [{**tables, ROWS: test_table}])]
    train, *test = [plan.matrix(batch, store) for batch in batches]
    reference_tables = select_reference_rows(plan, tables, store)
    check_rows_stand_alone(train, plan.matrix(reference_tables, store), store)
    terminal.say("Matrix", f"{len(data.labels):,} rows by {len(train.columns):,} features")

    linked = [plan.linked(batch) for batch in batches]
    notes = [
        *planner.notes,
        *side_tables.join_notes(linked, store, terminal),
        *_findings(data, plan, linked, store),
    ]
    for note in notes:
        terminal.note(note)
    specs: dict[str, TargetSpec] = {**competition.blocks, **competition.details}
    specs |= competition.fold_steps | competition.log_blocks
    input_keys = {f"table {name}": table.key for name, table in tables.items()}
    input_keys |= {f"code of {name}": code_key(spec.target) for name, spec in specs.items()}
    for entry in (entry for matrix in test for entry in (matrix.main, *matrix.details.values())):
        entry.ensure()  # A block that fails on the test rows should do so before any training.
    return Features(data, plan, train, next(iter(test), None), reference_tables, notes, input_keys)


def _findings(
    data: CompetitionData, plan: FeaturePlan, batches: list[LinkedTables], store: Store
) -> list[str]:
    def build() -> Artifacts:
        hidden = pl.selectors.by_name(plan.hidden_columns[ROWS], require_all=False)
        train, *test = [batch.features().drop(hidden) for batch in batches]
        # Rows of different groups are different records, however alike they look.
        fold = data.folds.number if data.labels.group is None else None
        return {"notes": findings(train, test[0] if test else None, fold)}

    inputs = (
        [b.key(ROWS) for b in batches],
        data.folds.fingerprint,
        code_key(findings.__module__),
    )
    return list(store.entry("findings", *inputs, build=build)["notes"])

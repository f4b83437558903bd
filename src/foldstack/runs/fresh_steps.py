"""Fitting the user's fold steps afresh on some rows, since they may read what no key covers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store, digest
from foldstack.cache.user_code import get_user_code
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.features.building import Features
from foldstack.features.reference_rows import choose_reference_rows
from foldstack.fold_steps.contract import FoldStep, as_matrix
from foldstack.learners.contract import Context
from foldstack.runs.reference_rows import cover_model_inputs
from foldstack.system.staging import make_unfinished_folder
from foldstack.training.models import Model
from foldstack.training.scheduler import Unit, Work
from foldstack.training.workspace import Workspace

SAMPLE_ROWS = 500
# Some steps in order, each with the number of leading ones whose columns it sees.
Chain = list[tuple[Recipe, int]]


def key_steps_by_results(features: Features, models: Iterable[Model], workspace: Workspace) -> None:
    """Make each user's step's key depend on what it gives now, so that a change fits it again.

    A step that cannot be fitted on these rows is never reused. One that gives other values each
    time shows nothing, and keeps its key.
    """
    chains: dict[str, Chain] = {}
    for model in models:
        steps = list(zip(model.steps.values(), model.visible_step_counts, strict=True))
        for chain in ([*steps[: step[1]], step] for step in steps if not step[0].is_shipped):
            chains[digest([recipe.key for recipe, _ in chain])] = chain
    for key, chain in sorted(chains.items()):
        fit = partial(_fit_afresh, chain, features, workspace)
        if (result := fit()) is None:
            chain[-1][0].add_result_to_key(get_user_code().nonce)
            continue
        repeated = workspace.features.entry("reference_rows", key, result, build=dict)
        if repeated.exists() or fit() == result:
            repeated.ensure()
            chain[-1][0].add_result_to_key(result)


def _fit_afresh(chain: Chain, features: Features, workspace: Workspace) -> str | None:
    labels, store = features.data.labels, workspace.features

    def choose_rows() -> Artifacts:
        covering = choose_reference_rows(len(labels), cover_model_inputs(features))
        return {"rows": np.union1d(covering, labels.sample(SAMPLE_ROWS, seed=0))}

    def prepare() -> Work:
        inputs = (features.train.key, labels.key, code_key(__name__))
        rows = store.entry("reference_rows", *inputs, build=choose_rows)["rows"]
        taken = labels.take(rows).prepare_for_learner(labels.task.pointwise)
        steps = [(recipe(), visible) for recipe, visible in chain]
        return partial(_digest_results, steps, View(features.train.loaded, rows), taken)

    scheduler = replace(workspace.scheduler, watch=lambda *_: None)
    with make_unfinished_folder(store.root / "reference_rows") as folder:
        unit = Unit(chain[-1][0].name, Store(folder).entry("results"), prepare)
        scheduler.run([iter([[unit]])])
        result: str | None = unit.entry["digest"]
        return result


def _digest_results(
    steps: Sequence[tuple[FoldStep, int]], rows: View, labels: Labels, threads: int
) -> Artifacts:
    outputs, context = list[Matrix](), Context(len(rows))
    # The training reports the failure, if it is not merely for want of rows.
    with suppress(Exception):
        for step, visible in steps:
            seen = View(rows.matrix, rows.rows, outputs[:visible])
            state, features = step.fit(seen, labels, context)
            names, levels = list(features), state.get("levels", {})
            columns = tuple(Column(name, "", int(levels.get(name, 0))) for name in names)
            values, dropped = as_matrix(features, names, len(rows)), state.get("dropped", ())
            outputs.append(Matrix(values, columns, dropped=sorted(map(str, dropped))))
        new = as_matrix(step.transform(seen, state, context) if names else {}, names, len(rows))
        return {"digest": digest(outputs[-1].key, new)}
    return {"digest": None}
